//! `/api/tail`: a reply that never ends, with a line for each new event.

mod lines;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::RawQuery;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::parameters;
use super::problem::Problem;
use crate::cluster::News;
use crate::model::DEFAULT_BUCKET;
use crate::node::http::login::Login;
use crate::node::threads::QueryThreads;
use lines::{Notice, Printer};

/// An eighth of the port's connections.
const MAX_FOLLOWERS: usize = 64;
const MAX_CONDITION_LEN: usize = 8 << 10;
/// After this long with nothing to send, a space goes out. Each end then learns if the other has
/// gone, and it is only the margin of the next line to whatever reads JSON Lines.
const HEARTBEAT: Duration = Duration::from_secs(2);

pub struct Followers {
    places: Arc<Semaphore>,
    threads: QueryThreads,
    stopping: watch::Sender<bool>,
    /// Events that a follower was told it had missed.
    pub missed: AtomicU64,
}

impl Followers {
    pub fn new() -> io::Result<Followers> {
        Ok(Followers {
            places: Arc::new(Semaphore::new(MAX_FOLLOWERS)),
            threads: QueryThreads::new(MAX_FOLLOWERS)?,
            stopping: watch::Sender::new(false),
            missed: 0.into(),
        })
    }

    pub fn count(&self) -> usize {
        MAX_FOLLOWERS - self.places.available_permits()
    }

    /// Ends every reply.
    pub fn stop(&self) {
        self.stopping.send_replace(true);
    }

    /// Runs a condition's work on a thread with the stack for it.
    async fn run<T: Send + 'static>(
        &self,
        condition_len: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let done = self.threads.spawn(condition_len, work).await;
        (done.map_err(|_| Problem::stopping())?).map_err(Problem::unavailable)
    }
}

pub async fn serve(
    Extension(followers): Extension<Arc<Followers>>,
    login: Login,
    RawQuery(query): RawQuery,
) -> Result<Response, Problem> {
    let [bucket, event_type, condition] = parameters::read(query, ["bucket", "type", "where"])?;
    let bucket = bucket.unwrap_or(DEFAULT_BUCKET.into());
    login.require_in(&bucket)?;
    let event_type = parameters::event_type(event_type)?;
    let condition_len = condition.as_ref().map_or(0, String::len);
    if condition_len > MAX_CONDITION_LEN {
        let message = format!(
            "a condition can be at most {} KiB long",
            MAX_CONDITION_LEN >> 10
        );
        return Err(Problem::bad_request(message));
    }
    let place = followers.places.clone().try_acquire_owned();
    let place = place.map_err(|_| {
        Problem::unavailable(format!(
            "this node has {MAX_FOLLOWERS} followers, which is its limit"
        ))
    })?;
    let database = &login.database;
    let prepare = {
        let (database, bucket) = (database.clone(), bucket.clone());
        move || Printer::new(database, bucket, condition.as_deref())
    };
    let follower = Follower {
        printer: Some(followers.run(condition_len, prepare).await??),
        news: database.follow(&bucket, event_type.as_ref()).await?,
        condition_len,
        followers,
        login,
        bucket,
        _place: place,
    };
    let body = Body::from_stream(stream::unfold(Some(follower), |follower| async {
        let mut follower = follower?;
        Some(match follower.next().await {
            Ok(bytes) => (Ok::<_, Infallible>(bytes), Some(follower)),
            Err(problem) => (Ok(lines::last(&problem)), None),
        })
    }));
    // The second keeps nginx from holding the lines back.
    let headers = [
        (CONTENT_TYPE.as_str(), "application/x-ndjson"),
        ("x-accel-buffering", "no"),
    ];
    Ok((headers, body).into_response())
}

struct Follower {
    followers: Arc<Followers>,
    login: Login,
    bucket: String,
    news: mpsc::Receiver<News>,
    /// `None` while it is on another thread.
    printer: Option<Printer>,
    condition_len: usize,
    _place: OwnedSemaphorePermit,
}

impl Follower {
    async fn next(&mut self) -> Result<Bytes, Problem> {
        let followers = &self.followers;
        let (mut stopping, heartbeat) =
            (followers.stopping.subscribe(), Instant::now() + HEARTBEAT);
        loop {
            let news = tokio::select! {
                biased;
                _ = stopping.wait_for(|&is_stopping| is_stopping) => return Err(Problem::stopping()),
                () = sleep_until(heartbeat) => None,
                news = self.news.recv() => Some(news.ok_or_else(Problem::stopping)?),
            };
            self.login.review();
            self.login.require_in(&self.bucket)?;
            let Some(news) = news else {
                return Ok(Bytes::from_static(b" "));
            };
            let (bytes, missed) = match news {
                News::Events(page) => {
                    let mut printer = self.printer.take().expect("a failure ends the reply");
                    printer.database = self.login.database.clone();
                    let print = move || (printer.print(&page), printer);
                    let (printed, printer) = followers.run(self.condition_len, print).await?;
                    self.printer = Some(printer);
                    printed
                }
                News::Missed(count) => (Notice::too_slow(count).line().into(), count),
                News::Break(group) => (Notice::after_break(group).line().into(), 0),
                News::End(refusal) => return Err(refusal.into()),
            };
            followers.missed.fetch_add(missed, Relaxed);
            if !bytes.is_empty() {
                return Ok(bytes);
            }
        }
    }
}
