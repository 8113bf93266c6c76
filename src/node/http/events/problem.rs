//! Why a request failed as a whole, with the status that tells a sender whether to try again.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::model::Refusal;
use crate::node::http::query::Failure;
use crate::query;

const RETRY_AFTER_SECONDS: &str = "1";

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub status: StatusCode,
    pub message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Problem {
        let message = message.to_string();
        Problem { status, message }
    }

    pub fn bad_request(message: impl ToString) -> Problem {
        Problem::new(StatusCode::BAD_REQUEST, message)
    }

    /// One that will pass.
    pub fn unavailable(message: impl ToString) -> Problem {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn stopping() -> Problem {
        Problem::unavailable("the server is stopping")
    }

    pub fn respond_with(&self, body: impl IntoResponse) -> Response {
        let will_pass = self.status == StatusCode::SERVICE_UNAVAILABLE;
        let advice = will_pass.then_some([(RETRY_AFTER, RETRY_AFTER_SECONDS)]);
        (self.status, advice, body).into_response()
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Problem {
        match refusal {
            Refusal::NoSuchBucket | Refusal::NoSuchCollection => {
                Problem::new(StatusCode::NOT_FOUND, refusal)
            }
            Refusal::Forbidden(_) => Problem::new(StatusCode::FORBIDDEN, refusal),
            _ => Problem::unavailable(refusal),
        }
    }
}

/// A budget refuses only for lack of memory.
impl From<query::Error> for Problem {
    fn from(_: query::Error) -> Problem {
        Refusal::ReserveExhausted.into()
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Problem {
        Problem::new(failure.status, failure.message)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.respond_with(Json(json!({ "error": self.message })))
    }
}
