//! Events over HTTP: taking them in, and following them.

mod intake;
mod parameters;
mod problem;
mod tail;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use super::site::Site;
pub use intake::{Intake, logs};
pub use tail::Followers;

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/api/events", post(intake::plain::serve))
        .route(logs::PATH, post(logs::serve))
        .route("/api/tail", get(tail::serve))
}
