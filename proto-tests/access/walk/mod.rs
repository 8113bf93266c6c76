//! Every command, route and statement, against every role and in each kind of place.
//!
//! What each role may do is written out here from `docs/users.md`. A walk fails if the server has a
//! command or a route that it leaves out.

pub mod commands;
mod listings;
mod routes;
mod statements;

use super::*;

const LOGS: &str = "logs";
const ERRORS: &str = "logs:app:errors";
const AUDITS: &str = "logs:app:audits";
const SECRET: &str = "secret";
const PLACES: &[&str] = &[LOGS, ERRORS, AUDITS, SECRET];
const IN_LOGS: &[&str] = &[LOGS, ERRORS, AUDITS];
const DENIED: &str = "access denied";
const SUCCESS: &str = r#""status": "success""#;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Need {
    Login,
    Monitor,
    Admin,
    /// Some role in the place's bucket.
    Role,
    /// That, or `monitor`.
    Sight,
    Read,
    Store,
    Write,
    Index,
}

#[derive(Default)]
struct Person {
    name: &'static str,
    roles: &'static [&'static str],
    reads: &'static [&'static str],
    stores: &'static [&'static str],
    indexes: &'static [&'static str],
    monitors: bool,
}

#[rustfmt::skip]
fn people() -> Vec<Person> {
    let person = |name, roles| Person { name, roles, ..Person::default() };
    vec![
        person("nobody", &[]),
        Person { monitors: true, ..person("monitor", &["monitor", "ro_admin", "external_stats_reader"]) },
        Person { reads: IN_LOGS, ..person("reader", &["reader:logs", "data_reader:logs", "query_select:logs:*:*"]) },
        Person { reads: &[ERRORS, AUDITS], ..person("of-scope", &["reader:logs:app"]) },
        Person { reads: &[LOGS], ..person("of-default", &["reader:logs:_default:_default"]) },
        Person { reads: &[ERRORS], stores: &[ERRORS], ..person("of-one", &["writer:logs:app:errors"]) },
        Person { reads: PLACES, stores: IN_LOGS, ..person("writer", &["reader:*", "data_writer:logs", "query_delete:logs"]) },
        Person { stores: IN_LOGS, indexes: &[SECRET], ..person("sender", &["data_writer:logs", "query_manage_index:secret"]) },
        Person { reads: IN_LOGS, stores: IN_LOGS, indexes: IN_LOGS, ..person("full", &["bucket_full_access:logs"]) },
        Person { reads: PLACES, stores: PLACES, indexes: PLACES, monitors: true, ..person("root", &["admin"]) },
    ]
}

fn bucket_of(place: &str) -> &str {
    place.split(':').next().unwrap()
}

impl Person {
    fn places(&self) -> impl Iterator<Item = &'static str> {
        [self.reads, self.stores, self.indexes].concat().into_iter()
    }

    fn may(&self, need: Need, place: &str) -> bool {
        match need {
            Need::Login => true,
            Need::Monitor => self.monitors,
            Need::Admin => self.roles == ["admin"],
            Need::Role => self.places().any(|it| bucket_of(it) == bucket_of(place)),
            Need::Sight => self.monitors || self.may(Need::Role, place),
            Need::Read => self.reads.contains(&place),
            Need::Store => self.stores.contains(&place),
            Need::Write => self.may(Need::Read, place) && self.may(Need::Store, place),
            Need::Index => self.indexes.contains(&place),
        }
    }

    /// The last place where it may, and the nearest two where it may not. For requests that cost more.
    fn edges(&self, need: Need) -> Vec<&'static str> {
        let places = [AUDITS, LOGS, SECRET, ERRORS].into_iter();
        let (allowed, refused): (Vec<_>, Vec<_>) = places.partition(|it| self.may(need, it));
        let refused = refused.iter().take(1 + usize::from(!allowed.is_empty()));
        allowed.last().into_iter().chain(refused).copied().collect()
    }

    /// `answer` is the server's to `request`, which should be refused unless it `is_allowed`.
    #[track_caller]
    fn check(&self, is_allowed: bool, request: &str, answer: &str) {
        let (name, is_denied) = (self.name, answer.contains(DENIED));
        assert_eq!(!is_denied, is_allowed, "{name}: {request}: {answer}");
    }

    fn telnet(&self, server: &Tallyd) -> Telnet {
        log_in(server, self.name)
    }

    fn ask(&self, server: &Tallyd, line: &str, body: &str) -> Response {
        ask_as(server, (self.name, PASSWORD), line, body)
    }
}

/// As SQL++ writes it.
fn dotted(place: &str) -> String {
    place.replace(':', ".")
}

/// Each place has an item `k`, an index `n_PLACE` and a view `v_PLACE`.
fn furnished() -> Tallyd {
    let server = Tallyd::start_with(&["--cache", "--http-address", "127.0.0.1:0"], &APP);
    let mut admin = logged_in(&server);
    for command in [
        "bucket create logs",
        "bucket create secret",
        "scope create logs:app",
        "collection create logs:app:errors",
        "collection create logs:app:audits",
    ] {
        assert_eq!(admin.ask(command), "OK");
    }
    for place in PLACES {
        let (keyspace, name) = (dotted(place), place.replace(':', "_"));
        for statement in [
            format!("INSERT INTO {keyspace} VALUES ('k', {{'n': 1}})"),
            format!("CREATE INDEX n_{name} ON {keyspace} (n)"),
            format!("CREATE MATERIALIZED VIEW v_{name} AS SELECT COUNT(*) AS c FROM {keyspace}"),
        ] {
            let reply = query_as(&server, "app", &statement);
            assert!(reply.contains(SUCCESS), "{reply}");
        }
    }
    for Person { name, roles, .. } in people() {
        assert_eq!(add_user(&mut admin, name, roles), "OK");
    }
    server
}

#[test]
fn each_role_can_do_what_it_says_and_no_more() {
    let server = furnished();
    for person in people() {
        listings::walk(&server, &person);
        statements::walk(&server, &person);
        routes::walk(&server, &person);
        commands::walk_text(&server, &person);
        commands::walk_binary(&server, &person);
    }
}
