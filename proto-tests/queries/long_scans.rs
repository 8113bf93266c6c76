//! A scan that sieves bytes, parses only fields and has helpers gives the rows of one that does none
//! of these.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use tallyd::engine::{Config, Engine, Handle, Scan};
use tallyd::model::Selection;
use tallyd::query::{Code, QueryRequest, Value};

use super::database::{Database, run};
use crate::support::page_out;

/// A statement reads 8,192 before it calls helpers.
const LONG: usize = 10_000;
/// Every document is parsed whole, and no condition is on a bucket.
const PLAINLY: &str = "(SELECT RAW b FROM default b)";

const TEXTS: &[&str] = &[
    "ERROR",
    "error",
    "an error here",
    "a/b/error",
    "tab\there",
    "say \"ERROR\"",
    r"back\slash",
    r"\u0045RROR",
    "érror 😀",
    "ÉRROR 😀",
    // These three change case into ASCII.
    "\u{212a}ernel ſaid İnfo",
    "kernel ſaid info",
    "true",
    "1000",
    "",
    "100%",
    "a text with an error that is too long to be held inline",
];

const CONDITIONS: &[&str] = &[
    "d.a = $",
    "$ = d.b",
    "d.a != $",
    "NOT (d.a = $)",
    "d.a < $",
    "$ <= d.a",
    "d.a = d.b",
    "d.a IN [$, $]",
    "d.a NOT IN [$, $]",
    "d.a IN [$, 1]",
    "$ IN d.b",
    "d.a.a = $",
    "d.b[0] = $",
    "d.a = $ OR d.b = $",
    "d.a = $ OR d.b > 1",
    "d.a = $ AND d.b != $",
    "(d.a = $) IS MISSING",
    "d.a LIKE $",
    "d.a LIKE '%' || $ || '%'",
    "d.a LIKE '%rror%'",
    "d.a NOT LIKE '%rror%'",
    "d.a LIKE '%_rror here'",
    r"d.a LIKE '100\\%'",
    "d.a LIKE '100!%' ESCAPE '!'",
    "CONTAINS(d.a, $)",
    "NOT CONTAINS(d.a.a, $)",
    "LOWER(d.a) = $",
    "d.a IS VALUED",
    "d.a IS NOT NULL",
    "d.a.b IS NOT MISSING",
    "ARRAY_LENGTH(d.b) = 2",
    "d.b[-1] > 1",
    "ANY x IN d.b SATISFIES x = $ END",
    "UPPER(d.a) = UPPER($)",
    "LOWER(UPPER(d.a)) LIKE '%said%'",
    "UPPER(d.a) LIKE '%SAID%'",
    "CONTAINS(LOWER(d.b), 'kernel ſaid info')",
    "LOWER(d.a) IN [LOWER($), $] OR d.b = $",
    "TO_STRING(d.a) = 'true'",
    "TO_STRING(d.a) = '1000'",
    "TO_STRING(d.b) LIKE '%Inf'",
    "CONTAINS(TO_STRING(d), $)",
    "IFMISSING(d.a.a, d.b) = $",
    "IFMISSING(d.a, 'absent') = 'absent'",
    "d.a = NULL OR d.b = $",
    "'absent' IN [d.a, 'absent']",
    "EVERY x IN d.b SATISFIES x = $ END",
    "ANY AND EVERY x IN TO_ARRAY(d.b) SATISFIES x = $ END",
    "ANY x IN ['absent'] SATISFIES x = 'absent' END",
    "ANY x IN d.b SATISFIES ANY y IN ['absent'] SATISFIES y = 'absent' END END",
    "ANY x IN d.b, y IN ['absent'] SATISFIES y = 'absent' END",
    "ANY name:x IN d SATISFIES name = 'ERROR' END",
    "ANY x WITHIN d SATISFIES x.a = $ END",
    "ANY x WITHIN [d] SATISFIES CONTAINS(LOWER(TO_STRING(x)), LOWER($)) END",
    "ANY x IN TO_ARRAY(d.a) SATISFIES TO_STRING(x) = $ OR x = TO_NUMBER($) END",
];

