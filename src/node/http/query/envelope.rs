//! The JSON around a statement's rows. Its status comes last, so rows can be sent as they come.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;

use super::Failure;
use super::statements::{Ending, Running};
use crate::query::{Code, Value};

#[derive(Default)]
pub struct Style {
    pub client_context_id: Option<String>,
    pub without_metrics: bool,
    pub pretty: bool,
}

/// Some of the rows, as they appear in `results`.
pub struct Rows {
    text: Vec<u8>,
    count: usize,
}

pub struct Envelope {
    pub style: Style,
    received: Instant,
    result_count: usize,
    result_size: usize,
}

impl Default for Envelope {
    fn default() -> Envelope {
        Envelope {
            style: Style::default(),
            received: Instant::now(),
            result_count: 0,
            result_size: 0,
        }
    }
}

impl Envelope {
    pub fn row_encoder(&self) -> impl FnMut(Vec<Value>) -> Rows + use<> {
        let (pretty, mut is_first) = (self.style.pretty, true);
        move |rows| {
            let mut text = Vec::new();
            for row in &rows {
                text.extend((!std::mem::take(&mut is_first)).then_some(b','));
                text.push(b'\n');
                write_json(&mut text, row, pretty.then_some("    "));
            }
            let count = rows.len();
            Rows { text, count }
        }
    }

    pub fn refuse(self, failure: Failure) -> Response {
        let (status, mut text) = (failure.status, self.opening());
        text.extend(self.closing(Ending {
            failure: Some(failure),
            mutations: 0,
            duration: Duration::ZERO,
        }));
        respond(status, text.into())
    }

    pub async fn answer(mut self, mut running: Running<Rows>) -> Response {
        let mut text = self.opening();
        self.member(&mut text, "signature", json!({ "*": "*" }));
        self.name(&mut text, "results");
        text.push(b'[');
        // A result of one batch goes out whole, under the status that its ending calls for.
        for _ in 0..2 {
            let Some(rows) = running.next().await else {
                let ending = running.ending().await;
                let status = (ending.failure.as_ref()).map_or(StatusCode::OK, |it| it.status);
                text.extend(self.after_rows(ending));
                return respond(status, text.into());
            };
            text.extend(self.count(rows));
        }
        let rest = stream::unfold(Some((self, running)), async |state| {
            let (mut envelope, mut running) = state?;
            Some(match running.next().await {
                Some(rows) => (envelope.count(rows), Some((envelope, running))),
                None => (envelope.after_rows(running.ending().await), None),
            })
        });
        let chunks = stream::iter([text]).chain(rest).map(Ok::<_, Infallible>);
        respond(StatusCode::OK, Body::from_stream(chunks))
    }

    fn count(&mut self, rows: Rows) -> Vec<u8> {
        self.result_count += rows.count;
        self.result_size += rows.text.len();
        rows.text
    }

    fn opening(&self) -> Vec<u8> {
        let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid();
        let mut text = vec![b'{'];
        text.extend(self.label("requestID").bytes());
        write_json(&mut text, id.to_string(), None);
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
        write_json(text, value, None);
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

/// On one line, or on several that each begin with `indent`.
fn write_json(text: &mut Vec<u8>, value: impl Serialize, indent: Option<&str>) {
    match indent {
        None => serde_json::to_writer(text, &value),
        Some(indent) => serde_json::to_string_pretty(&value).map(|lines| {
            let lines = lines.split_inclusive('\n');
            lines.for_each(|line| text.extend(indent.bytes().chain(line.bytes())));
        }),
    }
    .expect("every value has a JSON form");
}

fn respond(status: StatusCode, body: Body) -> Response {
    (status, [(CONTENT_TYPE, "application/json")], body).into_response()
}
