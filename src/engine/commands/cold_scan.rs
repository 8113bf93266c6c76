//! A scan of the cold files that a network thread may drop.

use std::thread;
use std::time::{Duration, Instant};

use crate::storage::cold::Scan;

/// In less time than this, merges replace too little to matter.
const OUTLIVES_FILES: Duration = Duration::from_millis(100);

/// An old scan can be the last to hold files that merges have replaced, and then deletes them.
pub struct ColdScan {
    scan: Option<Box<Scan>>,
    began: Instant,
}

impl ColdScan {
    pub fn new(scan: Scan) -> ColdScan {
        ColdScan {
            scan: Some(Box::new(scan)),
            began: Instant::now(),
        }
    }

    /// It must be dropped before this is.
    pub fn fork(&self) -> Scan {
        self.scan.as_ref().expect("only dropping takes it").fork()
    }
}

impl Drop for ColdScan {
    fn drop(&mut self) {
        if self.began.elapsed() > OUTLIVES_FILES {
            let scan = self.scan.take();
            // If no thread can be had, dropping the closure deletes them here.
            let _ = thread::Builder::new().spawn(move || drop(scan));
        }
    }
}