const SHAPES: &[&str] = &[
    "SELECT RAW [COUNT(*), SUM(d.n), MIN(d.a), MAX(d.a.a), COUNT(DISTINCT d.b)] FROM @ d WHERE ?",
    "SELECT RAW [d.a, COUNT(*), MEDIAN(d.n), COUNT(DISTINCT d.b)] FROM @ d GROUP BY d.a",
    "SELECT RAW [d.a.a, k, COUNT(d.b) FILTER (WHERE ?)] FROM @ d LET k = d.n % 3 GROUP BY d.a.a, k",
    "SELECT RAW [d.n, d.a] FROM @ d WHERE d.n >= 0 ORDER BY d.a DESC, d.n LIMIT 20 OFFSET 3",
    "SELECT RAW [d.n, d.a, d.b] FROM @ d WHERE ?",
    "SELECT DISTINCT RAW d.a FROM @ d ORDER BY d.a",
    "SELECT RAW [x, COUNT(*)] FROM @ d UNNEST d.b x GROUP BY x",
    "SELECT RAW [r.n, COUNT(*)] FROM @ d LEFT JOIN @ r ON d.a = r.b AND r.n BETWEEN 0 AND 9 GROUP BY r.n",
    "WITH w AS ($) SELECT RAW COUNT(*) FROM @ d WHERE d.a = w OR d.n IN (SELECT RAW 1)",
];

/// With any of its characters as an escape.
fn spelt(text: &str, random: &mut Rng) -> String {
    let escapes = random.u8(..6) == 0;
    let spell = |c: char| match c {
        _ if escapes && random.u8(..4) == 0 => {
            let units = c.encode_utf16(&mut [0; 2]).to_vec();
            units.iter().map(|unit| format!("\\u{unit:04x}")).collect()
        }
        '/' if random.bool() => r"\/".into(),
        '"' | '\\' => format!("\\{c}"),
        '\t' => r"\t".into(),
        _ => c.to_string(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(spell)))
}

fn value(depth: u8, random: &mut Rng) -> String {
    let scalars = [
        "1",
        "2",
        "-3",
        "2.5",
        "1e3",
        "1e999",
        "null",
        "true",
        "18446744073709551615",
        "[]",
        "{}",
    ];
    match random.u8(..if depth < 2 { 8 } else { 5 }) {
        0..4 => spelt(random.choice(TEXTS).unwrap(), random),
        4 => random.choice(scalars).unwrap().into(),
        5 | 6 => format!("[{}, {}]", value(depth + 1, random), value(2, random)),
        _ => format!("{{{}}}", members(depth + 1, random)),
    }
}

/// A name may be repeated.
fn members(depth: u8, random: &mut Rng) -> String {
    let members = (0..random.u8(1..4)).map(|_| {
        let name = spelt(
            random.choice(["a", "a", "b", "b", "ERROR"]).unwrap(),
            random,
        );
        let colon = random.choice([":", ":", ": ", " :\n"]).unwrap();
        format!("{name}{colon}{}", value(depth, random))
    });
    Vec::from_iter(members).join(",")
}

fn document(n: usize, random: &mut Rng) -> String {
    let whole = format!("{{\"n\":{n},{}}}", members(0, random));
    match random.u8(..60) {
        0 => whole[..whole.len() - 1].into(),
        1 => whole + ",",
        2 => whole.replacen(',', ",,", 1),
        3 => format!("[{whole}]"),
        4 => format!(" {whole}\n"),
        5 if n.is_multiple_of(7) => {
            format!("{{\"a\":{}{whole}{}}}", "[".repeat(199), "]".repeat(199))
        }
        _ => whole,
    }
}

/// Most are events, which the cold files keep in runs.
fn key(n: usize) -> String {
    match n % 5 {
        0 => format!("k{n}"),
        _ => format!("T::2025010100::{n}"),
    }
}

fn fill(database: &Database, count: usize, seed: u64) {
    let mut random = Rng::with_seed(seed);
    let sets = (0..count).map(|n| {
        let document = document(n, &mut random);
        format!(
            "set {} 0 0 {} noreply\r\n{document}\r\n",
            key(n),
            document.len()
        )
    });
    assert_eq!(database.text(String::from_iter(sets)), "");
}

fn with_cores(scan_cores: usize) -> Config {
    Config {
        scan_cores,
        ..Config::store()
    }
}

fn with_texts(statement: &str, random: &mut Rng) -> String {
    let mut text = || Value::from(*random.choice(TEXTS).unwrap()).to_string();
    let parts = statement.split('$').map(String::from);
    parts
        .reduce(|before, after| before + &text() + &after)
        .unwrap()
}

