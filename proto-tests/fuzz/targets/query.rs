//! Any statement ends soon after its timeout, gives only JSON, and finds and changes as many
//! documents with indexes as without them.

#![no_main]

use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use tallyd::engine::{Config, Engine};
use tallyd::query::{self, Budget, Code, QueryRequest, Value};
use tallyd_fuzz::{DOCUMENT, clock, is_json, store};

const TIMEOUT: Duration = Duration::from_millis(100);
const DOCUMENTS: [&str; 9] = [
    r#"{"n": 1, "s": "ab", "a": [1, 2, 2], "o": {"k": "k1"}}"#,
    r#"{"n": 2.5, "s": "a%", "a": [], "t": "2015-06-22T16:04:00Z"}"#,
    r#"{"n": -9223372036854775808, "s": "é\u0000", "a": [null, "x", [1]]}"#,
    r#"{"n": null, "s": 1, "a": {"b": 1}}"#,
    r#"{"n": "1", "s": ""}"#,
    r#"{"s": true}"#,
    DOCUMENT,
    "41",
    "not JSON",
];
const INDEXES: [&str; 4] = [
    "CREATE INDEX by_n ON default(n, s)",
    "CREATE INDEX by_s ON default(s DESC)",
    "CREATE INDEX by_a ON default(DISTINCT ARRAY v FOR v IN a END)",
    "CREATE INDEX partial ON default(LOWER(s)) WHERE n > 0",
];
/// Each is answered from one of the indexes, so it shows an entry that a write left behind.
const PROBES: [&str; 3] = [
    "SELECT n FROM default WHERE n IS NOT MISSING",
    "SELECT s FROM default WHERE s >= ''",
    "SELECT a FROM default WHERE ANY v IN a SATISFIES v = 2 END",
];
/// With these a result may rightly depend on the indexes, the order of a scan, or chance.
const UNREPEATABLE: [&str; 8] = [
    "index", "system", "limit", "offset", "random", "uuid", "clock", "_agg",
];

/// One engine without indexes and one with them.
fn engines() -> [Arc<Engine>; 2] {
    let engines = [(); 2].map(|()| Engine::new(Config::store(), clock()));
    for (number, document) in DOCUMENTS.iter().enumerate() {
        (engines.iter()).for_each(|engine| store(engine, &format!("k{number}"), document));
    }
    for index in INDEXES {
        run(&engines[1], &QueryRequest::new(index)).unwrap();
    }
    engines
}

/// How many rows it gave, and how many documents it changed.
fn run(engine: &Arc<Engine>, request: &QueryRequest) -> query::Result<(usize, u64)> {
    let mut rows = 0;
    let outcome = query::run(
        &query::Source::new(engine),
        request,
        &Budget::new(engine.reserve()),
        &mut |batch| {
            for row in &batch {
                let mut json = Vec::new();
                row.write_json(&mut json);
                assert!(is_json(&json), "{}", json.escape_ascii());
            }
            rows += batch.len();
            Ok(())
        },
    );
    outcome.result.map(|()| (rows, outcome.mutations))
}

fn check(statement: &str) {
    static UNCHANGED: LazyLock<[Arc<Engine>; 2]> = LazyLock::new(engines);
    let mut request = QueryRequest {
        named: [("s".to_owned(), Value::from_stored(b"\"ab\""))].into(),
        positional: vec![Value::Int(1)],
        read_only: true,
        timeout: TIMEOUT,
        ..QueryRequest::new(statement)
    };
    let plain = run(&UNCHANGED[0], &request);
    let outcomes = match plain.as_ref().map_err(|error| error.code) {
        Ok(_) => [plain, run(&UNCHANGED[1], &request)],
        Err(Code::ReadOnly) => {
            request.read_only = false;
            let engines = engines();
            let outcomes = engines.each_ref().map(|engine| run(engine, &request));
            for probe in PROBES {
                let scan = probe.replace("WHERE", "WHERE TO_BOOLEAN(") + ")";
                let count = |statement| run(&engines[1], &QueryRequest::new(statement));
                assert_eq!(count(probe), count(&scan), "{probe}");
            }
            outcomes
        }
        Err(_) => return,
    };
    let lowercase = statement.to_lowercase();
    if let [Ok(plain), Ok(indexed)] = outcomes
        && !UNREPEATABLE.iter().any(|word| lowercase.contains(word))
    {
        assert_eq!(plain, indexed);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let statement = String::from_utf8_lossy(input);
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(query::STACK_SIZE);
        builder.spawn_scoped(scope, || check(&statement)).unwrap();
    });
});
