//! Couchbase's REST API, as far as its SDKs' managers use it.
//!
//! A handler takes a [`Form`], does its work in [`with_handle`], and fails with a [`Problem`].

mod buckets;
mod form;
mod pools;
mod problem;
mod scopes;
mod settings;
mod users;

use axum::http::StatusCode;

use self::form::Form;
use self::problem::Problem;
use super::guarded::Routes;
use super::login::Login;
use crate::cluster::Handle;
use crate::model::{Refusal, check_bucket_name};

const MAX_FORM_BYTES: usize = 32 << 10;

pub fn routes() -> Routes {
    Routes::new()
        .merge(buckets::routes())
        .merge(scopes::routes())
        .merge(pools::routes())
        .merge(users::routes())
        .limiting_bodies(MAX_FORM_BYTES)
}

/// Runs `work` on a thread that may block, and returns once what it changed or saw is durable.
async fn with_handle<T: Send + 'static>(
    login: &Login,
    work: impl FnOnce(&mut Handle) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let database = login.database.clone();
    let outcome = tokio::task::spawn_blocking(move || {
        let mut handle = Handle::new(&database);
        let outcome = work(&mut handle);
        handle.barrier().wait()?;
        outcome
    });
    let stopping = |_| Problem::Other(StatusCode::SERVICE_UNAVAILABLE, "stopping".into());
    outcome.await.map_err(stopping)?
}

/// A handle would also take a collection's path for `name`.
fn enter_bucket(handle: &mut Handle, name: &str) -> Result<(), Refusal> {
    check_bucket_name(name).map_err(|_| Refusal::NoSuchBucket)?;
    handle.blocking(|handle| handle.select(name.as_bytes()))
}

/// For a description of the bucket, which also a monitor, who cannot enter it, may have.
fn check_listed(handle: &mut Handle, name: &str) -> Result<(), Refusal> {
    handle.blocking(|handle| handle.manifests())?;
    let is_listed = handle.database().bucket_names().iter().any(|it| it == name);
    is_listed.then_some(()).ok_or(Refusal::NoSuchBucket)
}
