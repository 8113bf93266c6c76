//! Why a request got no data.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::engine::Exhausted;
use crate::model::Refusal;

pub struct Problem {
    pub status: StatusCode,
    pub message: String,
    parameter: Option<String>,
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Problem {
        match refusal {
            Refusal::NoSuchBucket => Problem::bad_parameter("bucket", "there is no such bucket"),
            Refusal::NoSuchCollection => {
                Problem::bad_parameter("bucket", "there is no such collection")
            }
            Refusal::Forbidden(_) => Problem::new(StatusCode::FORBIDDEN, refusal),
            refusal => Problem::unavailable(refusal),
        }
    }
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Display) -> Problem {
        Problem {
            status,
            message: message.to_string(),
            parameter: None,
        }
    }

    pub fn bad_parameter(name: &str, cause: impl Display) -> Problem {
        let message = format!("bad parameter \"{name}\": {cause}");
        Problem {
            parameter: Some(name.to_owned()),
            ..Problem::new(StatusCode::BAD_REQUEST, message)
        }
    }

    pub fn missing(name: &str) -> Problem {
        Problem::bad_parameter(name, "it is required")
    }

    pub fn unavailable(cause: impl Display) -> Problem {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    pub fn internal(cause: impl Display) -> Problem {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause)
    }

    pub fn out_of_reserve(cause: Exhausted) -> Problem {
        Problem::unavailable(format!("the server is busy: {cause}; try again"))
    }

    pub fn into_json(self) -> Response {
        let body = json!({"error": self.message, "parameter": self.parameter});
        (self.status, Json(body)).into_response()
    }
}
