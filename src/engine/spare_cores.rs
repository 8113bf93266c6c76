//! The cores that long scans may use, which are those that the data port can spare.
//!
//! Their threads give way by resting, with no lock held. A very low priority would not do: a thread
//! that loses its core while it holds a partition's lock stalls the data port until it runs again.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A busy worker needs this many cores, with the log, the checkpoints and the kernel's share.
const CORES_FOR_A_WORKER: f64 = 2.5;
/// Scans always have this share of the cores.
const LEAST_SHARE: f64 = 0.1;
/// With this share or more to spare, no thread rests.
const AMPLE_SHARE: f64 = 0.9;
/// The data port's load is taken over at least this long.
const LOAD_PERIOD: Duration = Duration::from_millis(25);
/// A thread works this long between rests.
const STINT: Duration = Duration::from_millis(1);
/// A stint may have been spent waiting, for the disk or a reader.
const LONGEST_REST: Duration = Duration::from_millis(100);

/// How long the data port's workers have been busy, all together.
type BusyTime = Box<dyn Fn() -> Duration + Send>;

pub struct SpareCores {
    cores: usize,
    threads: AtomicUsize,
    started: AtomicU64,
    port: Mutex<Option<PortLoad>>,
}

struct PortLoad {
    busy_time: BusyTime,
    /// When that was last looked at, and what it was.
    last: (Instant, Duration),
    busy_workers: f64,
}

/// Tells one thread of a scan when to rest.
pub struct Pace<'a> {
    cores: &'a SpareCores,
    working_since: Instant,
}

/// The right to run so many threads, until it is dropped.
pub struct ScanThreads<'a> {
    cores: &'a SpareCores,
    count: usize,
}

impl SpareCores {
    pub(super) fn new(cores: usize) -> SpareCores {
        SpareCores {
            cores,
            threads: AtomicUsize::new(0),
            started: AtomicU64::new(0),
            port: Mutex::default(),
        }
    }

    pub fn give_way_to(&self, busy_time: BusyTime) {
        *self.port.lock() = Some(PortLoad {
            last: (Instant::now(), busy_time()),
            busy_time,
            busy_workers: 0.0,
        });
    }

    /// How long a thread must rest for each second that it works.
    fn rest_for_work(&self, busy_workers: f64) -> f64 {
        let cores = self.cores as f64;
        let spare = (cores - CORES_FOR_A_WORKER * busy_workers).max(LEAST_SHARE * cores);
        match spare < AMPLE_SHARE * cores {
            true => (self.threads_running() as f64 / spare - 1.0).max(0.0),
            false => 0.0,
        }
    }

    pub fn threads_running(&self) -> usize {
        self.threads.load(Relaxed)
    }

    pub fn threads_started(&self) -> u64 {
        self.started.load(Relaxed)
    }

    /// A thread for each core that no other scan has, up to `most`. No scan waits for another, so
    /// it gets one even if there is no such core.
    pub fn take(&self, most: usize) -> ScanThreads<'_> {
        let mut count = 0;
        let _ = self.threads.fetch_update(Relaxed, Relaxed, |threads| {
            count = (self.cores.saturating_sub(threads).max(1)).min(most.min(self.cores));
            Some(threads + count)
        });
        self.started.fetch_add(count as u64, Relaxed);
        ScanThreads { cores: self, count }
    }
}

impl ScanThreads<'_> {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn pace(&self) -> Pace<'_> {
        Pace {
            cores: self.cores,
            working_since: Instant::now(),
        }
    }
}

impl PortLoad {
    fn busy_workers(&mut self) -> f64 {
        let (now, (then, before)) = (Instant::now(), self.last);
        if now - then >= LOAD_PERIOD {
            self.last = (now, (self.busy_time)());
            self.busy_workers = self
                .last
                .1
                .saturating_sub(before)
                .div_duration_f64(now - then);
        }
        self.busy_workers
    }
}

impl Pace<'_> {
    /// To be called often, with no lock held.
    pub fn rest_if_due(&mut self) {
        let worked = self.working_since.elapsed();
        if worked >= STINT {
            let busy = (self.cores.port.lock().as_mut()).map_or(0.0, PortLoad::busy_workers);
            thread::sleep(LONGEST_REST.min(worked.mul_f64(self.cores.rest_for_work(busy))));
            self.working_since = Instant::now();
        }
    }
}

impl Drop for ScanThreads<'_> {
    fn drop(&mut self) {
        self.cores.threads.fetch_sub(self.count, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_gets_the_free_cores_or_else_one_thread() {
        let cores = SpareCores::new(8);
        let taken = [3, 100, 100].map(|most| cores.take(most));
        assert_eq!(taken.each_ref().map(ScanThreads::count), [3, 5, 1]);
        drop(taken);
        assert_eq!(cores.take(100).count(), 8);
        assert_eq!(SpareCores::new(0).take(100).count(), 0);
    }

    #[test]
    fn scans_together_keep_to_what_the_data_port_leaves() {
        let cores = SpareCores::new(10);
        let threads = [cores.take(100), cores.take(100), cores.take(100)];
        // Twelve threads share all ten cores, then five, and at least one.
        for (busy_workers, rest) in [
            (0.0, 0.0),
            (0.2, 0.0),
            (2.0, 1.4),
            (4.0, 11.0),
            (10.0, 11.0),
        ] {
            assert!(
                (cores.rest_for_work(busy_workers) - rest).abs() < 1e-9,
                "{busy_workers}"
            );
        }
        drop(threads);
        let _few = cores.take(4);
        assert_eq!(cores.rest_for_work(2.0), 0.0);
    }
}
