//! Running the query page's statement. Only a POST may write, so a link never changes anything.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::StringRejection;
use axum::extract::{RawQuery, State};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use tokio::task::spawn_blocking;

use super::pages;
use super::problem::Problem;
use super::visit::Visit;
use crate::node::http::Site;
use crate::node::http::query::Failure;
use crate::query::{QueryRequest, Value};

const PARAMETERS: &[&str] = &["statement", "view"];
/// A page shows no more rows than this, nor a greater weight of them.
const MAX_ROWS: usize = 1000;
const MAX_WEIGHT: usize = 4 << 20;

pub struct Asked {
    pub statement: String,
    pub as_json: bool,
    pub may_write: bool,
}

#[derive(Default)]
pub struct Answer {
    pub rows: Vec<Value>,
    pub has_more: bool,
    pub mutations: u64,
    pub duration: Duration,
    pub failure: Option<Failure>,
}

pub fn route() -> MethodRouter<Arc<Site>> {
    get(serve).post(serve)
}

async fn serve(
    State(site): State<Arc<Site>>,
    method: Method,
    RawQuery(query): RawQuery,
    form: Result<String, StringRejection>,
) -> Response {
    let page = async {
        let form = form.map_err(|refused| Problem::new(refused.status(), refused.body_text()))?;
        let fields = format!("{}&{form}", query.unwrap_or_default());
        let visit = Visit::new(site.service.clone(), &fields, PARAMETERS)?;
        let statement: String = visit.parse("statement")?.unwrap_or_default();
        let asked = Asked {
            // Browsers send a text area's line breaks as CRLF.
            statement: statement.replace("\r\n", "\n"),
            as_json: match visit.bytes("view") {
                None | Some(b"table") => false,
                Some(b"json") => true,
                Some(_) => return Err(Problem::bad_parameter("view", "expected table or json")),
            },
            may_write: method == Method::POST,
        };
        let request = QueryRequest {
            read_only: !asked.may_write,
            context_bucket: Some(visit.bucket.clone()),
            ..QueryRequest::new(&asked.statement)
        };
        let answer = match asked.statement.trim() {
            "" => None,
            _ => Some(run(&site, request).await.unwrap_or_else(|failure| Answer {
                failure: Some(failure),
                ..Answer::default()
            })),
        };
        let page = spawn_blocking(move || pages::query(&visit, &asked, answer.as_ref()));
        (page.await).map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))
    };
    match page.await {
        Ok(page) => page.into_response(),
        Err(problem) => (problem.status, pages::problem(&problem)).into_response(),
    }
}

async fn run(site: &Site, request: QueryRequest) -> Result<Answer, Failure> {
    let (engine, may_stop_early) = (&site.service.engine, request.read_only);
    let room = site.statements.room_for(request.statement.len())?;
    let mut running = site
        .statements
        .start(engine, request, room, |rows| rows)
        .await?;
    let (mut answer, mut weight) = (Answer::default(), 0);
    while let Some(rows) = running.next().await {
        for row in rows {
            weight += row.weight();
            answer.has_more |= answer.rows.len() == MAX_ROWS || weight > MAX_WEIGHT;
            if !answer.has_more {
                answer.rows.push(row);
            }
        }
        if answer.has_more && may_stop_early {
            break;
        }
    }
    let ending = running.ending().await;
    Ok(Answer {
        mutations: ending.mutations,
        duration: ending.duration,
        failure: ending
            .failure
            .filter(|_| !(answer.has_more && may_stop_early)),
        ..answer
    })
}
