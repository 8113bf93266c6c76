//! `/api/events`: records that are stored as they are.

use std::sync::Arc;

use axum::Extension;
use axum::Json;
use axum::extract::{RawQuery, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use jiff::tz::TimeZone;
use serde::Serialize;

use super::order::{Format, Order, media_type, type_source};
use super::report::Report;
use super::turns::{Intake, take};
use crate::events::input::{Classifier, parse_zone};
use crate::model::DEFAULT_BUCKET;
use crate::node::http::events::parameters;
use crate::node::http::events::problem::Problem;
use crate::node::http::login::Login;

#[derive(Serialize)]
struct Reply<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

pub async fn serve(
    Extension(intake): Extension<Arc<Intake>>,
    login: Login,
    RawQuery(query): RawQuery,
    request: Request,
) -> Response {
    let order = order(query, request.headers());
    let response = match take(&intake, login, request, order).await {
        Ok(report) => reply(report),
        Err(problem) => problem.into_response(),
    };
    intake.count(response.status());
    response
}

fn order(query: Option<String>, headers: &HeaderMap) -> Result<Order, Problem> {
    let names = ["bucket", "type", "type_field", "time_field", "timezone"];
    let [bucket, event_type, type_field, time_field, zone] = parameters::read(query, names)?;
    let zone = zone.map_or(Ok(TimeZone::UTC), |name| parse_zone(&name));
    Ok(Order {
        bucket: bucket.unwrap_or(DEFAULT_BUCKET.into()),
        classifier: Classifier {
            type_source: type_source(event_type, type_field, "type")?,
            time_field,
            zone: zone.map_err(|cause| Problem::bad_request(format!("timezone: {cause}")))?,
        },
        // Senders give JSON many names, and curl calls it a form.
        format: match media_type(headers).ends_with("msgpack") {
            true => Format::MessagePack,
            false => Format::Json,
        },
    })
}

/// Some bad records do not fail a request, or its sender would send the good ones again.
fn reply(mut report: Report) -> Response {
    let none_stored = || {
        Problem::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "every record was rejected",
        )
    };
    let problem =
        (report.setback.take()).or((report.stored == 0 && report.rejected > 0).then(none_stored));
    let body = Json(Reply {
        report: &report,
        error: problem.as_ref().map(|problem| &*problem.message),
    });
    match &problem {
        Some(problem) => problem.respond_with(body),
        None => body.into_response(),
    }
}
