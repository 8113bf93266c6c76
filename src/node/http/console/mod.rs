//! The console: pages for people, and the same data as JSON. `docs/console.md` describes both.
//!
//! `data` reads the engine into plain structs, which are serialised as they are or drawn by
//! `pages`. Nothing but `query` writes, or counts as a hit or a use of an item.

mod data;
mod link;
mod pages;
mod problem;
mod query;
mod visit;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use maud::Markup;
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Site;
use data::{Counts, Document, Events, Listing, Reading, Status, Whole};
use problem::Problem;
use visit::Visit;

/// Requests that walk many keys at once. Each takes a core from the data port while it runs.
static SCANS: Semaphore = Semaphore::const_new(2);
/// Other requests at once, so that a slow search does not hold up a tail.
static LOOKUPS: Semaphore = Semaphore::const_new(8);
/// How long a request waits for its turn.
const PATIENCE: Duration = Duration::from_secs(10);

type Route = MethodRouter<Arc<Site>>;

pub fn routes() -> Router<Arc<Site>> {
    let style = include_str!("assets/console.css");
    let script = include_str!("assets/console.js");
    let icon = include_str!("assets/icon.svg");
    Router::new()
        .route("/", page(pages::counts))
        .route("/events", page(pages::events))
        .route("/keys", page(pages::listing))
        .route("/key", page(pages::document))
        .route("/query", query::route())
        .route("/status", page(pages::status))
        .route("/api/counts", json::<Counts>())
        .route("/api/events", json::<Events>())
        .route("/api/keys", json::<Listing>())
        .route("/api/key", json::<Document>())
        .route("/api/status", json::<Status>())
        .route("/api/value", route(download, Problem::into_json))
        .route("/console.css", asset("text/css; charset=utf-8", style))
        .route(
            "/console.js",
            asset("text/javascript; charset=utf-8", script),
        )
        .route("/icon.svg", asset("image/svg+xml", icon))
}

fn asset(content_type: &'static str, text: &'static str) -> Route {
    get(([(CONTENT_TYPE, content_type)], text))
}

fn page<T: Reading>(draw: fn(&Visit, &T) -> Markup) -> Route {
    route(
        move |visit, data| draw(visit, &data).into_response(),
        |problem| (problem.status, pages::problem(&problem)).into_response(),
    )
}

fn json<T: Reading + Serialize>() -> Route {
    route(|_, data: T| Json(data).into_response(), Problem::into_json)
}

/// An attachment, so that a browser never takes stored bytes for a page of ours.
fn download(_: &Visit, Whole(bytes): Whole) -> Response {
    let headers = [
        (CONTENT_TYPE, "application/octet-stream"),
        (CONTENT_DISPOSITION, "attachment"),
    ];
    (headers, bytes).into_response()
}

fn route<T: Reading>(
    present: impl Fn(&Visit, T) -> Response + Copy + Send + Sync + 'static,
    complain: fn(Problem) -> Response,
) -> Route {
    get(
        move |State(site): State<Arc<Site>>, RawQuery(query): RawQuery| async move {
            let work = move || {
                let query = query.unwrap_or_default();
                let visit = Visit::new(site.service.clone(), &query, T::PARAMETERS)?;
                let data = T::read(&visit);
                // Even "no such key" must not be said until the delete is safe.
                visit.handle.settle().map_err(Problem::unavailable)?;
                Ok(present(&visit, data?))
            };
            let places = if T::SCANS { &SCANS } else { &LOOKUPS };
            in_turn(places, work).await.unwrap_or_else(complain)
        },
    )
}

async fn in_turn(
    places: &'static Semaphore,
    work: impl FnOnce() -> Result<Response, Problem> + Send + 'static,
) -> Result<Response, Problem> {
    let Ok(place) = timeout(PATIENCE, places.acquire()).await else {
        return Err(Problem::unavailable("the console is busy; try again"));
    };
    // The work goes on if the visitor leaves, so the work holds the place.
    let outcome = spawn_blocking(move || {
        let _place = place;
        work()
    });
    (outcome.await).map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
}
