//! The collection manager's routes.

use axum::Json;
use axum::extract::Path;
use axum::routing::{delete, get, post};
use serde_json::{Value, json};

use super::{Form, Problem, check_listed, with_handle};
use crate::model::access::Right;
use crate::model::{KeyspacePath, ManifestChange, MaxTtl, Refusal};
use crate::node::http::guarded::Routes;
use crate::node::http::login::Login;
use crate::protocol::manifest;

type Answer = Result<Json<Value>, Problem>;

pub fn routes() -> Routes {
    let scopes = "/pools/default/buckets/{bucket}/scopes";
    let scope = format!("{scopes}/{{scope}}");
    let collection = format!("{scope}/collections/{{collection}}");
    Routes::new()
        .route(scopes, Right::List, get(list))
        .route(scopes, Right::Admin, post(create_scope))
        .route(&scope, Right::Admin, delete(drop_scope))
        .route(
            &format!("{scope}/collections"),
            Right::Admin,
            post(create_collection),
        )
        .route(
            &collection,
            Right::Admin,
            delete(drop_collection).patch(update_collection),
        )
}

async fn list(login: Login, Path(bucket): Path<String>) -> Answer {
    with_handle(&login, move |handle| {
        check_listed(handle, &bucket)?;
        let all = handle.blocking(|handle| handle.manifests())?;
        let is_shown = |path: KeyspacePath| handle.actor().knows_of(path);
        Ok(Json(manifest::to_json(&bucket, all.of(&bucket), is_shown)))
    })
    .await
}

async fn create_scope(login: Login, Path(bucket): Path<String>, form: Form) -> Answer {
    let path = KeyspacePath::of_scope(&bucket, form.required("name")?);
    change(&login, path, ManifestChange::CreateScope).await
}

async fn drop_scope(login: Login, Path((bucket, scope)): Path<(String, String)>) -> Answer {
    let path = KeyspacePath::of_scope(&bucket, &scope);
    change(&login, path, ManifestChange::DropScope).await
}

async fn create_collection(
    login: Login,
    Path((bucket, scope)): Path<(String, String)>,
    form: Form,
) -> Answer {
    let path = KeyspacePath::of_collection(&bucket, &scope, form.required("name")?);
    let max_ttl = max_ttl(&form)?.unwrap_or_default();
    let create = |path| ManifestChange::CreateCollection(path, max_ttl);
    change(&login, path, create).await
}

async fn update_collection(
    login: Login,
    Path((bucket, scope, name)): Path<(String, String, String)>,
    form: Form,
) -> Answer {
    let path = KeyspacePath::of_collection(&bucket, &scope, &name);
    if let Some(max_ttl) = max_ttl(&form)? {
        let set = |path| ManifestChange::SetCollectionTtl(path, max_ttl);
        return change(&login, path, set).await;
    }
    let all = with_handle(&login, |handle| Ok(handle.blocking(|it| it.manifests())?)).await?;
    let manifest = all.of(&bucket);
    (manifest.collection(&scope, &name)).map_err(|refusal| problem(refusal, path))?;
    Ok(uid(manifest.uid))
}

async fn drop_collection(
    login: Login,
    Path((bucket, scope, name)): Path<(String, String, String)>,
) -> Answer {
    let path = KeyspacePath::of_collection(&bucket, &scope, &name);
    change(&login, path, ManifestChange::DropCollection).await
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
    login: &Login,
    path: KeyspacePath<'_>,
    make: impl FnOnce(String) -> ManifestChange,
) -> Answer {
    // A colon in one of the names would make it another path.
    path.check().map_err(|refusal| problem(refusal, path))?;
    let change = make(path.to_string());
    with_handle(login, move |handle| {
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
