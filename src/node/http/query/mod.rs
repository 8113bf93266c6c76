//! `/query/service`, as Couchbase's query service has it.

mod body;
mod envelope;
mod failure;
mod fields;
mod known_fields;
mod rows;
mod statements;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::http::{Method, StatusCode};
use axum::response::Response;
use axum::routing::{any, get};
use axum::{Extension, Json, Router};

use serde_json::json;

use super::login::Login;
use crate::cluster::Database;
use crate::query::Budget;
pub use body::receive;
use envelope::Envelope;
pub use failure::Failure;
use fields::Fields;
pub use statements::Statements;

pub const PATH: &str = "/query/service";
/// Room for the largest default value as a parameter.
const MAX_BODY: usize = 32 << 20;

pub fn routes<S>(database: Database, statements: Arc<Statements>) -> Router<S> {
    Router::new()
        .route(PATH, any(serve))
        .route("/admin/ping", get(Json(json!({ "status": "OK" }))))
        .with_state((database, statements))
}

/// Couchbase's clients know a refused login only by this body.
pub fn login_refusal() -> Response {
    let message = "A login is needed: the user or the password is missing or wrong";
    Envelope::default().refuse(Failure::new(StatusCode::UNAUTHORIZED, 13014, message))
}

async fn serve(
    State((database, statements)): State<(Database, Arc<Statements>)>,
    Extension(login): Extension<Login>,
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
        let mut budget = Budget::new(database.engine.reserve());
        let body = receive(body, MAX_BODY, &mut budget).await;
        let body = body.inspect_err(|failure| statements.count_if_refused(failure))?;
        let parsed = tokio::task::spawn_blocking(move || {
            let fields = Fields::parse(&url_fields.unwrap_or_default(), &body, &budget);
            budget.release(body.capacity());
            drop(body);
            budget.return_surplus();
            fields.map(|fields| (fields, budget))
        });
        let (fields, budget) = parsed.await.map_err(|_| Failure::stopping())??;
        envelope.style = fields.style()?;
        let mut request = fields.request(statements.names.of_user(&login.0), &budget)?;
        envelope.prepared = request.prepared_name(&budget)?;
        request.read_only |= method == Method::GET;
        let encode = rows::encoder(envelope.style.pretty);
        statements.start(&database, request, budget, encode).await
    };
    match start.await {
        Ok(running) => envelope.answer(running).await,
        Err(failure) => envelope.refuse(failure),
    }
}
