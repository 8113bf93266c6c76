//! Errors in Couchbase's shapes. Its SDKs choose an exception by the status and by words in the body.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::model::Refusal;

#[derive(Debug)]
pub enum Problem {
    /// 400, with `{"errors":{FIELD:TEXT}}`. The field `_` stands for the whole request.
    Invalid(&'static str, String),
    /// 404, with the text alone.
    NotFound(String),
    /// With `{"_":TEXT}`.
    Other(StatusCode, String),
}

impl Problem {
    pub fn invalid(field: &'static str, text: impl ToString) -> Problem {
        Problem::Invalid(field, text.to_string())
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Problem {
        use Refusal::*;
        match refusal {
            NoSuchBucket => Problem::NotFound("Requested resource not found.".into()),
            BucketExists => Problem::invalid("name", "Bucket with given name already exists"),
            BadBucketName | ViewExists => Problem::invalid("name", refusal),
            Forbidden(_) => Problem::Other(StatusCode::FORBIDDEN, refusal.to_string()),
            FlushDisabled | FlushingOff => Problem::Other(
                StatusCode::BAD_REQUEST,
                "Flush is disabled for the bucket".into(),
            ),
            DiskFull | DiskFailed | ColdFiles(_) | OutOfMemory | ReserveExhausted
            | Unavailable(_) | OutcomeUnknown | Interrupted | TooOld => {
                Problem::Other(StatusCode::SERVICE_UNAVAILABLE, refusal.to_string())
            }
            _ => Problem::invalid("_", refusal),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        match self {
            Problem::Invalid(field, text) => {
                let errors = json!({ "errors": { field: text } });
                (StatusCode::BAD_REQUEST, Json(errors)).into_response()
            }
            Problem::NotFound(text) => (StatusCode::NOT_FOUND, text).into_response(),
            Problem::Other(status, text) => (status, Json(json!({ "_": text }))).into_response(),
        }
    }
}
