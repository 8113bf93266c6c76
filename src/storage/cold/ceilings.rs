//! The highest stored number of recently used series, which shows without I/O that a new event is
//! absent.
//!
//! A remembered number is never too low. A checkpoint raises it before its events become visible,
//! and a reader may add one only if no checkpoint was being published while it looked.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use foldhash::fast::RandomState;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, UnitWeighter};

/// About 2 MiB when all are in use. A series that is pushed out costs one more read.
const MAX_SERIES: usize = 16_384;
/// The default grows with the cores, and a thousand idle stores would each pay for it.
const SHARDS: usize = 8;

pub struct Ceilings {
    /// `None` for a series with no stored event.
    highest: Cache<Box<[u8]>, Option<u64>, UnitWeighter, RandomState>,
    /// Rises before and after each checkpoint is published, so it is odd meanwhile.
    epoch: AtomicU64,
    /// Makes one step of a reader's check of the epoch and its addition.
    adding: Mutex<()>,
}

impl Ceilings {
    pub fn new() -> Ceilings {
        let options = OptionsBuilder::new()
            .estimated_items_capacity(MAX_SERIES)
            .weight_capacity(MAX_SERIES as u64)
            .shards(SHARDS)
            .build()
            .expect("the capacities are given");
        Ceilings {
            highest: Cache::with_options(
                options,
                UnitWeighter,
                Default::default(),
                Default::default(),
            ),
            epoch: AtomicU64::new(0),
            adding: Mutex::new(()),
        }
    }

    #[inline]
    pub fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    /// Whether the event can be stored, or `None` if its series is not known.
    #[inline]
    pub fn admit(&self, series: &[u8], number: u64) -> Option<bool> {
        self.highest
            .get(series)
            .map(|highest| Some(number) <= highest)
    }

    /// Remembers what was found in a snapshot that was taken after `epoch` was read.
    pub fn learn(&self, epoch: u64, series: &[u8], highest: Option<u64>) {
        let _adding = self.adding.lock();
        if epoch.is_multiple_of(2) && epoch == self.epoch() {
            self.highest.insert(series.into(), highest);
        }
    }

    /// Runs `publish`, which may store events up to these numbers.
    pub fn raise<'a, T>(
        &self,
        numbers: impl Iterator<Item = (&'a [u8], u64)>,
        publish: impl FnOnce() -> T,
    ) -> T {
        let adding = self.adding.lock();
        self.epoch.fetch_add(1, SeqCst);
        drop(adding);
        for (series, number) in numbers {
            if self.admit(series, number) == Some(false) {
                self.highest.insert(series.into(), Some(number));
            }
        }
        let outcome = publish();
        self.epoch.fetch_add(1, SeqCst);
        outcome
    }
}
