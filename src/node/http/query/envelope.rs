//! The JSON around a statement's rows. Its status comes last, so rows can be sent as they come.

use std::io;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;

use super::failure::Failure;
use super::rows::Piece;
use super::statements::{Ending, Running};
use crate::engine::paid_for;
use crate::query::Code;

#[derive(Default)]
pub struct Style {
    pub client_context_id: Option<String>,
    pub without_metrics: bool,
    pub pretty: bool,
}

pub struct Envelope {
    pub style: Style,
    /// The name of a statement that is prepared and run. Go's SDK needs it before the rows.
    pub prepared: Option<String>,
    received: Instant,
    result_count: usize,
    result_size: usize,
    may_be_inside_a_row: bool,
}

impl Default for Envelope {
    fn default() -> Envelope {
        Envelope {
            style: Style::default(),
            prepared: None,
            received: Instant::now(),
            result_count: 0,
            result_size: 0,
            may_be_inside_a_row: false,
        }
    }
}

impl Envelope {
    pub fn refuse(self, failure: Failure) -> Response {
        let (status, mut text) = (failure.status, self.opening());
        text.extend(self.closing(Ending {
            failure: Some(failure),
            mutations: 0,
            duration: Duration::ZERO,
        }));
        respond(status, text.into())
    }

    pub async fn answer(mut self, mut running: Running<Piece>) -> Response {
        let mut text = self.opening();
        if let Some(name) = self.prepared.take() {
            self.member(&mut text, "prepared", name);
        }
        self.member(&mut text, "signature", running.columns().await);
        self.name(&mut text, "results");
        text.push(b'[');
        // A result of one piece goes out whole, under the status that its ending calls for.
        let mut grants = Vec::new();
        for _ in 0..2 {
            let Some(piece) = running.next().await else {
                let ending = running.ending().await;
                let status = (ending.failure.as_ref()).map_or(StatusCode::OK, |it| it.status);
                return match self.may_be_inside_a_row {
                    true => self.refuse(ending.failure.unwrap_or_else(Failure::stopping)),
                    false => {
                        text.extend(self.after_rows(ending));
                        respond(status, paid_for(text, grants).into())
                    }
                };
            };
            self.count(&piece);
            text.extend(piece.text);
            grants.push(piece.grant);
        }
        let rest = stream::unfold(Some((self, running)), async |state| {
            let (mut envelope, mut running) = state?;
            let Some(piece) = running.next().await else {
                return Some((envelope.end_stream(running.ending().await), None));
            };
            envelope.count(&piece);
            Some((
                Ok(paid_for(piece.text, vec![piece.grant])),
                Some((envelope, running)),
            ))
        });
        let chunks = stream::iter([Ok(paid_for(text, grants))]).chain(rest);
        respond(StatusCode::OK, Body::from_stream(chunks))
    }

    /// An error closes the connection, which is the only honest end for half a row.
    fn end_stream(&self, ending: Ending) -> io::Result<Bytes> {
        match self.may_be_inside_a_row {
            true => Err(io::Error::other("the rest of a row was not sent")),
            false => Ok(self.after_rows(ending).into()),
        }
    }

    fn count(&mut self, piece: &Piece) {
        self.result_count += piece.rows;
        self.result_size += piece.text.len();
        self.may_be_inside_a_row = piece.may_split_a_row;
    }

    fn opening(&self) -> Vec<u8> {
        let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        let mut text = vec![b'{'];
        text.extend(self.label("requestID").bytes());
        write_json(&mut text, id.to_string());
        if let Some(id) = &self.style.client_context_id {
            self.member(&mut text, "clientContextID", id);
        }
        text
    }

    fn after_rows(&self, ending: Ending) -> Vec<u8> {
        let bracket = match (self.result_count, self.style.pretty) {
            (0, _) => "]",
            (_, false) => "\n]",
            (_, true) => "\n  ]",
        };
        [bracket.as_bytes(), &self.closing(ending)].concat()
    }

    fn closing(&self, ending: Ending) -> Vec<u8> {
        let mut text = Vec::new();
        let mut metrics = json!({
            "elapsedTime": format!("{:?}", self.received.elapsed()),
            "executionTime": format!("{:?}", ending.duration),
            "resultCount": self.result_count,
            "resultSize": self.result_size,
        });
        if ending.mutations > 0 {
            metrics["mutationCount"] = ending.mutations.into();
        }
        let mut status = "success";
        if let Some(failure) = ending.failure {
            let mut error = json!({ "code": failure.code, "msg": failure.message });
            if let Some(reason) = failure.reason {
                error["reason"] = json!({ "code": reason });
            }
            if failure.is_in_transaction() {
                // Without it, an SDK drops the message.
                error["cause"] = json!({ "retry": false, "rollback": true, "raise": "failed" });
            }
            if let Some(position) = failure.position {
                error["line"] = position.line.into();
                error["column"] = position.column.into();
            }
            self.member(&mut text, "errors", [error]);
            metrics["errorCount"] = 1.into();
            status = match failure.code {
                code if code == Code::Timeout as u16 => "timeout",
                code if code == Code::WriteFailed as u16 => "errors",
                _ => "fatal",
            };
        }
        self.member(&mut text, "status", status);
        if !self.style.without_metrics {
            self.member(&mut text, "metrics", metrics);
        }
        text.extend(b"\n}\n");
        text
    }

    fn member(&self, text: &mut Vec<u8>, name: &str, value: impl Serialize) {
        self.name(text, name);
        write_json(text, value);
    }

    fn name(&self, text: &mut Vec<u8>, name: &str) {
        text.push(b',');
        text.extend(self.label(name).bytes());
    }

    fn label(&self, name: &str) -> String {
        let indent = if self.style.pretty { "  " } else { "" };
        format!("\n{indent}\"{name}\": ")
    }
}

fn write_json(text: &mut Vec<u8>, value: impl Serialize) {
    serde_json::to_writer(text, &value).expect("every value has a JSON form");
}

fn respond(status: StatusCode, body: Body) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], body).into_response()
}
