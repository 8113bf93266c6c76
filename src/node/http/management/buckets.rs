//! The bucket manager's routes.

use axum::Json;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use serde_json::{Value, json};

use super::pools::Node;
use super::settings::{Promises, Settings};
use super::{Form, Problem, check_listed, enter_bucket, with_handle};
use crate::cluster::Handle;
use crate::model::access::Right;
use crate::node::http::guarded::Routes;
use crate::node::http::login::Login;
use crate::protocol::binary::map;

pub fn routes() -> Routes {
    let bucket = "/pools/default/buckets/{bucket}";
    Routes::new()
        .route("/pools/default/buckets", Right::List, get(list))
        .route("/pools/default/buckets", Right::Admin, post(create))
        // As Java's SDK writes it.
        .route("/pools/default/buckets/", Right::List, get(list))
        .route("/pools/default/buckets/", Right::Admin, post(create))
        .route(bucket, Right::List, get(show))
        .route(bucket, Right::Admin, post(update).delete(remove))
        .route(
            &format!("{bucket}/controller/doFlush"),
            Right::Admin,
            post(flush),
        )
}

async fn list(login: Login, headers: HeaderMap) -> Result<Json<Value>, Problem> {
    let service = login.service.clone();
    with_handle(&login, move |handle| {
        handle.blocking(|handle| handle.await_catalog())?;
        let (names, nodes) = (
            handle.database().bucket_names(),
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
    login: Login,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Json<Value>, Problem> {
    let service = login.service.clone();
    with_handle(&login, move |handle| {
        check_listed(handle, &name)?;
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
    let all = handle.known_manifests();
    let own = all.of(name);
    bucket["maxTTL"] = own.max_ttl.map_or(0, u32::from).into();
    bucket["controllers"] = match own.allows_flush && handle.engine().config().flush_enabled {
        true => json!({ "flush": format!("/pools/default/buckets/{name}/controller/doFlush") }),
        false => json!({}),
    };
    bucket
}

async fn create(login: Login, form: Form) -> Result<StatusCode, Problem> {
    with_handle(&login, move |handle| {
        let name = form.required("name")?;
        let mut settings = Settings::read(&form, &Promises::of(handle))?;
        // As in Couchbase.
        settings.allows_flush.get_or_insert(false);
        handle.blocking(|handle| handle.create_bucket(name))?;
        settings.apply(handle, name)?;
        // Go's SDK and Rust's take any other status for a failure.
        Ok(StatusCode::ACCEPTED)
    })
    .await
}

async fn update(login: Login, Path(name): Path<String>, form: Form) -> Result<(), Problem> {
    with_handle(&login, move |handle| {
        enter_bucket(handle, &name)?;
        Ok(Settings::read(&form, &Promises::of(handle))?.apply(handle, &name)?)
    })
    .await
}

async fn remove(login: Login, Path(name): Path<String>) -> Result<(), Problem> {
    with_handle(&login, move |handle| {
        Ok(handle.blocking(|handle| handle.drop_bucket(&name))?)
    })
    .await
}

async fn flush(login: Login, Path(name): Path<String>) -> Result<(), Problem> {
    with_handle(&login, move |handle| {
        enter_bucket(handle, &name)?;
        Ok(handle.blocking(|handle| handle.flush_bucket(&name))?)
    })
    .await
}