fn rows(database: &Database, statement: &str, from: &str) -> Vec<Value> {
    let mut rows = database.rows(&statement.replace('@', from));
    if !statement.contains("ORDER BY") {
        rows.sort();
    }
    rows
}

#[test]
fn no_condition_is_misjudged_from_the_bytes() {
    let (database, mut found) = (Database::new(with_cores(0)), 0);
    fill(&database, 300, 1);
    let mut random = Rng::with_seed(2);
    for condition in CONDITIONS {
        for _ in 0..if condition.contains('$') { 6 } else { 1 } {
            let statement = format!("SELECT RAW [d.n, d.a, d.b] FROM @ d WHERE {condition}");
            let statement = with_texts(&statement, &mut random);
            let expected = rows(&database, &statement, PLAINLY);
            assert_eq!(
                rows(&database, &statement, "default"),
                expected,
                "{statement}"
            );
            found += usize::from(!expected.is_empty());
        }
    }
    assert!(found > 100, "{found}");
}

#[test]
fn helpers_give_the_rows_of_a_single_thread_from_memory_and_from_cold_files() {
    let plain = Database::new(with_cores(0));
    let helped = [
        Database::new(with_cores(3)),
        Database::cold_with(with_cores(3)),
    ];
    helped
        .iter()
        .chain([&plain])
        .for_each(|database| fill(database, LONG, 3));
    let mut random = Rng::with_seed(4);
    for shape in SHAPES {
        let statement = shape.replace('?', random.choice(CONDITIONS).unwrap());
        let statement = with_texts(&statement, &mut random);
        let expected = rows(&plain, &statement, PLAINLY);
        for database in &helped {
            let started = database.engine.spare_cores().threads_started();
            assert!(
                rows(database, &statement, "default") == expected,
                "{statement}"
            );
            let helpers = database.engine.spare_cores().threads_started() - started;
            assert_eq!(helpers, 3, "{statement}");
        }
    }

    let database = &helped[0];
    let enough = LONG - 500;
    let first = database.rows(&format!("SELECT RAW META().id FROM default LIMIT {enough}"));
    assert_eq!(BTreeSet::from_iter(first).len(), enough);
    // Only a helper gets as far as the last run of events.
    let failing = format!(
        "SELECT COUNT(*) FROM default WHERE 'x' LIKE 'x' ESCAPE CASE WHEN META().id = '{}' THEN '' ELSE '!' END",
        key(LONG - 1)
    );
    let error = helped[1]
        .run(&QueryRequest::new(&failing))
        .1
        .result
        .unwrap_err();
    assert_eq!(
        (error.code, helped[1].engine.reserve().taken()),
        (Code::Evaluation, 0)
    );
}

#[test]
fn the_sieve_hides_no_error() {
    let database = Database::new(Config::store());
    database.set("k", r#"{"a":"x","b":"long"}"#, 0);
    let statement = "SELECT 1 FROM default WHERE a LIKE 'x' ESCAPE b AND a = 'absent'";
    let error = run(&database.engine, &QueryRequest::new(statement))
        .1
        .result;
    assert_eq!(error.unwrap_err().code, Code::Evaluation);
}

#[test]
fn forks_visit_each_item_once_though_it_leaves_memory_meanwhile() {
    const ITEMS: usize = 1500;
    let step = |scan: &mut Scan, engine: &Arc<Engine>, seen: &mut Vec<String>| {
        let mut note =
            |found: tallyd::engine::Scanned| seen.push(found.item.key.escape_ascii().to_string());
        Handle::new(engine.clone())
            .blocking(|handle| scan.step(handle, &mut note))
            .unwrap();
    };
    let (database, mut random) = (Database::cold(), Rng::with_seed(5));
    fill(&database, ITEMS, 6);
    let (first, mut seen) = (Scan::items(Selection::All), Vec::new());
    let mut scans = [first.fork(), first.fork(), first];
    for turn in 0.. {
        if turn == 400 {
            assert!((1..ITEMS).contains(&seen.len()), "{}", seen.len());
            page_out(&database.engine);
            fill(&database, ITEMS / 3, 7);
        }
        match random.choice(Vec::from_iter(scans.iter_mut().filter(|it| !it.is_done()))) {
            Some(scan) => step(scan, &database.engine, &mut seen),
            None => break,
        }
    }
    let mut expected = Vec::from_iter((0..ITEMS).map(key));
    expected.sort();
    seen.sort();
    assert!(seen == expected);
}
