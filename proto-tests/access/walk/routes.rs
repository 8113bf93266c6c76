//! The HTTP port's routes, the console and `tail` among them.

use super::Need::{Admin, Login, Monitor, Read, Role, Sight, Store};
use super::*;

/// The methods, the path as the server has it, and what follows that. `PLACE` varies.
#[rustfmt::skip]
const ROUTES: &[(Need, &str, &str, &str)] = &[
    (Read, "GET", "/", "?bucket=PLACE"),
    (Read, "GET", "/events", "?bucket=PLACE&type=E"),
    (Read, "GET", "/search", "?bucket=PLACE"),
    (Read, "GET", "/keys", "?bucket=PLACE&prefix=q"),
    (Read, "GET", "/key", "?bucket=PLACE&key=k"),
    (Read, "GET", "/api/counts", "?bucket=PLACE"),
    (Read, "GET", "/api/events", "?bucket=PLACE&type=E"),
    (Read, "GET", "/api/search", "?bucket=PLACE&text=x"),
    (Read, "GET", "/api/keys", "?bucket=PLACE"),
    (Read, "GET", "/api/key", "?bucket=PLACE&key=k"),
    (Read, "GET", "/api/value", "?bucket=PLACE&key=k"),
    // The condition is malformed, so that the reply ends. `changes.rs` follows one that goes on.
    (Read, "GET", "/api/tail", "?bucket=PLACE&where=("),
    (Read, "GET POST", "/query", "?bucket=PLACE&statement=SELECT+1+FROM+KEYSPACE+USE+KEYS+'k'"),
    (Read, "GET POST", "/query/service", "?statement=SELECT+1+FROM+KEYSPACE+USE+KEYS+'k'"),
    (Store, "POST", "/api/events", "?bucket=PLACE&type=E"),
    (Store, "POST", "/v1/logs", "?bucket=PLACE"),
    (Monitor, "GET", "/metrics", ""),
    (Monitor, "GET", "/status", "?bucket=logs"),
    (Monitor, "GET", "/api/status", ""),
    (Monitor, "GET", "/cluster", ""),
    (Monitor, "GET", "/api/cluster", ""),
    (Login, "GET", "/console.css", ""),
    (Login, "GET", "/console.js", ""),
    (Login, "GET", "/icon.svg", ""),
    (Login, "GET", "/admin/ping", ""),
    (Login, "GET", "/whoami", ""),
    (Login, "POST", "/controller/changePassword", ""),
    (Login, "GET", "/pools", ""),
    (Login, "GET", "/pools/default", ""),
    (Login, "GET", "/pools/nodes", ""),
    (Login, "GET", "/pools/default/nodeServices", ""),
    (Role, "GET", "/pools/default/b/{bucket}", ""),
    (Sight, "GET", "/api/buckets", ""),
    (Sight, "GET", "/pools/default/buckets", ""),
    (Sight, "GET", "/pools/default/buckets/", ""),
    (Sight, "GET", "/pools/default/buckets/{bucket}", ""),
    (Sight, "GET", "/pools/default/buckets/{bucket}/scopes", ""),
    (Admin, "PUT DELETE", "/api/buckets/{bucket}", ""),
    (Admin, "PUT DELETE", "/api/buckets/{bucket}/quota", ""),
    (Admin, "PUT DELETE", "/api/buckets/{bucket}/retention", ""),
    (Admin, "POST", "/pools/default/buckets", ""),
    (Admin, "POST", "/pools/default/buckets/", ""),
    (Admin, "POST DELETE", "/pools/default/buckets/{bucket}", ""),
    (Admin, "POST", "/pools/default/buckets/{bucket}/controller/doFlush", ""),
    (Admin, "POST", "/pools/default/buckets/{bucket}/scopes", ""),
    (Admin, "DELETE", "/pools/default/buckets/{bucket}/scopes/{scope}", ""),
    (Admin, "POST", "/pools/default/buckets/{bucket}/scopes/{scope}/collections", ""),
    (Admin, "PATCH DELETE", "/pools/default/buckets/{bucket}/scopes/{scope}/collections/{collection}", ""),
    (Admin, "GET", "/settings/rbac/roles", ""),
    (Admin, "GET", "/settings/rbac/users", ""),
    (Admin, "GET", "/settings/rbac/users/{domain}", ""),
    (Admin, "GET PUT DELETE", "/settings/rbac/users/{domain}/{name}", ""),
    (Admin, "GET", "/settings/rbac/groups", ""),
    (Admin, "GET PUT DELETE", "/settings/rbac/groups/{name}", ""),
];

fn fill(path: &str, bucket: &str) -> String {
    let parts = [
        ("{bucket}", bucket),
        ("{scope}", "app"),
        ("{collection}", "errors"),
        ("{domain}", "local"),
        ("{name}", "absent"),
    ];
    (parts.iter()).fold(path.to_owned(), |path, (from, to)| path.replace(from, to))
}

pub(super) fn walk(server: &Tallyd, person: &Person) {
    let is_admin = person.may(Admin, LOGS);
    for &(need, methods, path, rest) in ROUTES {
        let places = match need {
            // An admin is not refused, so it must not name what the rest of the walk needs.
            Admin if is_admin => vec!["absent"],
            Read | Store => person.edges(need),
            Role | Sight if path.contains("{bucket}") => vec![LOGS, SECRET],
            _ => vec![LOGS],
        };
        for (place, method) in places
            .iter()
            .flat_map(|it| methods.split(' ').map(move |m| (it, m)))
        {
            let rest = (rest.replace("PLACE", place)).replace("KEYSPACE", &dotted(place));
            let line = format!("{method} {}{rest}", fill(path, place));
            let response = person.ask(server, &line, "");
            person.check(person.may(need, place), &line, &response.body);
            // The query page shows its statement's error, as it does any other.
            let is_forbidden = response.status == 403 || path == "/query";
            assert!(is_forbidden || !response.body.contains(DENIED), "{line}");
        }
    }
    if is_admin {
        check_that_none_is_left_out(server, person);
    }
}

fn check_that_none_is_left_out(server: &Tallyd, admin: &Person) {
    for path in tallyd::node::http_paths() {
        let walked = ROUTES.iter().filter(|route| route.2 == path);
        let walked = String::from_iter(walked.map(|route| route.1));
        let methods = ["GET", "POST", "PUT", "PATCH", "DELETE"];
        for method in methods.iter().filter(|it| !walked.contains(*it)) {
            let line = format!("{method} {}", fill(&path, "absent"));
            assert_eq!(admin.ask(server, &line, "").status, 405, "{line}");
        }
    }
}
