//! Conditions on an event's type and hour read only those events, and find what a whole scan finds.

use fastrand::Rng;
use serde_json::json;
use tallyd::engine::{Config, Handle};
use tallyd::model::{Key, Store};
use tallyd::query::{QueryRequest, Value};

use super::database::Database;

/// As keys spell them. Each row adds types that lie deeper among the hours of `a`.
const SPELLINGS: [&[&str]; 5] = [
    &[
        "a", "a:", "a::b", "ab", "a%20b", "a b", "a%2520b", "%61", "é", "a%00", "a\0", "", "b",
    ],
    &["a::2", "a::202"],
    &["a::2025", "a:::2024"],
    &["a::20250101x", "a::202412"],
    &["a::2025010100", "a::2025010101::x"],
];
const NAMES: [&str; 14] = [
    "", "a", "a:", "a::", "a::2025", "a b", "a%20b", "%61", "é", "a\0", "ab", "b", "a!", "a::202",
];
const HOURS: [&str; 9] = [
    "0000010100",
    "1999123123",
    "2024123122",
    "2024123123",
    "2025010100",
    "2025010101",
    "2025010200",
    "2026060612",
    "9999123123",
];
const TIMES: [&str; 14] = [
    "2025-01-01T00:00:00Z",
    "2025-01-01T01:00:00Z",
    "2024-12-31T23:00:00Z",
    "9999-12-31T23:00:00Z",
    "0000-01-01T00:00:00Z",
    "2025-01-01T00:00:00.000Z",
    "2025-01-01T00:30:00Z",
    "2025-01-01T01:00:00+01:00",
    "2025-01-01 01:00:00",
    "2025-01-01",
    "2025",
    "2025010100",
    "2025-13-45T99",
    "",
];
/// `$1` and `$2` stand for two bounds.
const TESTS: [&str; 14] = [
    "? = $1",
    "? IN [$1, $2, NULL]",
    "? < $1",
    "? <= $1",
    "? > $1",
    "? >= $1",
    "? BETWEEN $1 AND $2",
    "? LIKE $1",
    "? LIKE $1 || '%'",
    "(? = $1 OR ? > $2)",
    "(? = $1 OR ? IS MISSING)",
    "(? = $1 OR ? IS NULL)",
    "? > 5 AND ? < [] AND ? >= $1",
    "TRUE",
];

fn store(handle: &mut Handle, key: &[u8]) {
    let store = Store {
        value: b"1",
        ..Store::default()
    };
    (handle.blocking(|handle| handle.store(Key::new(key).unwrap(), store))).unwrap();
}

fn agrees_with_a_whole_scan(database: Database) {
    let (mut random, mut handle, mut found) = (Rng::with_seed(1), database.handle(), 0);
    store(&mut handle, b"a\xff::2025010100::1");
    for spellings in SPELLINGS {
        for (spelling, hour) in spellings.iter().flat_map(|it| HOURS.map(|hour| (it, hour))) {
            // Each number is in a run of its own, so that there is something to leap over.
            let ends = ["counter", "0", "64", "640", "07"].into_iter();
            for end in ends.filter(|_| random.u8(..3) > 0) {
                store(&mut handle, format!("{spelling}::{hour}::{end}").as_bytes());
            }
        }
        for _ in 0..25 {
            let mut test = |member: &str, bounds: &[&str]| {
                let test = match random.u8(..4) {
                    0 => "TRUE",
                    _ => random.choice(TESTS).unwrap(),
                };
                let mut bound = || Value::from(*random.choice(bounds).unwrap()).to_string();
                let test = test.replace("$1", &bound()).replace("$2", &bound());
                test.replace('?', &format!("META().event.{member}"))
            };
            let condition = format!("{} AND {}", test("type", &NAMES), test("hour", &TIMES));
            let ids = |condition: &str| {
                database.rows(&format!(
                    "SELECT RAW META().id FROM default WHERE {condition} ORDER BY 1"
                ))
            };
            let expected = ids(&format!("({condition}) = TRUE"));
            assert_eq!(ids(&condition), expected, "{condition}");
            found += expected.len();
        }
    }
    assert!(found > 3000, "{found}");
}

#[test]
fn in_memory() {
    agrees_with_a_whole_scan(Database::new(Config::store()));
}

#[test]
fn on_disk() {
    agrees_with_a_whole_scan(Database::cold());
}

#[test]
fn explain_shows_the_ranges() {
    let database = Database::new(Config::store());
    let scan = |condition: &str| {
        let mut request =
            QueryRequest::new(&format!("EXPLAIN SELECT 1 FROM default WHERE {condition}"));
        request.positional = vec!["Link Down".into()];
        let plan = serde_json::to_value(&database.run(&request).0[0]).unwrap();
        let scan = &plan["plan"]["~children"][0];
        assert_eq!(scan["#operator"], "EventRangeScan");
        json!([scan["types"], scan["hours"]])
    };
    assert_eq!(
        scan(
            "META().event.type IN [$1, 'A'] AND META().event.hour >= DATE_ADD_STR(NOW_UTC(), -1, 'day')"
        ),
        json!([["A", "Link Down"], [{"first": "2024-12-31T00:00:00Z", "last": "9999-12-31T23:00:00Z"}]])
    );
    assert_eq!(
        scan("META().event.hour LIKE '2024-02%'"),
        json!([[{"from": "", "before": null}], [{"first": "2024-02-01T00:00:00Z", "last": "2024-02-29T23:00:00Z"}]])
    );
    assert_eq!(
        scan("META().event.type LIKE 'Net%' AND META().event.hour = 2015062216"),
        json!([[{"from": "Net", "before": "Neu"}], []])
    );
    assert_eq!(
        scan("META().event.type IN (SELECT RAW d FROM default d)"),
        json!([null, null])
    );
}
