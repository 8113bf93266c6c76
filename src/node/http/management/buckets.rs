//! The bucket manager's routes.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{delete, post};

use super::{Form, Problem, with_handle};
use crate::node::http::site::Site;

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/pools/default/buckets", post(create))
        .route("/pools/default/buckets/{bucket}", delete(remove))
}

async fn create(State(site): State<Arc<Site>>, form: Form) -> Result<StatusCode, Problem> {
    let name = form.required("name")?.to_owned();
    form.parsed::<u64>("ramQuotaMB", "a number")?;
    with_handle(&site, move |handle| {
        handle.blocking(|handle| handle.create_bucket(&name))?;
        Ok(StatusCode::ACCEPTED)
    })
    .await
}

async fn remove(State(site): State<Arc<Site>>, Path(name): Path<String>) -> Result<(), Problem> {
    with_handle(&site, move |handle| {
        Ok(handle.blocking(|handle| handle.drop_bucket(&name))?)
    })
    .await
}
