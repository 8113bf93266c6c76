//! `/query/service`, as Couchbase's query service has it.

mod envelope;
mod failure;
mod fields;
mod known_fields;
mod statements;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::http::{Method, StatusCode};
use axum::response::Response;
use axum::routing::{any, get};
use axum::{Json, Router};
use futures_util::StreamExt;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::Site;
use crate::query::Code;
use envelope::Envelope;
pub use failure::Failure;
use fields::Fields;
pub use statements::Statements;

pub const PATH: &str = "/query/service";
/// Room for the largest default value as a parameter.
const MAX_BODY: usize = 32 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(60);

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route(PATH, any(serve))
        .route("/admin/ping", get(Json(json!({ "status": "OK" }))))
}

/// Couchbase's clients know a refused login only by this body.
pub fn login_refusal() -> Response {
    let message = "A login is needed: the user or the password is missing or wrong";
    Envelope::default().refuse(Failure::new(StatusCode::UNAUTHORIZED, 13014, message))
}

async fn serve(
    State(site): State<Arc<Site>>,
    method: Method,
    RawQuery(url_fields): RawQuery,
    body: Body,
) -> Response {
    let mut envelope = Envelope::default();
    let start = async {
        if method != Method::GET && method != Method::POST {
            let message = format!("Unsupported http method: {method}; use GET or POST");
            return Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, 1010, message));
        }
        let (body, room) = timeout(BODY_DEADLINE, receive(body, &site.statements))
            .await
            .map_err(|_| {
                let message = format!("The request did not arrive within {BODY_DEADLINE:?}");
                Failure::new(StatusCode::REQUEST_TIMEOUT, Code::Timeout as u16, message)
            })??;
        let parse = move || Fields::parse(&url_fields.unwrap_or_default(), &body);
        let parsed = tokio::task::spawn_blocking(parse).await;
        let fields = parsed.map_err(|_| Failure::stopping())??;
        envelope.style = fields.style()?;
        let mut request = fields.request()?;
        request.read_only |= method == Method::GET;
        let (engine, encode) = (&site.service.engine, envelope.row_encoder());
        site.statements.start(engine, request, room, encode).await
    };
    match start.await {
        Ok(running) => envelope.answer(running).await,
        Err(failure) => envelope.refuse(failure),
    }
}

/// The body, and its share of the room that all bodies have.
async fn receive(
    body: Body,
    statements: &Statements,
) -> Result<(Vec<u8>, OwnedSemaphorePermit), Failure> {
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    let mut room = statements.room_for(0)?;
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| Failure::bad_request(error.to_string()))?;
        if bytes.len() + chunk.len() > MAX_BODY {
            let message = format!("A request can be at most {} MiB long", MAX_BODY >> 20);
            let code = Code::BadRequest as u16;
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, code, message));
        }
        room.merge(statements.room_for(chunk.len())?);
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, room))
}
