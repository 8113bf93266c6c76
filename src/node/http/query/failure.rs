//! Why a request failed: the statement's own error, or one of serving it.

use axum::http::StatusCode;

use crate::query::{Code, Error, Position};

const NOT_IN_TRANSACTION: u16 = 17002;
const NO_SUCH_TRANSACTION: u16 = 17004;

pub struct Failure {
    pub status: StatusCode,
    pub code: u16,
    pub message: String,
    pub reason: Option<u16>,
    pub position: Option<Position>,
}

impl Failure {
    pub fn new(status: StatusCode, code: u16, message: impl Into<String>) -> Failure {
        Failure {
            status,
            code,
            message: message.into(),
            reason: None,
            position: None,
        }
    }

    pub fn bad_request(message: impl Into<String>) -> Failure {
        Error::new(Code::BadRequest, message).into()
    }

    /// An SDK follows a refused `BEGIN` with a `ROLLBACK` that has an id. Only if it is told that
    /// there is no such transaction does it go on to report the first refusal.
    pub fn in_transaction(has_id: bool) -> Failure {
        Failure::new(
            StatusCode::BAD_REQUEST,
            if has_id {
                NO_SUCH_TRANSACTION
            } else {
                NOT_IN_TRANSACTION
            },
            "A transaction can read and write keys, but cannot run SQL++",
        )
    }

    pub fn is_in_transaction(&self) -> bool {
        self.code == NOT_IN_TRANSACTION
    }

    pub fn timeout(message: impl Into<String>) -> Failure {
        Error::new(Code::Timeout, message).into()
    }

    pub fn unavailable(message: impl Into<String>) -> Failure {
        let code = Code::Internal as u16;
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, code, message)
    }

    /// The same cause, as one that the client should wait out.
    pub fn for_now(self) -> Failure {
        Failure::unavailable(format!("{}; try again later", self.message))
    }

    pub fn stopping() -> Failure {
        Failure::unavailable("The server is stopping")
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let status = match error.code {
            _ if error.is_outage => StatusCode::SERVICE_UNAVAILABLE,
            Code::ReadOnly | Code::Forbidden => StatusCode::FORBIDDEN,
            Code::BadRequest
            | Code::Syntax
            | Code::Semantic
            | Code::NotGrouped
            | Code::PreparedName => StatusCode::BAD_REQUEST,
            Code::NoSuchPrepared => StatusCode::NOT_FOUND,
            Code::IndexExists | Code::NotCreated => StatusCode::CONFLICT,
            Code::Internal | Code::NoSuchKeyspace | Code::NoSuchScope | Code::NoSuchIndex => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            // What goes wrong while a statement runs is told only in the body, as Couchbase does.
            _ => StatusCode::OK,
        };
        Failure {
            reason: error.reason,
            position: error.position,
            ..Failure::new(status, error.code as u16, error.message)
        }
    }
}
