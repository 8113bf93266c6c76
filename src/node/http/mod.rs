//! The HTTP port.

mod buckets;
mod console;
mod form;
mod guard;
mod metrics;
mod query;
mod serve;

use std::io;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};

use crate::protocol::Service;
pub use serve::HttpServer;

/// What every route can reach.
pub struct Site {
    pub service: Arc<Service>,
    /// The DNS names that may be used to reach it when there are no users.
    pub allowed_hosts: Vec<String>,
    statements: query::Statements,
}

impl Site {
    pub fn new(service: Arc<Service>, allowed_hosts: Vec<String>) -> io::Result<Site> {
        Ok(Site {
            service,
            allowed_hosts,
            statements: query::Statements::new()?,
        })
    }
}

fn router(site: Arc<Site>) -> Router {
    Router::new()
        .merge(buckets::routes())
        .merge(query::routes())
        .route("/metrics", get(metrics::serve))
        .merge(console::routes())
        .fallback((StatusCode::NOT_FOUND, "No such page.\n"))
        // Covers every route above it.
        .layer(middleware::from_fn_with_state(site.clone(), guard::admit))
        .route("/health", get(health))
        .layer(middleware::map_response(guard::protect))
        .with_state(site)
}

async fn health(State(site): State<Arc<Site>>) -> (StatusCode, String) {
    match site.service.engine.check_writable() {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(refusal) => (StatusCode::SERVICE_UNAVAILABLE, format!("{refusal}\n")),
    }
}
