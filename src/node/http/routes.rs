//! Which handler answers which path.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Extension, Router, middleware};

use super::events::{Followers, Intake};
use super::guarded::Routes;
use super::query::Statements;
use super::site::Site;
use super::{buckets, console, events, guard, management, metrics, query};
use crate::model::access::Right;

fn routes() -> Routes {
    Routes::new()
        .merge(buckets::routes())
        .merge(events::routes())
        .merge(management::routes())
        .merge(query::routes())
        .route("/metrics", Right::Monitor, get(metrics::serve))
        .merge(console::routes())
}

/// Of every route that needs a login, for the test that walks them.
pub fn http_paths() -> Vec<String> {
    routes().paths().to_vec()
}

pub fn router(site: Arc<Site>, statements: Arc<Statements>, followers: Arc<Followers>) -> Router {
    routes()
        .into_router()
        .layer(Extension(statements))
        .layer(Extension(followers))
        .layer(Extension(Arc::new(Intake::default())))
        .fallback((StatusCode::NOT_FOUND, "No such page.\n"))
        // A layer covers only the routes above it, so /health needs no login.
        .layer(middleware::from_fn_with_state(site.clone(), guard::admit))
        .route("/health", get(health))
        .layer(middleware::map_response(guard::protect))
        .with_state(site)
}

async fn health(State(site): State<Arc<Site>>) -> (StatusCode, String) {
    match site.service.database.check_health() {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(refusal) => (StatusCode::SERVICE_UNAVAILABLE, format!("{refusal}\n")),
    }
}
