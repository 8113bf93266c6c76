//! After any writes, a query gives the same rows through an index as by scanning.

use fastrand::Rng;
use tallyd::engine::{Config, Maintenance};

use super::database::Database;

const KEYS: u32 = 120;
const SCALARS: &[&str] = &[
    "null",
    "true",
    "false",
    "-1",
    "0",
    "1",
    "2",
    "2.5",
    "9007199254740993",
    r#""""#,
    r#""a""#,
    r#""ab""#,
    r#""Ab""#,
    r#""a\u0000""#,
    r#""b""#,
    "[]",
    "[1]",
    "[null]",
    r#"{"x":1}"#,
];

/// Each index, with what follows WHERE in queries that it must serve. `?` is a random value.
const CASES: &[(&str, &[&str])] = &[
    ("INDEX i ON default (a)", ONE_KEY),
    ("INDEX i ON default (a DESC)", ONE_KEY),
    ("INDEX i ON default (a, b DESC)", TWO_KEYS),
    ("INDEX i ON default (a DESC, b)", TWO_KEYS),
    (
        "INDEX i ON default (LOWER(a))",
        &["LOWER(a) = ?", "LOWER(a) >= ?"],
    ),
    (
        "INDEX i ON default (a) WHERE b > 0",
        &["a <= ? AND b > 0", "a > ? AND b = 1", "b >= 2"],
    ),
    (
        "INDEX i ON default (DISTINCT tags)",
        &["? IN tags", "ANY t IN tags SATISFIES t > ? END"],
    ),
    (
        "INDEX i ON default (a, ALL ARRAY t FOR t IN tags WHEN t != 1 END DESC)",
        &[
            "a = ?",
            "a IN [?, ?] AND ANY u IN tags SATISFIES u != 1 AND u < ? END",
        ],
    ),
    (
        "PRIMARY INDEX i ON default",
        &[
            "META().id LIKE 'k1%'",
            "META().id > 'k5'",
            "TRUE ORDER BY META().id DESC LIMIT 7",
        ],
    ),
];
const ONE_KEY: &[&str] = &[
    "a = ?",
    "a < ?",
    "a <= ?",
    "a > ?",
    "? <= a",
    "a BETWEEN ? AND ?",
    "a IN [?, ?, ?]",
    "a LIKE 'a%'",
    "a IS NULL",
    "a IS MISSING",
    "a = ? OR a > ?",
    "a IN [?, ?] AND a >= ?",
    "TRUE ORDER BY a LIMIT 9",
    "a < ? ORDER BY a DESC LIMIT 5 OFFSET 3",
    "a < ? OR a BETWEEN ? AND ? ORDER BY a DESC LIMIT 9",
];
const TWO_KEYS: &[&str] = &[
    "a = ? AND b = ?",
    "a IN [?, ?] AND b > ?",
    "a IS MISSING AND b <= ?",
    "a > ? AND b = ?",
    "a = ? AND b LIKE 'a%'",
    "a = ? ORDER BY b LIMIT 3",
    "TRUE ORDER BY a DESC, b LIMIT 9",
];

fn fill_in(template: &str, random: &mut Rng) -> String {
    let mut text = template.to_owned();
    while text.contains('?') {
        text = text.replacen('?', random.choice(SCALARS).unwrap(), 1);
    }
    text
}

