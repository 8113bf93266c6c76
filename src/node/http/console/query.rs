//! Running the query page's statement. Only a POST may write, so a link never changes anything.

use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::{RawQuery, State};
use axum::http::{Method, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use tokio::task::spawn_blocking;

use super::pages::{self, Answer, Asked};
use super::problem::Problem;
use super::visit::{Audience, Visit};
use crate::engine::{Grant, paid_for};
use crate::node::http::login::Login;
use crate::node::http::query::{Failure, Statements, receive};
use crate::node::http::site::Site;
use crate::query::value::total_weight;
use crate::query::{Budget, QueryRequest, Value};

const PARAMETERS: &[&str] = &["statement", "view"];
/// A page shows no more rows than this, nor a greater weight of them.
const MAX_ROWS: usize = 1000;
const MAX_WEIGHT: usize = 4 << 20;

const MAX_FORM: usize = 2 << 20;
/// A statement or a row is copied on its way to the page, and grows when it is escaped for HTML.
const PAGE_GROWTH: usize = 7;

/// Some of the rows that the page shows.
struct Shown {
    rows: Vec<Value>,
    has_more: bool,
    grant: Grant,
}

pub fn route() -> MethodRouter<Arc<Site>> {
    get(serve).post(serve)
}

async fn serve(
    State(site): State<Arc<Site>>,
    Extension(statements): Extension<Arc<Statements>>,
    mut login: Login,
    method: Method,
    RawQuery(query): RawQuery,
    body: Body,
) -> Response {
    let page = async {
        let problem = |failure: Failure| Problem::new(failure.status, failure.message);
        let mut budget = Budget::new(site.service.engine.reserve());
        let form = receive(body, MAX_FORM, &mut budget)
            .await
            .map_err(problem)?;
        let grant = budget.hand_over(PAGE_GROWTH * form.len());
        let mut grants = vec![grant.map_err(|refusal| problem(Failure::from(refusal).for_now()))?];
        let form = String::from_utf8(form)
            .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error))?;
        let fields = format!("{}&{form}", query.unwrap_or_default());
        login.review();
        let visitor = login.clone();
        // Entering a bucket can wait for a cluster.
        let visit =
            spawn_blocking(move || Visit::new(visitor, Audience::Person, &fields, PARAMETERS));
        let visit = visit.await.map_err(Problem::internal)??;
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
            names: statements.names.of_user(login.name().as_bytes()),
            read_only: !asked.may_write,
            context: Some(visit.bucket.clone()),
            ..QueryRequest::new(&asked.statement)
        };
        let answer = match asked.statement.trim() {
            "" => None,
            _ => Some(
                run((&statements, &login), request, budget, &mut grants)
                    .await
                    .unwrap_or_else(|failure| Answer {
                        failure: Some(failure),
                        ..Answer::default()
                    }),
            ),
        };
        let page = spawn_blocking(move || pages::query(&visit, &asked, answer.as_ref()));
        let page = page.await.map_err(Problem::internal)?;
        Ok::<_, Problem>(Html(paid_for(page.into_string().into(), grants)))
    };
    match page.await {
        Ok(page) => page.into_response(),
        Err(problem) => pages::problem(problem, &login.database),
    }
}

/// Adds to `grants` what pays for the rows and their part of the page.
async fn run(
    (statements, login): (&Arc<Statements>, &Login),
    request: QueryRequest,
    budget: Budget,
    grants: &mut Vec<Grant>,
) -> Result<Answer, Failure> {
    let may_stop_early = request.read_only;
    let (mut count, mut weight) = (0, 0);
    let keep_shown = move |mut rows: Vec<Value>, budget: &Budget, send: &mut dyn FnMut(Shown)| {
        rows.retain(|row| {
            (count, weight) = (count + 1, row.weight().saturating_add(weight));
            count <= MAX_ROWS && weight <= MAX_WEIGHT
        });
        rows.shrink_to_fit();
        let has_more = count > MAX_ROWS || weight > MAX_WEIGHT;
        let grant = budget.hand_over(PAGE_GROWTH * total_weight(&rows));
        grant.map(|grant| {
            send(Shown {
                rows,
                has_more,
                grant,
            })
        })
    };
    let mut running = statements
        .start(&login.database, request, budget, keep_shown)
        .await?;
    let mut answer = Answer {
        columns: running.columns().await,
        ..Answer::default()
    };
    while let Some(shown) = running.next().await {
        grants.extend((!shown.rows.is_empty()).then_some(shown.grant));
        answer.rows.extend(shown.rows);
        answer.has_more = shown.has_more;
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
