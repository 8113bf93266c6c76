//! Listing, creating, limiting and dropping buckets.

use std::num::NonZeroU64;
use std::str::FromStr;

use axum::Json;
use axum::extract::{Path, RawQuery};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use serde_json::json;

use super::guarded::Routes;
use super::login::Login;
use crate::cluster::Handle;
use crate::model::access::Right;
use crate::model::{Attempt, Refusal};
use crate::protocol::usage::BucketUsage;

pub fn routes() -> Routes {
    Routes::new()
        .route("/api/buckets", Right::List, get(list))
        .route(
            "/api/buckets/{bucket}",
            Right::Admin,
            put(create).delete(remove),
        )
        .route(
            "/api/buckets/{bucket}/quota",
            Right::Admin,
            put(set_quota).delete(remove_quota),
        )
        .route(
            "/api/buckets/{bucket}/retention",
            Right::Admin,
            put(set_retention).delete(remove_retention),
        )
}

async fn list(login: Login) -> Response {
    let usage = move || Handle::new(&login.database).blocking(|handle| handle.usage_by_bucket());
    match tokio::task::spawn_blocking(usage).await {
        Ok(Ok(usage)) => Json(json!({ "buckets": BucketUsage::survey(usage).0 })).into_response(),
        Ok(Err(refusal)) => error(StatusCode::SERVICE_UNAVAILABLE, &refusal.to_string()),
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

async fn create(login: Login, Path(name): Path<String>) -> Response {
    change(login, StatusCode::CREATED, move |handle| {
        handle.create_bucket(&name)
    })
    .await
}

async fn remove(login: Login, Path(name): Path<String>) -> Response {
    change(login, StatusCode::NO_CONTENT, move |handle| {
        handle.drop_bucket(&name)
    })
    .await
}

async fn set_quota(login: Login, Path(name): Path<String>, RawQuery(query): RawQuery) -> Response {
    let Some(bytes) = only_parameter::<NonZeroU64>(query, "bytes=") else {
        return error(
            StatusCode::BAD_REQUEST,
            "expected ?bytes= and a number above zero",
        );
    };
    change(login, StatusCode::NO_CONTENT, move |handle| {
        handle.set_quota(&name, Some(bytes.get()))
    })
    .await
}

async fn remove_quota(login: Login, Path(name): Path<String>) -> Response {
    change(login, StatusCode::NO_CONTENT, move |handle| {
        handle.set_quota(&name, None)
    })
    .await
}

async fn set_retention(
    login: Login,
    Path(name): Path<String>,
    RawQuery(query): RawQuery,
) -> Response {
    let period @ Some(_) = only_parameter(query, "seconds=") else {
        return error(
            StatusCode::BAD_REQUEST,
            "expected ?seconds= and a number above zero",
        );
    };
    change(login, StatusCode::NO_CONTENT, move |handle| {
        handle.set_retention(&name, period)
    })
    .await
}

async fn remove_retention(login: Login, Path(name): Path<String>) -> Response {
    change(login, StatusCode::NO_CONTENT, move |handle| {
        handle.set_retention(&name, None)
    })
    .await
}

fn only_parameter<T: FromStr>(query: Option<String>, start: &str) -> Option<T> {
    query?.strip_prefix(start)?.parse().ok()
}

async fn change(
    login: Login,
    success: StatusCode,
    command: impl Fn(&mut Handle) -> Attempt<()> + Send + 'static,
) -> Response {
    let outcome = tokio::task::spawn_blocking(move || {
        let mut handle = Handle::new(&login.database);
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
