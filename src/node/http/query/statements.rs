//! The threads that run statements, and the limits on them.
//!
//! Each statement has a task that carries its rows to the reader. That task, and not the reader,
//! watches the clock, because nothing polls a reply that its client has stopped reading.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::failure::Failure;
use crate::cluster::Database;
use crate::model::histogram::Histogram;
use crate::node::threads::QueryThreads;
use crate::query::{self, Budget, Columns, Error, Names, Outcome, QueryRequest, Value};

const MAX_RUNNING: usize = 16;
const MAX_WAITING: usize = 256;
const MAX_WAIT: Duration = Duration::from_secs(10);
/// How long a client may go without taking any rows.
const MAX_STALL: Duration = Duration::from_secs(30);

/// Turns a batch of rows into pieces, on the statement's thread, and passes each to its last argument.
pub trait Encoder<T>:
    FnMut(Vec<Value>, &Budget, &mut dyn FnMut(T)) -> query::Result<()> + Send + 'static
{
}

impl<T, F> Encoder<T> for F where
    F: FnMut(Vec<Value>, &Budget, &mut dyn FnMut(T)) -> query::Result<()> + Send + 'static
{
}

pub struct Statements {
    threads: QueryThreads,
    turns: Arc<Semaphore>,
    queue: Semaphore,

    stopping: watch::Sender<bool>,
    pub totals: Arc<Totals>,
    pub names: Names,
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
    columns: oneshot::Receiver<Columns>,
    batches: mpsc::Receiver<T>,
    ending: JoinHandle<Ending>,
}

pub struct Ending {
    pub failure: Option<Failure>,
    pub mutations: u64,
    pub duration: Duration,
}

impl<T> Running<T> {
    /// To be asked once. A statement that could not be planned has the default.
    pub async fn columns(&mut self) -> Columns {
        (&mut self.columns).await.unwrap_or_default()
    }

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
        Ok(Statements {
            threads: QueryThreads::new(MAX_RUNNING)?,
            turns: Arc::new(Semaphore::new(MAX_RUNNING)),
            queue: Semaphore::new(MAX_WAITING),

            stopping: watch::Sender::new(false),
            totals: Arc::default(),
            names: Names::default(),
        })
    }

    pub fn running(&self) -> usize {
        MAX_RUNNING - self.turns.available_permits()
    }

    pub fn waiting(&self) -> usize {
        MAX_WAITING - self.queue.available_permits()
    }

    pub fn count_if_refused(&self, failure: &Failure) {
        let is_refusal = failure.status == StatusCode::SERVICE_UNAVAILABLE;
        self.totals.refused.fetch_add(is_refusal.into(), Relaxed);
    }

    /// Waits for a turn and starts the statement.
    pub async fn start<T: Send + 'static>(
        &self,
        database: &Database,
        request: QueryRequest,
        budget: Budget,
        encode: impl Encoder<T>,
    ) -> Result<Running<T>, Failure> {
        let mut interruption = Box::pin(self.interruption(request.timeout));
        let turn = tokio::select! {
            biased;
            failure = &mut interruption => return Err(failure),
            turn = self.turn() => turn?,
        };
        let (started, cancelled) = (Instant::now(), request.cancelled.clone());
        let (produce, mut produced) = mpsc::channel(1);
        let (announce, columns) = oneshot::channel();
        let (database, totals) = (database.clone(), self.totals.clone());
        let work = self.threads.spawn(request.longest_text(), move || {
            let _turn = turn;
            run(&database, request, budget, encode, announce, produce)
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
            let finished = work
                .await
                .map_err(io::Error::from)
                .and_then(|finished| finished);
            let mut unread = Vec::from_iter(std::iter::from_fn(|| produced.try_recv().ok()));
            let (mutations, result) = match finished {
                Ok((outcome, unsent)) => {
                    unread.extend(unsent);
                    (outcome.mutations, outcome.result.map_err(Failure::from))
                }
                Err(error) => (0, Err(Failure::unavailable(error.to_string()))),
            };
            // One that finished in spite of an interruption has succeeded.
            let is_whole = result.is_ok() && unread.is_empty();
            let failure = interrupted.filter(|_| !is_whole).or(result.err());
            let duration = started.elapsed();
            totals.latency.record(duration);
            match failure {
                None => totals.succeeded.fetch_add(1, Relaxed),
                Some(_) => totals.failed.fetch_add(1, Relaxed),
            };
            // These may be the rest of a row, without which the reply could not be ended.
            for piece in unread {
                if reader.send_timeout(piece, MAX_STALL).await.is_err() {
                    break;
                }
            }
            Ending {
                failure,
                mutations,
                duration,
            }
        });
        Ok(Running {
            columns,
            batches,
            ending,
        })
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
        Failure::unavailable(format!("The server is busy: {cause}")).for_now()
    }
}

/// Also returns the pieces that were made after `produce` was closed.
fn run<T>(
    database: &Database,
    request: QueryRequest,
    budget: Budget,
    mut encode: impl Encoder<T>,
    announce: oneshot::Sender<Columns>,
    produce: mpsc::Sender<T>,
) -> (Outcome, Vec<T>) {
    let (mut announce, mut unsent) = (Some(announce), Vec::new());
    let outcome = query::run_with_columns(
        &query::Source::of(database),
        &request,
        &budget,
        &mut |columns| drop(announce.take().map(|to| to.send(columns))),
        &mut |rows| {
            encode(rows, &budget, &mut |piece| {
                unsent.extend(produce.blocking_send(piece).err().map(|error| error.0));
            })?;
            unsent.is_empty().then_some(()).ok_or_else(Error::cancelled)
        },
    );
    // The parameters must be freed before the budget that pays for them.
    drop(request);
    (outcome, unsent)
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
