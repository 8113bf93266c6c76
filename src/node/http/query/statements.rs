//! The threads that run statements, and the limits on them.
//!
//! Each statement has a task that carries its rows to the reader. That task, and not the reader,
//! watches the clock, because nothing polls a reply that its client has stopped reading.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::runtime::{self, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::Failure;
use crate::engine::Engine;
use crate::model::histogram::Histogram;
use crate::query::{self, Code, Error, QueryRequest, Value};

const MAX_RUNNING: usize = 16;
const MAX_WAITING: usize = 256;
const MAX_WAIT: Duration = Duration::from_secs(10);
/// For the bodies of all requests that are arriving, waiting or running.
const BODY_ROOM: usize = 128 << 20;
/// How long a client may go without taking any rows.
const MAX_STALL: Duration = Duration::from_secs(30);

pub struct Statements {
    /// Only its pool of blocking threads is used. `None` once dropped.
    threads: Option<Runtime>,
    turns: Arc<Semaphore>,
    queue: Semaphore,
    body_room: Arc<Semaphore>,
    stopping: watch::Sender<bool>,
    pub totals: Arc<Totals>,
}

#[derive(Default)]
pub struct Totals {
    pub succeeded: AtomicU64,
    pub failed: AtomicU64,
    /// Turned away for lack of room.
    pub refused: AtomicU64,
    pub latency: Histogram,
}

/// Dropping it stops the statement.
pub struct Running<T> {
    batches: mpsc::Receiver<T>,
    ending: JoinHandle<Ending>,
}

pub struct Ending {
    pub failure: Option<Failure>,
    pub mutations: u64,
    pub duration: Duration,
}

impl<T> Running<T> {
    pub async fn next(&mut self) -> Option<T> {
        self.batches.recv().await
    }

    /// Stops the statement if it has more to deliver.
    pub async fn ending(self) -> Ending {
        drop(self.batches);
        self.ending.await.unwrap_or_else(|_| Ending {
            failure: Some(Failure::stopping()),
            mutations: 0,
            duration: Duration::ZERO,
        })
    }
}

impl Statements {
    pub fn new() -> io::Result<Statements> {
        let threads = runtime::Builder::new_current_thread()
            .max_blocking_threads(MAX_RUNNING)
            .thread_name("query")
            .thread_stack_size(query::STACK_SIZE)
            .on_thread_start(give_way_to_other_threads)
            .build()?;
        Ok(Statements {
            threads: Some(threads),
            turns: Arc::new(Semaphore::new(MAX_RUNNING)),
            queue: Semaphore::new(MAX_WAITING),
            body_room: Arc::new(Semaphore::new(BODY_ROOM)),
            stopping: watch::Sender::new(false),
            totals: Arc::default(),
        })
    }

    pub fn running(&self) -> usize {
        MAX_RUNNING - self.turns.available_permits()
    }

    pub fn waiting(&self) -> usize {
        MAX_WAITING - self.queue.available_permits()
    }

    pub fn room_for(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Failure> {
        let room = self.body_room.clone().try_acquire_many_owned(bytes as u32);
        room.map_err(|_| self.busy(format!("requests in hand fill {} MiB", BODY_ROOM >> 20)))
    }

    /// Waits for a turn and starts the statement. `encode` runs on the statement's thread.
    pub async fn start<T: Send + 'static>(
        &self,
        engine: &Arc<Engine>,
        request: QueryRequest,
        room: OwnedSemaphorePermit,
        mut encode: impl FnMut(Vec<Value>) -> T + Send + 'static,
    ) -> Result<Running<T>, Failure> {
        let mut interruption = Box::pin(self.interruption(request.timeout));
        let turn = tokio::select! {
            biased;
            failure = &mut interruption => return Err(failure),
            turn = self.turn() => turn?,
        };
        let (started, cancelled) = (Instant::now(), request.cancelled.clone());
        let (produce, mut produced) = mpsc::channel(1);
        let (engine, totals) = (engine.clone(), self.totals.clone());
        let threads = self.threads.as_ref().ok_or_else(Failure::stopping)?;
        let work = threads.spawn_blocking(move || {
            let _held = (turn, room);
            query::run(&engine, &request, &mut |rows| {
                (produce.blocking_send(encode(rows)))
                    .map_err(|_| Error::new(Code::Internal, "the statement was cancelled"))
            })
        });
        let (reader, batches) = mpsc::channel(1);
        let ending = tokio::spawn(async move {
            let interrupted = tokio::select! {
                carried = carry(&mut produced, &reader) => carried.err(),
                () = reader.closed() => Some(reader_left()),
                failure = interruption => Some(failure),
            };
            cancelled.store(true, Relaxed);
            produced.close();
            let (mutations, result) = match work.await {
                Ok(outcome) => (outcome.mutations, outcome.result.map_err(Failure::from)),
                Err(error) => (0, Err(Failure::unavailable(error.to_string()))),
            };
            // One that finished in spite of an interruption has succeeded.
            let is_whole = result.is_ok() && produced.is_empty();
            let failure = interrupted.filter(|_| !is_whole).or(result.err());
            let duration = started.elapsed();
            totals.latency.record(duration);
            match failure {
                None => totals.succeeded.fetch_add(1, Relaxed),
                Some(_) => totals.failed.fetch_add(1, Relaxed),
            };
            Ending {
                failure,
                mutations,
                duration,
            }
        });
        Ok(Running { batches, ending })
    }

    /// Cancels every statement, and returns when none is running.
    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        let _ = self.turns.acquire_many(MAX_RUNNING as u32).await;
    }

    fn interruption(&self, limit: Duration) -> impl Future<Output = Failure> + use<> {
        let (mut stopping, deadline) = (self.stopping.subscribe(), sleep(limit));
        async move {
            tokio::select! {
                _ = stopping.wait_for(|&is_stopping| is_stopping) => Failure::stopping(),
                () = deadline => Failure::timeout(format!("Timeout {limit:?} exceeded")),
            }
        }
    }

    async fn turn(&self) -> Result<OwnedSemaphorePermit, Failure> {
        let _place = self.queue.try_acquire().map_err(|_| {
            self.busy(format!(
                "{MAX_RUNNING} statements are running and {MAX_WAITING} waiting"
            ))
        })?;
        let turn = timeout(MAX_WAIT, self.turns.clone().acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| {
            self.busy(format!(
                "{MAX_RUNNING} statements are running, and no turn came in {MAX_WAIT:?}"
            ))
        })
    }

    fn busy(&self, cause: String) -> Failure {
        self.totals.refused.fetch_add(1, Relaxed);
        Failure::unavailable(format!("The server is busy: {cause}; try again later"))
    }
}

impl Drop for Statements {
    fn drop(&mut self) {
        // Simply dropping a runtime would block, which is not allowed inside another.
        if let Some(threads) = self.threads.take() {
            threads.shutdown_background();
        }
    }
}

async fn carry<T>(from: &mut mpsc::Receiver<T>, to: &mpsc::Sender<T>) -> Result<(), Failure> {
    loop {
        // Room comes first, so that being interrupted here never drops a batch unnoticed.
        let room = timeout(MAX_STALL, to.reserve()).await;
        let room = room
            .map_err(|_| Failure::timeout(format!("The client read nothing for {MAX_STALL:?}")))?
            .map_err(|_| reader_left())?;
        match from.recv().await {
            Some(batch) => room.send(batch),
            None => return Ok(()),
        }
    }
}

fn reader_left() -> Failure {
    Failure::unavailable("The client left")
}

/// Elsewhere than on Linux, this call would slow the whole process.
fn give_way_to_other_threads() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}
