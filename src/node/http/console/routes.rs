//! The console's paths, and the limits on the requests that it works on at once.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{HttpBody, to_bytes};
use axum::extract::RawQuery;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Extension, Json};
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::data::{Counts, Document, Effort, Events, Listing, Reading, Search, Status, Whole};
use super::problem::Problem;
use super::visit::{Audience, Visit};
use super::{pages, query};
use crate::cluster;
use crate::engine::Reserve;
use crate::engine::paid_for;
use crate::model::access::Right;
use crate::node::http::guarded::Routes;
use crate::node::http::login::Login;
use crate::node::http::site::Site;

/// Requests that walk many keys at once. Each takes a core from the data port while it runs.
const MAX_SCANS: usize = 2;
const MAX_SEARCHES: usize = 2;
const MAX_LOOKUPS: usize = 8;
/// How long a request waits for its turn.
const MAX_WAIT: Duration = Duration::from_secs(10);
/// A reply up to this size is sent even when the memory reserve is used up.
const UNCHARGED_REPLY: usize = 16 << 10;

#[derive(Clone)]
struct Turns {
    scans: Arc<Semaphore>,
    searches: Arc<Semaphore>,
    lookups: Arc<Semaphore>,
}

type Route = MethodRouter<Arc<Site>>;

pub fn routes() -> Routes {
    use Right::{Enter, Monitor, Read};
    let style = asset(
        "text/css; charset=utf-8",
        include_str!("assets/console.css"),
    );
    let script = asset(
        "text/javascript; charset=utf-8",
        include_str!("assets/console.js"),
    );
    let icon = asset("image/svg+xml", include_str!("assets/icon.svg"));
    Routes::new()
        .route("/api/counts", Read, json::<Counts>())
        .route("/api/events", Read, json::<Events>())
        .route("/api/search", Read, json::<Search>())
        .route("/api/keys", Read, json::<Listing>())
        .route("/api/key", Read, json::<Document>())
        .route("/api/value", Read, route(download, Audience::Program))
        .route("/api/status", Monitor, json::<Status>())
        .route("/api/cluster", Monitor, json::<cluster::Status>())
        .route("/console.css", Right::Login, style)
        .route("/console.js", Right::Login, script)
        .route("/icon.svg", Right::Login, icon)
        .refusing_with(|refusal, login, _| pages::problem(refusal.into(), &login.database))
        .route("/", Read, page(pages::counts))
        .route("/events", Read, page(pages::events))
        .route("/search", Read, page(pages::search))
        .route("/keys", Read, page(pages::listing))
        .route("/key", Read, page(pages::document))
        .route("/query", Enter, query::route())
        .route("/status", Monitor, page(pages::status))
        .route("/cluster", Monitor, page(pages::cluster))
        .sharing(Turns {
            scans: Arc::new(Semaphore::new(MAX_SCANS)),
            searches: Arc::new(Semaphore::new(MAX_SEARCHES)),
            lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)),
        })
}

fn asset(content_type: &'static str, text: &'static str) -> Route {
    get(([(CONTENT_TYPE, content_type)], text))
}

fn page<T: Reading, R: IntoResponse + 'static>(draw: fn(&Visit, &T) -> R) -> Route {
    route(
        move |visit, data| draw(visit, &data).into_response(),
        Audience::Person,
    )
}

fn json<T: Reading + Serialize>() -> Route {
    route(|_, data: T| Json(data).into_response(), Audience::Program)
}

/// The value goes as an attachment, so that a browser never takes stored bytes for a page of ours.
fn download(_: &Visit, whole: Whole) -> Response {
    let headers = [
        (CONTENT_TYPE, "application/octet-stream"),
        (CONTENT_DISPOSITION, "attachment"),
    ];
    (headers, paid_for(whole.bytes, vec![whole.grant])).into_response()
}

fn route<T: Reading>(
    present: impl Fn(&Visit, T) -> Response + Copy + Send + Sync + 'static,
    audience: Audience,
) -> Route {
    let serve = move |login: Login,
                      Extension(turns): Extension<Turns>,
                      RawQuery(query): RawQuery| async move {
        let visitor = login.clone();
        let work = move || {
            let visit = Visit::new(visitor, audience, &query.unwrap_or_default(), T::PARAMETERS)?;
            let data = T::read(&visit);
            // Even "no such key" must not be said until the delete is safe.
            visit
                .handle()
                .barrier()
                .wait()
                .map_err(Problem::unavailable)?;
            Ok(present(&visit, data?))
        };
        let turns = match T::EFFORT {
            Effort::Lookup => turns.lookups,
            Effort::Scan => turns.scans,
            Effort::Search => turns.searches,
        };
        let answer = async {
            let response = in_turn(turns, work).await?;
            match T::CHARGES_RESERVE {
                true => Ok(response),
                false => charge(response, login.service.engine.reserve()).await,
            }
        };
        answer.await.unwrap_or_else(|problem| match audience {
            Audience::Person => pages::problem(problem, &login.database),
            Audience::Program => problem.into_json(),
        })
    };
    get(serve)
}

async fn in_turn(
    turns: Arc<Semaphore>,
    work: impl FnOnce() -> Result<Response, Problem> + Send + 'static,
) -> Result<Response, Problem> {
    let Ok(turn) = timeout(MAX_WAIT, turns.acquire_owned()).await else {
        return Err(Problem::unavailable("the console is busy; try again"));
    };
    // The work goes on if the visitor leaves, so the work holds the turn.
    let outcome = spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    (outcome.await).map_err(Problem::internal)?
}

/// The turns bound the replies that are being made. The reserve bounds those that wait to be read.
async fn charge(response: Response, reserve: &Arc<Reserve>) -> Result<Response, Problem> {
    let len = response.size_hint().lower() as usize;
    if len <= UNCHARGED_REPLY {
        return Ok(response);
    }
    let grant = reserve.take(len).map_err(Problem::out_of_reserve)?;
    let (head, body) = response.into_parts();
    let bytes = to_bytes(body, len).await.map_err(Problem::unavailable)?;
    Ok((head, paid_for(bytes.into(), vec![grant])).into_response())
}