fn write_at_random(database: &Database, random: &mut Rng) {
    let key = format!("k{}", random.u32(..KEYS));
    let too_long_to_index = format!(r#"{{"a":"a{}","b":?,"tags":[?]}}"#, "x".repeat(5000));
    let documents = [
        r#"{"a":?,"b":?,"tags":[?,?,?]}"#,
        r#"{"a":?,"b":?,"tags":?}"#,
        r#"{"a":?,"b":1}"#,
        r#"{"b":?}"#,
        "?",
        "not json",
        &too_long_to_index,
    ];
    let statements = [
        "UPDATE default SET a = b, b = ? WHERE a = ?",
        "UPDATE default UNSET a WHERE a > ? LIMIT 2",
        "DELETE FROM default WHERE a = ? AND b > ?",
    ];
    match random.u32(..400) {
        0 => drop(database.text("flush_all\r\n")),
        1 => drop(database.text("flush_all 2\r\n")),
        2..8 => database.clock.advance(1),
        8..10 => drop(Maintenance(&database.engine).sweep()),
        10..14 => drop(database.rows(&fill_in(random.choice(statements).unwrap(), random))),
        14..40 => drop(database.text(format!("delete {key}\r\n"))),
        40..50 => drop(database.text(format!("append {key} 0 0 1\r\n1\r\n"))),
        50..60 => drop(database.text(format!("incr {key} 1\r\n"))),
        60..70 => drop(database.text(format!("touch {key} 2\r\n"))),
        _ => {
            let document = fill_in(random.choice(documents).unwrap(), random);
            database.set(&key, &document, *random.choice(&[0, 0, 0, 2]).unwrap());
        }
    }
}

fn compare(database: &Database, clauses: &str) {
    // Rows that tie may come in any order, so an ordered query returns only what it sorts by.
    let result = match clauses.split_once("ORDER BY") {
        Some((_, order)) => format!(
            "[{}]",
            order.split("LIMIT").next().unwrap().replace("DESC", "")
        ),
        None => "META().id".to_owned(),
    };
    let indexed = format!("SELECT RAW {result} FROM default WHERE {clauses}");
    let every_key = "USE KEYS (SELECT RAW META().id FROM default)";
    let plain = format!("SELECT RAW {result} FROM default {every_key} WHERE {clauses}");
    assert!(
        database.uses_index(&indexed) && !database.uses_index(&plain),
        "{indexed}"
    );
    let [mut through_index, mut scanned] = [&indexed, &plain].map(|query| database.rows(query));
    if !clauses.contains("ORDER BY") {
        through_index.sort();
        scanned.sort();
    }
    assert_eq!(through_index, scanned, "{indexed}");
}

fn check(config: Config, first_seed: u64) -> Vec<Database> {
    let check_case = |(seed, (index, queries)): (u64, &(&str, &[&str]))| {
        println!("seed {seed}: CREATE {index}");
        let (database, mut random) = (Database::new(config.clone()), Rng::with_seed(seed));
        for round in 0..4 {
            (0..200).for_each(|_| write_at_random(&database, &mut random));
            if round == 0 {
                database.rows(&format!("CREATE {index}"));
            }
            for clauses in *queries {
                compare(&database, &fill_in(clauses, &mut random));
            }
            assert!(database.engine.usage().memory() <= config.memory_limit);
        }
        database.clock.advance(10);
        Maintenance(&database.engine).sweep();
        database.rows("DELETE FROM default");
        assert_eq!(database.engine.usage().index_bytes, 0);
        database
    };
    (first_seed..).zip(CASES).map(check_case).collect()
}

#[test]
fn in_a_store() {
    check(Config::store(), 0);
}

#[test]
fn in_a_cache_that_evicts() {
    let config = Config {
        memory_limit: 60 << 10,
        ..Config::cache()
    };
    for database in check(config, 100) {
        assert!(!database.text("stats\r\n").contains("STAT evictions 0\r"));
    }
}

#[test]
fn entries_count_towards_the_memory_limit_and_give_it_back() {
    let database = Database::new(Config {
        memory_limit: 256 << 10,
        ..Config::store()
    });
    let fill = || {
        let set = |n: &usize| {
            database.text(format!(
                "set k{n:05} 0 0 11\r\n{{\"a\":{}}}\r\n",
                10_000 + n
            ))
        };
        (0..).take_while(|n| set(n) == "STORED\r\n").count()
    };
    let without = fill();
    let create = "CREATE INDEX i ON default (a)";
    let refused = database
        .run(&tallyd::query::QueryRequest::new(create))
        .1
        .result;
    assert!(refused.unwrap_err().message.contains("out of memory"));
    assert_eq!(database.rows("SELECT * FROM system:indexes"), []);

    database.text("flush_all\r\n");
    database.rows(create);
    assert!(fill() < without * 3 / 4);
    database.rows("DROP INDEX i ON default");
    database.text("flush_all\r\n");
    assert_eq!(fill(), without);
}
