//! `/v1/logs`: OpenTelemetry's logs, over OTLP/HTTP.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{RawQuery, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use jiff::tz::TimeZone;
use serde_json::json;

use super::order::{Format, Order, media_type, type_source};
use super::otlp::{Encoding, bytes_field, number_field};
use super::report::Report;
use super::turns::{Intake, take};
use crate::events::input::Classifier;
use crate::model::DEFAULT_BUCKET;
use crate::node::http::events::parameters;
use crate::node::http::events::problem::Problem;
use crate::node::http::login::Login;

pub const PATH: &str = "/v1/logs";
/// A sender logs the message, so it names only this many rejected records.
const MAX_NAMED: usize = 10;

pub async fn serve(
    Extension(intake): Extension<Arc<Intake>>,
    login: Login,
    RawQuery(query): RawQuery,
    request: Request,
) -> Response {
    let encoding = encoding(request.headers());
    let outcome = take(&intake, login, request, order(query, encoding)).await;
    let encoding = encoding.unwrap_or(Encoding::Json);
    let response = match outcome {
        Ok(Report {
            setback: Some(problem),
            ..
        })
        | Err(problem) => refuse(&problem, encoding),
        Ok(report) => labelled(success(&report, encoding), encoding).into_response(),
    };
    intake.count(response.status());
    response
}

/// For a request that does not get as far as [`serve`].
pub fn refusal(status: StatusCode, message: &str, headers: &HeaderMap) -> Response {
    refuse(
        &Problem::new(status, message),
        encoding(headers).unwrap_or(Encoding::Json),
    )
}

fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    let named = media_type(headers);
    [Encoding::Protobuf, Encoding::Json]
        .into_iter()
        .find(|it| it.media_type() == named)
}

fn order(query: Option<String>, encoding: Option<Encoding>) -> Result<Order, Problem> {
    let [bucket, event_type, type_field] =
        parameters::read(query, ["bucket", "type", "type_field"])?;
    let message = "the Content-Type must be application/x-protobuf or application/json";
    let encoding =
        encoding.ok_or_else(|| Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message))?;
    Ok(Order {
        bucket: bucket.unwrap_or(DEFAULT_BUCKET.into()),
        classifier: Classifier {
            type_source: type_source(event_type, type_field, "severity")?,
            time_field: Some("time".into()),
            zone: TimeZone::UTC,
        },
        format: Format::Otlp(encoding),
    })
}

/// An `ExportLogsServiceResponse`.
fn success(report: &Report, encoding: Encoding) -> Vec<u8> {
    let named = report.errors.iter().take(MAX_NAMED);
    let message =
        Vec::from_iter(named.map(|it| format!("record {}: {}", it.record, it.error))).join("; ");
    match (encoding, report.rejected) {
        (Encoding::Protobuf, 0) => Vec::new(),
        (Encoding::Json, 0) => b"{}".into(),
        (Encoding::Protobuf, rejected) => bytes_field(
            1,
            &[
                number_field(1, rejected),
                bytes_field(2, message.as_bytes()),
            ]
            .concat(),
        ),
        (Encoding::Json, rejected) => {
            let partial =
                json!({"rejectedLogRecords": rejected.to_string(), "errorMessage": message});
            json!({ "partialSuccess": partial }).to_string().into()
        }
    }
}

/// The body is a `google.rpc.Status`, whose code OTLP does not use.
fn refuse(problem: &Problem, encoding: Encoding) -> Response {
    let status = match encoding {
        Encoding::Protobuf => bytes_field(2, problem.message.as_bytes()),
        Encoding::Json => json!({ "message": problem.message }).to_string().into(),
    };
    problem.respond_with(labelled(status, encoding))
}

fn labelled(body: Vec<u8>, encoding: Encoding) -> impl IntoResponse {
    ([(CONTENT_TYPE, encoding.media_type())], body)
}
