//! What multiplies memory is refused by the reserve, and ordinary work still fits in it.

use std::thread;
use std::time::Duration;

use tallyd::engine::{Config, Grant};
use tallyd::query::{Code, QueryRequest, Value};

use super::database::Database;
use super::limits::numbered;

const MIB: usize = 1 << 20;

/// Its reserve is 64 MiB.
fn database() -> Database {
    Database::new(Config {
        memory_limit: 64 * MIB,
        ..Config::store()
    })
}

/// Leaves statements this much, so that a test need not go through 48 MiB to meet the limit.
fn leave(database: &Database, bytes: usize) -> Grant {
    database.engine.reserve().take(48 * MIB - bytes).unwrap()
}

#[track_caller]
fn assert_refused(database: &Database, statement: &str) {
    let taken = database.engine.reserve().taken();
    let result = database.run(&QueryRequest::new(statement)).1.result;
    let error = result.expect_err(&statement[..statement.len().min(80)]);
    assert_eq!(error.code, Code::MemoryLimit, "{statement:.80}");
    assert!(error.message.contains("reserve of 64 MiB"), "{error}");
    assert_eq!(database.engine.reserve().taken(), taken);
}

fn dense(len: usize) -> String {
    format!(r#"{{"a":[{}]}}"#, numbered("[0]", ",", len / 4))
}

#[test]
fn each_way_to_multiply_memory_is_refused_by_the_reserve() {
    let database = database();
    database.set("dense", &dense(2 * MIB), 0);
    let _others = leave(&database, 4 * MIB);
    let rows = "FROM ARRAY_RANGE(0, 1000) a UNNEST ARRAY_RANGE(0, 1000) b";
    for statement in [
        format!("SELECT 1 IN [{}0]", "0,".repeat(500_000)),
        format!(
            "SELECT {}* FROM {}",
            "*,".repeat(999),
            numbered("[1] t#", ",", 200)
        ),
        "SELECT COUNT(*) FROM default d UNNEST d.a x".to_owned(),
        "SELECT * FROM default".to_owned(),
        "UPDATE default SET b = 1".to_owned(),
        "SELECT LENGTH(REPEAT('x', 200000000))".to_owned(),
        "SELECT LENGTH(LPAD('x', 200000000))".to_owned(),
        "SELECT LEN(ARRAY_RANGE(0, 5000000))".to_owned(),
        "SELECT LEN(SPLIT(REPEAT('x', 200000), ''))".to_owned(),
        "SELECT LEN(SUFFIXES(REPEAT('x', 10000)))".to_owned(),
        "SELECT LEN(DECODE_JSON('[' || REPEAT('[0],', 100000) || '0]'))".to_owned(),
        "SELECT LEN((ARRAY {TO_STRING(n): 1} FOR n IN ARRAY_RANGE(0, 1000) END)[*])".to_owned(),
        format!("SELECT COUNT(*) {rows} GROUP BY a, b"),
        format!("SELECT COUNT(DISTINCT [a, b]) {rows}"),
        format!("SELECT ARRAY_AGG([a]) {rows}"),
        format!("SELECT DISTINCT a, b {rows}"),
        format!("SELECT a {rows} ORDER BY b"),
        format!("SELECT RANK() OVER (ORDER BY b) {rows}"),
        format!("SELECT 1 EXCEPT SELECT a, b {rows}"),
        format!("SELECT 1 FROM [1] x JOIN (SELECT RAW [a] {rows}) y ON x = y"),
    ] {
        assert_refused(&database, &statement);
    }
}

#[test]
fn memory_is_given_back_row_by_row() {
    let database = database();
    let _others = leave(&database, 2 * MIB);
    let statement = "SELECT RAW SUM(LENGTH(s) + (SELECT RAW LEN(s || x) FROM ['x'] x)[0])
        FROM ARRAY_RANGE(0, 200) n LET s = REPEAT('x', 100000)";
    assert_eq!(database.rows(statement), [Value::Int(200 * 200_001)]);
}

#[test]
fn sixteen_ordinary_statements_run_beside_one_that_has_all_it_may() {
    let database = database();
    for n in 0..1000 {
        database.set(&format!("k{n}"), &format!(r#"{{"n":{n}}}"#), 0);
    }
    let _large = leave(&database, 0);
    let statement = "SELECT RAW COUNT(*) FROM default GROUP BY n % 2 ORDER BY n % 2";
    thread::scope(|scope| {
        for _ in 0..16 {
            scope
                .spawn(|| assert_eq!(database.rows(statement), [Value::Int(500), Value::Int(500)]));
        }
    });
}

#[test]
fn a_document_of_the_largest_size_is_read_and_changed() {
    let (database, len) = (database(), 20 * MIB - 100);
    database.set("k", &format!(r#"{{"s":"{}"}}"#, "x".repeat(len)), 0);
    let changed = database.rows("UPDATE default SET n = 1");
    assert!(changed.is_empty());
    let read = database.rows("SELECT RAW LENGTH(s) + n FROM default");
    assert_eq!(read, [Value::from(len + 1)]);
}

#[test]
fn a_large_document_is_queried_without_being_parsed_whole() {
    let database = database();
    let pad = "x".repeat(100);
    let items = numbered(
        &format!(r#"{{"n":#,"t":[1,2],"pad":"{pad}"}}"#),
        ",\n",
        33_000,
    );
    let document = format!(r#" {{"kind":"k", "data":{{"items":1,"items":[ {items} ],"e":[]}}}}"#);
    database.set("k", &document, 0);
    // There is room for two copies of the text, but not for its values.
    let _others = leave(&database, 10 * MIB);
    for (select, rest, expected) in [
        (
            "[kind, ARRAY_LENGTH(data.items), data.e]",
            "",
            r#"["k",33000,[]]"#,
        ),
        ("[data.items[2].n, d.data.items[-1].n]", "", "[2,32999]"),
        ("SUM(i.n)", "UNNEST d.data.items i", "544483500"),
        ("COUNT(*)", "UNNEST d.data.e i", "0"),
        (
            "FIRST [p, i.t] FOR p:i IN data.items WHEN i.n = 7 END",
            "",
            "[7,[1,2]]",
        ),
    ] {
        let rows = database.rows(&format!("SELECT RAW {select} FROM default d {rest}"));
        assert_eq!(rows[0].to_string(), expected, "{select}");
    }
    let text = document.trim().replace('\n', " ");
    let whole = |select| database.rows(&format!("SELECT {select} FROM default d"))[0].to_string();
    assert!(whole("d.*") == text);
    assert!(whole("*") == format!(r#"{{"d":{text}}}"#));
    assert_refused(&database, "SELECT ARRAY_SORT(data.items) FROM default");
}

#[test]
fn an_item_too_costly_to_index_gets_one_entry_and_is_still_found() {
    let database = database();
    database.rows("CREATE INDEX i ON default (a, DISTINCT tags)");
    let (long, tags) = ("x".repeat(4000), numbered("#", ",", 10_000));
    database.set("tagged", &format!(r#"{{"a":"{long}","tags":[{tags}]}}"#), 0);
    database.set("dense", &dense(200_000), 0);
    database.set("plain", r#"{"a":"y","tags":[1,2,3]}"#, 0);
    let entries = || database.rows("SELECT RAW entries FROM system:indexes");
    assert_eq!(entries(), [Value::Int(1 + 1 + 3)]);
    let found = format!("SELECT RAW META().id FROM default WHERE a = '{long}' AND 9999 IN tags");
    assert!(database.uses_index(&found));
    assert_eq!(database.rows(&found), [Value::from("tagged")]);
    database.rows("DELETE FROM default");
    assert_eq!(entries(), [Value::Int(0)]);
}

#[test]
fn a_long_string_changes_case_as_a_short_one_does() {
    let statement =
        "SELECT RAW [UPPER(s) = REPEAT('AÉ€ ', 20000), TITLE(s) = REPEAT('Aé€ ', 20000)]
        LET s = REPEAT('aé€ ', 20000)";
    assert_eq!(database().rows(statement)[0].to_string(), "[true,true]");
}

#[test]
fn parsing_and_planning_watch_the_clock() {
    let database = database();
    let terms = numbered("[1] t#", ",", 1900);
    // Each would end in another error, were it not stopped before.
    for (statement, timeout) in [
        (format!("SELECT [{} oops oops", "1,".repeat(1000)), 0),
        (
            format!(
                "SELECT nothing() FROM {terms} WHERE {}t0",
                "t0 AND ".repeat(20_000)
            ),
            500,
        ),
    ] {
        let mut request = QueryRequest::new(&statement);
        request.timeout = Duration::from_millis(timeout);
        let error = database.run(&request).1.result.unwrap_err();
        assert_eq!(error.code, Code::Timeout, "{error}");
    }
}
