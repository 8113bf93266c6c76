//! Routes, each with the right that it needs. The port serves no others.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, RawPathParams, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use axum::{Extension, Json, Router};
use serde_json::json;

use super::login::Login;
use super::site::Site;
use crate::model::Refusal;
use crate::model::access::{Actor, Right};

/// Answers a request that lacks its route's right, in the shape that the route's clients read.
pub type Refuse = fn(Refusal, &Login, &HeaderMap) -> Response;

pub struct Routes {
    router: Router<Arc<Site>>,
    refuse: Refuse,
    paths: Vec<String>,
}

impl Routes {
    pub fn new() -> Routes {
        Routes {
            router: Router::new(),
            refuse: |refusal, _, _| {
                let body = Json(json!({ "error": refusal.to_string() }));
                (StatusCode::FORBIDDEN, body).into_response()
            },
            paths: Vec::new(),
        }
    }

    /// For the routes that are added after it.
    pub fn refusing_with(self, refuse: Refuse) -> Routes {
        Routes { refuse, ..self }
    }

    /// A path can be added again, with other methods and another right.
    ///
    /// The right is needed in the `{bucket}`, `{scope}` and `{collection}` of the path. With none
    /// of those it is needed somewhere, and the handler checks its keyspace with [`Login::require_in`].
    pub fn route(mut self, path: &str, right: Right, handlers: MethodRouter<Arc<Site>>) -> Routes {
        let guarded = handlers.layer(from_fn_with_state((right, self.refuse), authorize));
        self.router = self.router.route(path, guarded);
        self.paths.push(path.to_owned());
        self
    }

    pub fn merge(mut self, other: Routes) -> Routes {
        self.router = self.router.merge(other.router);
        self.paths.extend(other.paths);
        self
    }

    /// The handlers so far can extract it as an [`Extension`].
    pub fn sharing(mut self, value: impl Clone + Send + Sync + 'static) -> Routes {
        self.router = self.router.layer(Extension(value));
        self
    }

    /// For the routes so far.
    pub fn limiting_bodies(mut self, bytes: usize) -> Routes {
        self.router = self.router.layer(DefaultBodyLimit::max(bytes));
        self
    }

    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    /// Its requests must have passed [`admit`](super::guard::admit).
    pub fn into_router(self) -> Router<Arc<Site>> {
        self.router
    }
}

async fn authorize(
    State((right, refuse)): State<(Right, Refuse)>,
    Extension((site, actor)): Extension<(Arc<Site>, Actor)>,
    parameters: RawPathParams,
    mut request: Request,
    next: Next,
) -> Response {
    let is_of_path = |(name, _): &(&str, _)| ["bucket", "scope", "collection"].contains(name);
    let path = Vec::from_iter(parameters.iter().filter(is_of_path).map(|it| it.1)).join(":");
    let login = Login {
        service: site.service.clone(),
        database: site.service.database.seen_by(actor),
        right,
    };
    match (login.database).require(right, Some(&*path).filter(|path| !path.is_empty())) {
        Ok(()) => {
            request.extensions_mut().insert(login);
            next.run(request).await
        }
        Err(refusal) => refuse(refusal, &login, request.headers()),
    }
}
