//! Listing, creating, limiting and dropping buckets.

use std::num::NonZeroU64;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use serde_json::json;

use super::site::Site;
use crate::cluster::Handle;
use crate::model::{Attempt, Refusal};
use crate::protocol::usage::BucketUsage;

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/api/buckets", get(list))
        .route("/api/buckets/{name}", put(create).delete(remove))
        .route(
            "/api/buckets/{name}/quota",
            put(set_quota).delete(remove_quota),
        )
        .route(
            "/api/buckets/{name}/retention",
            put(set_retention).delete(remove_retention),
        )
}

async fn list(State(site): State<Arc<Site>>) -> Response {
    let usage =
        move || Handle::new(&site.service.database).blocking(|handle| handle.usage_by_bucket());
    match tokio::task::spawn_blocking(usage).await {
        Ok(Ok(usage)) => Json(json!({ "buckets": BucketUsage::survey(usage).0 })).into_response(),
        Ok(Err(refusal)) => error(StatusCode::SERVICE_UNAVAILABLE, &refusal.to_string()),
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

async fn create(State(site): State<Arc<Site>>, Path(name): Path<String>) -> Response {
    change(site, StatusCode::CREATED, move |handle| {
        handle.create_bucket(&name)
    })
    .await
}

async fn remove(State(site): State<Arc<Site>>, Path(name): Path<String>) -> Response {
    change(site, StatusCode::NO_CONTENT, move |handle| {
        handle.drop_bucket(&name)
    })
    .await
}

async fn set_quota(
    State(site): State<Arc<Site>>,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
) -> Response {
    let Some(bytes) = only_parameter::<NonZeroU64>(query, "bytes=") else {
        return error(
            StatusCode::BAD_REQUEST,
            "expected ?bytes= and a number above zero",
        );
    };
    change(site, StatusCode::NO_CONTENT, move |handle| {
        handle.set_quota(&name, Some(bytes.get()))
    })
    .await
}

async fn remove_quota(State(site): State<Arc<Site>>, Path(name): Path<String>) -> Response {
    change(site, StatusCode::NO_CONTENT, move |handle| {
        handle.set_quota(&name, None)
    })
    .await
}

async fn set_retention(
    State(site): State<Arc<Site>>,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
) -> Response {
    let period @ Some(_) = only_parameter(query, "seconds=") else {
        return error(
            StatusCode::BAD_REQUEST,
            "expected ?seconds= and a number above zero",
        );
    };
    change(site, StatusCode::NO_CONTENT, move |handle| {
        handle.set_retention(&name, period)
    })
    .await
}

async fn remove_retention(State(site): State<Arc<Site>>, Path(name): Path<String>) -> Response {
    change(site, StatusCode::NO_CONTENT, move |handle| {
        handle.set_retention(&name, None)
    })
    .await
}

fn only_parameter<T: FromStr>(query: Option<String>, start: &str) -> Option<T> {
    query?.strip_prefix(start)?.parse().ok()
}

async fn change(
    site: Arc<Site>,
    success: StatusCode,
    command: impl Fn(&mut Handle) -> Attempt<()> + Send + 'static,
) -> Response {
    let outcome = tokio::task::spawn_blocking(move || {
        let mut handle = Handle::new(&site.service.database);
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
        Refusal::BucketExists | Refusal::ViewExists | Refusal::TooManyBuckets => {
            StatusCode::CONFLICT
        }
        Refusal::BadBucketName | Refusal::DefaultBucket => StatusCode::BAD_REQUEST,
        Refusal::DropDisabled | Refusal::RetentionDisabled => StatusCode::FORBIDDEN,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    error(status, &refusal.to_string())
}

fn error(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({ "error": message }))).into_response()
}
