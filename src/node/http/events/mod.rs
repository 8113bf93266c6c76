//! Events over HTTP: taking them in, and following them.

mod intake;
mod parameters;
mod problem;
mod tail;

use axum::http::StatusCode;
use axum::routing::{get, post};

use super::guarded::Routes;
use crate::model::access::Right;
pub use intake::{Intake, logs};
pub use tail::Followers;

pub fn routes() -> Routes {
    Routes::new()
        .route("/api/events", Right::Store, post(intake::plain::serve))
        .route("/api/tail", Right::Read, get(tail::serve))
        .refusing_with(|refusal, _, headers| {
            logs::refusal(StatusCode::FORBIDDEN, &refusal.to_string(), headers)
        })
        .route(logs::PATH, Right::Store, post(logs::serve))
}
