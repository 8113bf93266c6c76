//! An event loop's pool of threads for work that blocks.

use std::time::Duration;

use tokio::runtime::Builder;

/// Each thread has its own pages of the allocator, about 3 MiB that nothing counts, until it ends.
/// Tokio wakes idle threads in turn, so with its usual ten seconds a trickle of work would keep
/// every thread that a burst has started.
const LONGEST_IDLE: Duration = Duration::from_millis(50);

pub fn runtime_with_pool(thread_name: &str) -> Builder {
    let mut builder = Builder::new_current_thread();
    builder
        .thread_name(thread_name)
        .thread_keep_alive(LONGEST_IDLE);
    builder
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::sync::{Arc, Barrier};
    use std::thread::sleep;

    use super::*;

    #[test]
    fn a_trickle_of_work_does_not_keep_the_threads_of_a_burst() {
        const BURST: usize = 24;
        let ended = Arc::new(AtomicUsize::new(0));
        let count = ended.clone();
        let runtime = runtime_with_pool("test")
            .on_thread_stop(move || _ = count.fetch_add(1, Relaxed))
            .build()
            .unwrap();
        let together = Arc::new(Barrier::new(BURST));
        for together in vec![together; BURST] {
            runtime.spawn_blocking(move || together.wait());
        }
        let has_shrunk = (0..500).any(|_| {
            runtime.block_on(runtime.spawn_blocking(|| ())).unwrap();
            sleep(Duration::from_millis(10));
            ended.load(Relaxed) >= BURST / 2
        });
        assert!(has_shrunk, "only {ended:?} threads ended");
    }
}
