//! The bucket manager's routes.

use std::num::NonZeroU32;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::pools::Node;
use super::settings::Promises;
use super::{Form, Problem, enter_bucket, with_handle};
use crate::cluster::Handle;
use crate::node::http::site::Site;
use crate::protocol::binary::map;

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/pools/default/buckets", get(list).post(create))
        // As Java's SDK writes it.
        .route("/pools/default/buckets/", get(list).post(create))
        .route(
            "/pools/default/buckets/{bucket}",
            get(show).post(update).delete(remove),
        )
        .route(
            "/pools/default/buckets/{bucket}/controller/doFlush",
            post(flush),
        )
}

async fn list(State(site): State<Arc<Site>>, headers: HeaderMap) -> Result<Json<Value>, Problem> {
    let service = site.service.clone();
    with_handle(&site, move |handle| {
        handle.blocking(|handle| handle.await_catalog())?;
        let (names, nodes) = (
            service.database.bucket_names(),
            Node::all(&service, &headers),
        );
        Ok(Json(
            names
                .iter()
                .map(|name| describe(handle, name, &nodes))
                .collect(),
        ))
    })
    .await
}

async fn show(
    State(site): State<Arc<Site>>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, Problem> {
    let service = site.service.clone();
    with_handle(&site, move |handle| {
        enter_bucket(handle, &name)?;
        Ok(Json(describe(
            handle,
            &name,
            &Node::all(&service, &headers),
        )))
    })
    .await
}

fn describe(handle: &Handle, name: &str, nodes: &[Node]) -> Value {
    let mut bucket = Promises::of(handle).describe();
    bucket["name"] = name.into();
    bucket["uuid"] = map::bucket_uuid(name).into();
    bucket["bucketCapabilities"] = map::capabilities(handle).into();
    // Java's SDK is not ready until all that are listed are healthy, and the others serve every key.
    bucket["nodes"] = json!(Vec::from_iter(nodes.iter().filter(|it| it.is_healthy())));
    bucket["maxTTL"] = (handle.known_manifests().of(name).max_ttl)
        .map_or(0, u32::from)
        .into();
    bucket["controllers"] = match handle.engine().config().flush_enabled {
        true => json!({ "flush": format!("/pools/default/buckets/{name}/controller/doFlush") }),
        false => json!({}),
    };
    bucket
}

async fn create(State(site): State<Arc<Site>>, form: Form) -> Result<StatusCode, Problem> {
    with_handle(&site, move |handle| {
        let name = form.required("name")?;
        let max_ttl = check(handle, &form)?;
        handle.blocking(|handle| handle.create_bucket(name))?;
        if let seconds @ Some(_) = max_ttl.flatten() {
            handle.blocking(|handle| handle.set_max_ttl(name, seconds))?;
        }
        // Go's SDK and Rust's take any other status for a failure.
        Ok(StatusCode::ACCEPTED)
    })
    .await
}

async fn update(
    State(site): State<Arc<Site>>,
    Path(name): Path<String>,
    form: Form,
) -> Result<(), Problem> {
    with_handle(&site, move |handle| {
        enter_bucket(handle, &name)?;
        if let Some(seconds) = check(handle, &form)? {
            handle.blocking(|handle| handle.set_max_ttl(&name, seconds))?;
        }
        Ok(())
    })
    .await
}

fn check(handle: &Handle, form: &Form) -> Result<Option<Option<NonZeroU32>>, Problem> {
    form.one_of("flushEnabled", &["1"])?;
    Promises::of(handle).check(form)?;
    Ok((form.parsed("maxTTL", "a number of seconds")?).map(NonZeroU32::new))
}

async fn remove(State(site): State<Arc<Site>>, Path(name): Path<String>) -> Result<(), Problem> {
    with_handle(&site, move |handle| {
        Ok(handle.blocking(|handle| handle.drop_bucket(&name))?)
    })
    .await
}

async fn flush(State(site): State<Arc<Site>>, Path(name): Path<String>) -> Result<(), Problem> {
    with_handle(&site, move |handle| {
        enter_bucket(handle, &name)?;
        Ok(handle.blocking(|handle| handle.flush_bucket(&name))?)
    })
    .await
}
