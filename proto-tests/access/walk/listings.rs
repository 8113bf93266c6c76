//! A listing shows only what its reader has a role in.

use super::Need::{Index, Read, Sight};
use super::commands::{connect_as, exchange};
use super::*;

pub(super) fn walk(server: &Tallyd, person: &Person) {
    let sees = |place| person.monitors || person.places().any(|it| it == place);
    let (sees_bucket, sees_collection) = (person.may(Sight, SECRET), sees(AUDITS));
    let check = |request: &str, answer: &str, word, is_shown| {
        let (name, is_shown) = (person.name, is_shown && !answer.contains(DENIED));
        assert_eq!(
            answer.contains(word),
            is_shown,
            "{name}: {request}: {answer}"
        );
    };

    let mut telnet = person.telnet(server);
    for request in [
        "bucket",
        "scope",
        "collection",
        "stats buckets",
        "stats collections",
    ] {
        let answer = exchange(&mut telnet, request);
        check(request, &answer, SECRET, sees_bucket);
        check(
            request,
            &answer,
            "audits",
            sees_collection && request.contains("collection"),
        );
    }
    check(
        "stats",
        &exchange(&mut telnet, "stats"),
        "cmd_set",
        person.monitors,
    );

    let mut stream = connect_as(server, person.name, LOGS, true);
    let manifest = String::from_utf8(call(&mut stream, Packet::request("0xba", "")).value).unwrap();
    check("the manifest", &manifest, "audits", sees_collection);
    let found = call(&mut stream, Packet::request("0xbb", "").value("app.audits")).status == 0;
    assert_eq!(
        found,
        person.places().any(|it| it == AUDITS),
        "{}",
        person.name
    );

    let get = |path: &str| person.ask(server, &format!("GET {path}"), "").body;
    for path in [
        "/api/buckets",
        "/pools/default",
        "/pools/default/buckets",
        "/query",
    ] {
        check(path, &get(path), SECRET, sees_bucket);
    }
    for path in ["/pools/default/buckets/logs/scopes", "/query"] {
        check(path, &get(path), "audits", sees_collection);
    }
    // With no bucket named, the console shows one that can be read.
    person.check(!person.reads.is_empty(), "/keys", &get("/keys"));

    let reads = |place| person.may(Read, place);
    let has_indexes = |place| reads(place) || person.may(Index, place);
    for (keyspace, shows_bucket, shows_collection) in [
        ("buckets", sees_bucket, false),
        ("all_scopes", sees_bucket, false),
        ("keyspaces", sees_bucket, sees_collection),
        ("indexes", has_indexes(SECRET), has_indexes(AUDITS)),
        ("views", reads(SECRET), reads(AUDITS)),
    ] {
        let rows = query_as(
            server,
            person.name,
            &format!("SELECT * FROM system:{keyspace}"),
        );
        person.check(person.places().next().is_some(), keyspace, &rows);
        check(keyspace, &rows, SECRET, shows_bucket);
        check(keyspace, &rows, "audits", shows_collection);
    }
}
