//! The threads on which SQL++ runs. They have a deep stack and a low priority.

use std::{io, thread};

use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use super::pool::runtime_with_pool;
use crate::cluster::{MAX_CURSORS, StartJob};
use crate::query;

/// A longer statement can recurse megabytes deep. It gets a thread of its own, because a stack that
/// has been used stays in memory until its thread ends.
const LONGEST_ON_SHARED_THREAD: usize = 2048;

/// Only the runtime's pool of blocking threads is used. `None` once dropped.
pub struct QueryThreads(Option<Runtime>);

impl QueryThreads {
    /// Each is started when it is needed, and ends when it has been idle for a while.
    pub fn new(most: usize) -> io::Result<QueryThreads> {
        let threads = runtime_with_pool("query")
            .max_blocking_threads(most)
            .thread_stack_size(query::STACK_SIZE)
            .on_thread_start(give_way_to_other_threads)
            .build()?;
        Ok(QueryThreads(Some(threads)))
    }

    /// For the parts of statements that a cluster's nodes send. No job waits for a thread, as those
    /// that have one may be waiting for its reader.
    pub fn for_jobs() -> io::Result<StartJob> {
        let threads = QueryThreads::new(MAX_CURSORS)?;
        Ok(Box::new(move |job| {
            drop(threads.spawn(job.order.len(), || query::run_job(job)));
        }))
    }

    /// `len` is the length of what `work` runs.
    pub fn spawn<R: Send + 'static>(
        &self,
        len: usize,
        work: impl FnOnce() -> R + Send + 'static,
    ) -> JoinHandle<io::Result<R>> {
        let threads = self.0.as_ref().expect("it has not been dropped");
        threads.spawn_blocking(move || match len {
            ..=LONGEST_ON_SHARED_THREAD => Ok(work()),
            _ => on_own_thread(work),
        })
    }
}

impl Drop for QueryThreads {
    fn drop(&mut self) {
        // Simply dropping a runtime would block, which is not allowed inside another.
        if let Some(threads) = self.0.take() {
            threads.shutdown_background();
        }
    }
}

/// Blocks while `run`, which may run statements, has such a thread to itself.
pub fn on_query_thread<R: Send>(run: impl FnOnce() -> R + Send) -> io::Result<R> {
    on_own_thread(|| {
        give_way_to_other_threads();
        run()
    })
}

fn on_own_thread<R: Send>(run: impl FnOnce() -> R + Send) -> io::Result<R> {
    let builder = thread::Builder::new().name("query".into());
    thread::scope(|scope| {
        let thread = builder
            .stack_size(query::STACK_SIZE)
            .spawn_scoped(scope, run)?;
        (thread.join()).map_err(|_| io::Error::other("the statement's thread panicked"))
    })
}

/// Elsewhere than on Linux, this call would slow the whole process.
fn give_way_to_other_threads() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}
