//! The deepest and longest statements run, and those past a limit are refused.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use tallyd::engine::Config;
use tallyd::query::{Code, Error, QueryRequest, Value};

use super::database::Database;

fn database() -> Database {
    let database = Database::new(Config::store());
    database.set("k", r#"{"a":1,"id":"k","tags":[1,2]}"#, 0);
    database.rows("CREATE INDEX i ON default (a, id)");
    database
}

#[track_caller]
fn refusal(database: &Database, request: &QueryRequest) -> Error {
    database.run(request).1.result.unwrap_err()
}

fn nest(open: &str, core: &str, close: &str, depth: usize) -> String {
    open.repeat(depth) + core + &close.repeat(depth)
}

/// `count` copies of `template`, with `#` for the number of each.
pub fn numbered(template: &str, separator: &str, count: usize) -> String {
    let copy = |number: usize| template.replace('#', &number.to_string());
    Vec::from_iter((0..count).map(copy)).join(separator)
}

fn joins(count: usize) -> String {
    numbered(" JOIN default j# ON KEYS 'k'", "", count)
}

#[test]
fn each_limit_allows_what_it_states_and_no_more() {
    type Shape = fn(usize) -> String;
    let shapes: [(Shape, usize, &str); 9] = [
        (
            |n| format!("SELECT {}", nest("(", "1", ")", n)),
            99,
            "nested over 100",
        ),
        (
            |n| format!("SELECT {}", nest("[", "1", "]", n)),
            99,
            "nested over 100",
        ),
        (
            |n| format!("SELECT {}1", "NOT ".repeat(n)),
            99,
            "nested over 100",
        ),
        (
            |n| nest("SELECT RAW (", "SELECT 1", ")", n),
            49,
            "nested over 100",
        ),
        (
            |n| format!("SELECT 1{}", "+1".repeat(n)),
            499,
            "over 500 operators",
        ),
        (
            |n| numbered("SELECT #", " UNION ALL ", n),
            2000,
            "over 2000 queries",
        ),
        (
            |n| format!("SELECT 1 FROM default{}", joins(n)),
            1998,
            "over 2000 queries",
        ),
        (
            |n| format!("SELECT {}", numbered("#", ",", n)),
            1000,
            "over 1000 terms",
        ),
        (
            |n| format!("WITH {} SELECT w0", numbered("w# AS (#)", ",", n)),
            2000,
            "over 2000 variables",
        ),
    ];
    let database = database();
    for (shape, most, message) in shapes {
        assert!(!database.rows(&shape(most)).is_empty());
        database.rows(&format!("EXPLAIN {}", shape(most)));
        for too_many in [most + 1, 20_000] {
            let error = refusal(&database, &QueryRequest::new(&shape(too_many)));
            assert!(error.message.contains(message), "{error}");
        }
    }
}

#[test]
fn the_limits_together_fit_the_stack() {
    let sum = nest("ADD(", "1", &(",0".repeat(63) + ")"), 90) + &"+0".repeat(400);
    let scans = numbered(" JOIN default j# ON j#.a = d.a", "", 1998);
    let statement = format!("SELECT RAW {sum} FROM default d{scans}");
    assert_eq!(database().rows(&statement), [Value::Int(1)]);
}

/// Anything quadratic or exponential here would take hours.
#[test]
fn the_longest_statements_finish() {
    let database = database();
    let filters = [
        format!("a IN [{}]", numbered("#", ",", 100_000)),
        numbered("a=#", " OR ", 20_000),
        numbered("f# IS MISSING", " AND ", 20_000),
        format!("id < '{}'", "x".repeat(1_000_000)),
        format!("a = 1 /*{}*/", "* ".repeat(500_000)),
        format!("EXISTS {}", nest("(SELECT 1 GROUP BY ", "1", " AS g)", 40)),
    ];
    for filter in filters {
        let statement = format!("SELECT RAW a FROM default WHERE {filter}");
        assert_eq!(database.rows(&statement), [Value::Int(1)]);
    }
    for (statement, message) in [
        ("/* ".repeat(340_000), "a comment that is not closed"),
        (format!("SELECT '{}'", "x".repeat(1 << 20)), "at most 1 MiB"),
    ] {
        let error = refusal(&database, &QueryRequest::new(&statement));
        assert!(error.message.contains(message), "{error}");
    }
}

#[test]
fn a_statement_stops_at_its_timeout_or_when_cancelled() {
    let endless = format!("SELECT COUNT(*) FROM {}", numbered("[1,2,3,4] t#", ",", 30));
    let (database, mut request) = (database(), QueryRequest::new(&endless));
    request.timeout = Duration::from_millis(20);
    assert_eq!(refusal(&database, &request).code, Code::Timeout);
    let request = QueryRequest::new(&endless);
    request.cancelled.store(true, Relaxed);
    assert!(refusal(&database, &request).message.contains("cancelled"));
}

#[test]
fn a_value_cannot_grow_without_bound() {
    let database = database();
    let growing = |step: &str, count: usize| {
        let define = |n: usize| format!(", v{} = {}", n + 1, step.replace('#', &n.to_string()));
        let lets: String = (0..count).map(define).collect();
        refusal(
            &database,
            &QueryRequest::new(&format!("SELECT 1 LET v0 = 1{lets}")),
        )
    };
    assert!(growing("[v#]", 257).message.contains("nested over 256"));
    let doubled = nest("FIRST [v, v] FOR v IN [", "1", "] END", 40);
    let error = refusal(&database, &QueryRequest::new(&format!("SELECT {doubled}")));
    assert_eq!(error.code, Code::MemoryLimit);
}

#[test]
fn values_that_wait_for_others_count_towards_the_memory_limit() {
    let database = Database::new(Config {
        memory_limit: 1 << 20,
        ..Config::store()
    });
    let large = "REPEAT('a', 20000000)";
    for statement in [
        format!("SELECT {}", nest(&format!("({large} = "), "1", ")", 5)),
        format!("SELECT {}", nest(&format!("({large} IN "), "1", ")", 5)),
        format!(
            "SELECT {}",
            nest(&format!("CASE {large} WHEN "), "1", " THEN 1 END", 5)
        ),
        format!(
            "SELECT {}",
            nest(&format!("ANY v IN [{large}] SATISFIES "), "1", " END", 5)
        ),
        format!(
            "SELECT 1 FROM {}",
            numbered(&format!("[{large}] t#"), ",", 5)
        ),
        format!("SELECT 1 FROM [1] t ORDER BY {}", numbered(large, ",", 5)),
    ] {
        let error = refusal(&database, &QueryRequest::new(&statement));
        assert_eq!(error.code, Code::MemoryLimit, "{statement}");
    }
}

/// On random text, each byte leads to a new state that stands for thousands of places in it.
const SLOW_PATTERN: &str = "a[ab]{1000}[ab]{1000}[ab]{1000}c";

#[test]
fn a_search_stops_at_the_timeout_whatever_its_pattern() {
    let (database, mut random) = (database(), fastrand::Rng::with_seed(1));
    let text: String = (0..1 << 20)
        .filter_map(|_| random.choice(['a', 'b']))
        .collect();
    // Each of these would take minutes at least.
    for search in [
        "REGEXP_CONTAINS($1, $2)",
        "REGEXP_LIKE($1, '.*' || $2)",
        "REGEXP_POSITION($1, $2)",
        "REGEXP_REPLACE($1, '.*c|.', '')",
        "CONTAINS_TOKEN_REGEXP($1, '.*' || $2)",
        "MASK($1, {'anchor': $2})",
        "OBJECT_PATHS({$1: 1}, {'pattern': $2})",
        "OBJECT_EXTRACT({$1: 1}, {'pattern': $2})",
        "$1 LIKE '%' || REPEAT('_', 500000) || 'c%'",
        "CONTAINS_TOKEN_LIKE(REPEAT('a ', 500000), $1)",
    ] {
        let mut request = QueryRequest::new(&format!("SELECT {search}"));
        request.positional = vec![text.as_str().into(), SLOW_PATTERN.into()];
        request.timeout = Duration::from_millis(50);
        assert_eq!(refusal(&database, &request).code, Code::Timeout, "{search}");
    }
}

#[test]
fn an_index_leaves_a_long_search_to_the_query() {
    let (database, mut random) = (database(), fastrand::Rng::with_seed(1));
    let condition = format!("REGEXP_CONTAINS(s, '^b|{SLOW_PATTERN}|z')");
    database.rows(&format!("CREATE INDEX slow ON default ({condition})"));
    let slow: String = (0..200_000)
        .filter_map(|_| random.choice(['a', 'b']))
        .collect();
    database.set("long", &format!(r#"{{"s":"a{slow}"}}"#), 0);
    database.set(
        "long",
        &format!(r#"{{"s":"a{}z"}}"#, "x".repeat(200_000)),
        0,
    );
    let found = format!("SELECT RAW META().id FROM default WHERE {condition} = TRUE");
    assert!(database.uses_index(&found));
    assert_eq!(database.rows(&found), [Value::from("long")]);
}

#[test]
fn mangled_statements_never_panic() {
    let statements = [
        "SELECT DISTINCT d . a , COUNT ( * ) AS n FROM default d LEFT NEST default e ON KEYS d . id \
         UNNEST d . tags t LET x = [ 1 , 'é' ] [ 0 : - 1 ] WHERE d . a IN ( 1 , NULL ) AND x NOT LIKE 'a%' \
         GROUP BY d . a HAVING n > 0 ORDER BY 1 DESC LIMIT 9223372036854775807 OFFSET 1",
        "UPDATE default d SET d . tags [ i ] = { 'a' : v % 0 } FOR i : v IN tags WHEN v > 1 END \
         UNSET b WHERE a BETWEEN 0 AND 2 LIMIT 1 RETURNING * , META ( ) . cas",
        "UPSERT INTO default ( KEY id , VALUE v ) WITH w AS ( [ 1 ] ) SELECT 'n' id , v FROM w v EXCEPT SELECT 1",
        "CREATE INDEX j IF NOT EXISTS ON default ( ALL ARRAY t FOR t WITHIN tags END DESC , a ) WHERE a IS NOT NULL",
    ];
    let statements = statements.map(|text| Vec::from_iter(text.split_whitespace()));
    let (database, mut random, all) = (database(), Rng::with_seed(7), statements.concat());
    let mut succeeded = 0;
    for mut words in statements.into_iter().cycle().take(3000) {
        let at = random.usize(..words.len());
        let end = words.len().min(at + random.usize(..3));
        words.splice(
            at..end,
            random.choice(&all).copied().filter(|_| random.bool()),
        );
        succeeded += usize::from(
            database
                .run(&QueryRequest::new(&words.join(" ")))
                .1
                .result
                .is_ok(),
        );
    }
    assert!(succeeded > 100, "too few got past the parser: {succeeded}");
}

#[test]
fn a_document_whose_index_entry_would_not_fit_the_cold_files_is_stored_and_found() {
    let database = Database::cold();
    let names: Vec<_> = (0..20).map(|n| format!("f{n}")).collect();
    database.rows(&format!(
        "CREATE INDEX wide ON default({})",
        names.join(", ")
    ));
    let field = |name| format!(r#""{name}":"{}""#, "x".repeat(3900));
    let fields: Vec<_> = names.iter().map(field).collect();
    database.set("k", &format!("{{{}}}", fields.join(",")), 0);
    let statement = "SELECT RAW META().id FROM default WHERE f0 > 'a'";
    assert!(database.uses_index(statement));
    assert_eq!(database.rows(statement)[0].to_string(), r#""k""#);
}
