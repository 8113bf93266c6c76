//! `/query/service`, as Couchbase's query service has it.

mod body;
mod envelope;
mod failure;
mod fields;
mod known_fields;
mod rows;
mod statements;

use std::sync::Arc;

use axum::Extension;
use axum::Json;
use axum::body::Body;
use axum::extract::RawQuery;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use axum::routing::{any, get};
use serde_json::json;

use super::guarded::Routes;
use super::login::Login;
use crate::model::access::Right;
use crate::query::{Budget, Error};
pub use body::receive;
use envelope::Envelope;
pub use failure::Failure;
use fields::Fields;
pub use statements::Statements;

pub const PATH: &str = "/query/service";
/// Room for the largest default value as a parameter.
const MAX_BODY: usize = 32 << 20;

pub fn routes() -> Routes {
    Routes::new()
        .route(
            "/admin/ping",
            Right::Login,
            get(Json(json!({ "status": "OK" }))),
        )
        .refusing_with(|refusal, _, _| Envelope::default().refuse(Error::from(refusal).into()))
        .route(PATH, Right::Enter, any(serve))
}

/// Couchbase's clients know a refused login only by this body.
pub fn login_refusal() -> Response {
    let message = "A login is needed: the user or the password is missing or wrong";
    Envelope::default().refuse(Failure::new(StatusCode::UNAUTHORIZED, 13014, message))
}

async fn serve(
    Extension(statements): Extension<Arc<Statements>>,
    mut login: Login,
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
        let mut budget = Budget::new(login.database.engine.reserve());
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
        let mut request =
            fields.request(statements.names.of_user(login.name().as_bytes()), &budget)?;
        envelope.prepared = request.prepared_name(&budget)?;
        request.read_only |= method == Method::GET;
        let encode = rows::encoder(envelope.style.pretty);
        login.review();
        statements
            .start(&login.database, request, budget, encode)
            .await
    };
    match start.await {
        Ok(running) => envelope.answer(running).await,
        Err(failure) => envelope.refuse(failure),
    }
}
