//! Listing, creating and dropping buckets.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use serde_json::json;

use super::site::Site;
use crate::engine::{Admin, Handle};
use crate::model::{Attempt, Refusal};

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/api/buckets", get(list))
        .route("/api/buckets/{name}", put(create).delete(remove))
}

async fn list(State(site): State<Arc<Site>>) -> Response {
    let buckets = site.service.engine.usage_by_bucket().into_iter();
    let buckets = buckets.map(|(name, usage)| {
        json!({ "name": name, "items": usage.items, "memory_bytes": usage.memory() })
    });
    Json(json!({ "buckets": buckets.collect::<Vec<_>>() })).into_response()
}

async fn create(State(site): State<Arc<Site>>, Path(name): Path<String>) -> Response {
    change(site, StatusCode::CREATED, move |handle| {
        Admin(handle).create_bucket(&name)
    })
    .await
}

async fn remove(State(site): State<Arc<Site>>, Path(name): Path<String>) -> Response {
    change(site, StatusCode::NO_CONTENT, move |handle| {
        Admin(handle).drop_bucket(&name)
    })
    .await
}

async fn change(
    site: Arc<Site>,
    success: StatusCode,
    command: impl Fn(&mut Handle) -> Attempt<()> + Send + 'static,
) -> Response {
    let outcome = tokio::task::spawn_blocking(move || {
        let mut handle = Handle::new(site.service.engine.clone());
        let outcome = handle.blocking(command);
        handle.barrier().wait().and(outcome)
    });
    let refusal = match outcome.await {
        Ok(Ok(())) => return success.into_response(),
        Ok(Err(refusal)) => refusal,
        Err(_) => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
    };
    let status = match refusal {
        Refusal::NoSuchBucket => StatusCode::NOT_FOUND,
        Refusal::BucketExists | Refusal::TooManyBuckets => StatusCode::CONFLICT,
        Refusal::BadBucketName | Refusal::DefaultBucket => StatusCode::BAD_REQUEST,
        Refusal::DropDisabled => StatusCode::FORBIDDEN,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, Json(json!({ "error": refusal.to_string() }))).into_response()
}
