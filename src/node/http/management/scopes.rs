//! The collection manager's routes.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Form, Problem, with_handle};
use crate::model::{KeyspacePath, ManifestChange, MaxTtl, Refusal, check_bucket_name};
use crate::node::http::site::Site;
use crate::protocol::manifest;

type Answer = Result<Json<Value>, Problem>;

pub fn routes() -> Router<Arc<Site>> {
    let scopes = "/pools/default/buckets/{bucket}/scopes";
    Router::new()
        .route(scopes, get(list).post(create_scope))
        .route(&format!("{scopes}/{{scope}}"), delete(drop_scope))
        .route(
            &format!("{scopes}/{{scope}}/collections"),
            post(create_collection),
        )
        .route(
            &format!("{scopes}/{{scope}}/collections/{{collection}}"),
            delete(drop_collection).patch(update_collection),
        )
}

async fn list(State(site): State<Arc<Site>>, Path(bucket): Path<String>) -> Answer {
    check_bucket_name(&bucket).map_err(|_| Refusal::NoSuchBucket)?;
    with_handle(&site, move |handle| {
        handle.blocking(|handle| handle.select(bucket.as_bytes()))?;
        let all = handle.blocking(|handle| handle.manifests())?;
        Ok(Json(manifest::to_json(&bucket, all.of(&bucket), |_| true)))
    })
    .await
}

async fn create_scope(
    State(site): State<Arc<Site>>,
    Path(bucket): Path<String>,
    form: Form,
) -> Answer {
    let path = KeyspacePath::of_scope(&bucket, form.required("name")?);
    change(&site, path, ManifestChange::CreateScope).await
}

async fn drop_scope(
    State(site): State<Arc<Site>>,
    Path((bucket, scope)): Path<(String, String)>,
) -> Answer {
    let path = KeyspacePath::of_scope(&bucket, &scope);
    change(&site, path, ManifestChange::DropScope).await
}

async fn create_collection(
    State(site): State<Arc<Site>>,
    Path((bucket, scope)): Path<(String, String)>,
    form: Form,
) -> Answer {
    let path = KeyspacePath::of_collection(&bucket, &scope, form.required("name")?);
    let max_ttl = max_ttl(&form)?.unwrap_or_default();
    let create = |path| ManifestChange::CreateCollection(path, max_ttl);
    change(&site, path, create).await
}

async fn update_collection(
    State(site): State<Arc<Site>>,
    Path((bucket, scope, name)): Path<(String, String, String)>,
    form: Form,
) -> Answer {
    let path = KeyspacePath::of_collection(&bucket, &scope, &name);
    if let Some(max_ttl) = max_ttl(&form)? {
        let set = |path| ManifestChange::SetCollectionTtl(path, max_ttl);
        return change(&site, path, set).await;
    }
    let all = with_handle(&site, |handle| Ok(handle.blocking(|it| it.manifests())?)).await?;
    let manifest = all.of(&bucket);
    (manifest.collection(&scope, &name)).map_err(|refusal| problem(refusal, path))?;
    Ok(uid(manifest.uid))
}

async fn drop_collection(
    State(site): State<Arc<Site>>,
    Path((bucket, scope, name)): Path<(String, String, String)>,
) -> Answer {
    let path = KeyspacePath::of_collection(&bucket, &scope, &name);
    change(&site, path, ManifestChange::DropCollection).await
}

/// The one setting that a collection has.
fn max_ttl(form: &Form) -> Result<Option<MaxTtl>, Problem> {
    if form.parsed("history", "true or false")? == Some(true) {
        let text = "history is not supported: tallyd keeps no earlier versions of a document";
        return Err(Problem::invalid("history", text));
    }
    let seconds = form.parsed::<i64>("maxTTL", "a number")?;
    (seconds.map(MaxTtl::try_from).transpose()).map_err(|text| Problem::invalid("maxTTL", text))
}

async fn change(
    site: &Site,
    path: KeyspacePath<'_>,
    make: impl FnOnce(String) -> ManifestChange,
) -> Answer {
    // A colon in one of the names would make it another path.
    path.check().map_err(|refusal| problem(refusal, path))?;
    let change = make(path.to_string());
    with_handle(site, move |handle| {
        (handle.blocking(|handle| handle.change_manifest(&change)))
            .map_err(|refusal| problem(refusal, change.path()))?;
        Ok(uid(handle.known_manifests().of(change.path().bucket).uid))
    })
    .await
}

fn uid(uid: u32) -> Json<Value> {
    Json(json!({ "uid": format!("{uid:x}") }))
}

/// The SDKs look for these words.
fn problem(refusal: Refusal, path: KeyspacePath) -> Problem {
    let [scope, collection] = [path.scope, path.collection].map(Option::unwrap_or_default);
    match refusal {
        Refusal::BadBucketName => Refusal::NoSuchBucket.into(),
        Refusal::BadCollectionName => Problem::invalid("name", refusal),
        Refusal::NoSuchScope => Problem::NotFound(format!("Scope with name {scope} is not found")),
        Refusal::NoSuchCollection => {
            Problem::NotFound(format!("Collection with name {collection} is not found"))
        }
        Refusal::ScopeExists => {
            Problem::invalid("name", format!("Scope with name {scope} already exists"))
        }
        Refusal::CollectionExists => Problem::invalid(
            "name",
            format!("Collection with name {collection} already exists"),
        ),
        refusal => refusal.into(),
    }
}
