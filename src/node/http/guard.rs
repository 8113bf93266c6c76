//! Refuses requests from other sites' pages, and those without a login if there are users.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::events::logs;
use super::login::{Peer, identify};
use super::query;
use super::site::Site;
use crate::model::access::Right;

const PROTECTIONS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn admit(
    State(site): State<Arc<Site>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let has_users = !site.service.users.directory().is_open;
    let refusal = if is_from_another_site(headers) {
        (
            StatusCode::FORBIDDEN,
            "Requests from other sites are refused.\n",
        )
            .into_response()
    } else if !has_users && may_be_rebound(headers, &site.allowed_hosts) {
        let advice = "This host name is not allowed. Use an IP address or localhost, name it \
                      with --allow-host, or set a password.\n";
        (StatusCode::FORBIDDEN, advice).into_response()
    } else if let Some(actor) = identify(&site.service, headers, &peer).await {
        if actor.has(Right::Login) {
            request.extensions_mut().insert((site, actor));
            return next.run(request).await;
        }
        let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="tallyd", charset="UTF-8""#)];
        match request.uri().path() {
            query::PATH => (challenge, query::login_refusal()).into_response(),
            logs::PATH => {
                let refusal = logs::refusal(StatusCode::UNAUTHORIZED, "a login is needed", headers);
                (challenge, refusal).into_response()
            }
            _ => (StatusCode::UNAUTHORIZED, challenge, "A login is needed.\n").into_response(),
        }
    } else {
        let advice = "Too many logins have failed; try again later.\n";
        (StatusCode::SERVICE_UNAVAILABLE, advice).into_response()
    };
    // A refused client must not go on holding one of the limited connections.
    ([(CONNECTION, "close")], refusal).into_response()
}

pub async fn protect(mut response: Response) -> Response {
    for (name, value) in PROTECTIONS {
        (response.headers_mut().entry(name)).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn is_from_another_site(headers: &HeaderMap) -> bool {
    let is_ours = |origin: &HeaderValue| {
        let origin = origin.to_str().ok().and_then(|text| text.split_once("://"));
        origin
            .zip(headers.get(HOST))
            .is_some_and(|((_, authority), host)| {
                authority.as_bytes().eq_ignore_ascii_case(host.as_bytes())
            })
    };
    // Images and scripts are fetched with no `Origin`. Following a link is fine.
    let says = |name, value| headers.get(name).is_some_and(|sent| sent == value);
    let is_embedded = (says("sec-fetch-site", "cross-site") || says("sec-fetch-site", "same-site"))
        && !says("sec-fetch-dest", "document");
    is_embedded || !headers.get_all(ORIGIN).iter().all(is_ours)
}

/// Whoever controls a DNS name can point it here, and their page then counts as our own.
fn may_be_rebound(headers: &HeaderMap, allowed: &[String]) -> bool {
    let is_safe = |host: &HeaderValue| {
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let name = authority.host().trim_end_matches('.');
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || name.eq_ignore_ascii_case("localhost")
                || allowed
                    .iter()
                    .any(|allowed| allowed.eq_ignore_ascii_case(name))
        })
    };
    !headers.get_all(HOST).iter().all(is_safe)
}
