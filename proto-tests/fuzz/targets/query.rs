//! Any statement ends soon after its timeout, gives only JSON, and finds and changes as many
//! documents with indexes as without them.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tallyd::engine::{Config, Engine};
use tallyd::query::{self, Budget, Code, QueryRequest, Source, Value};

use super::shared::{DOCUMENT, clock, is_json, lines_in, store};

const TIMEOUT: Duration = Duration::from_millis(100);
pub const DOCUMENTS: [&str; 9] = [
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
pub const INDEXES: [&str; 4] = [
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
pub const UNREPEATABLE: [&str; 8] = [
    "index", "system", "limit", "offset", "random", "uuid", "clock", "_agg",
];

/// One engine without indexes and one with them.
pub fn engines() -> [Arc<Engine>; 2] {
    let engines = [(); 2].map(|()| Engine::new(Config::store(), clock()));
    for (number, document) in DOCUMENTS.iter().enumerate() {
        (engines.iter()).for_each(|engine| store(engine, &format!("k{number}"), document));
    }
    for index in INDEXES {
        run(&engines[1], &QueryRequest::new(index)).unwrap();
    }
    engines
}

/// Its rows, and how many documents it changed.
pub fn rows(
    source: &Source,
    engine: &Engine,
    request: &QueryRequest,
) -> query::Result<(Vec<Value>, u64)> {
    let mut rows = Vec::new();
    let budget = Budget::new(engine.reserve());
    let outcome = query::run(source, request, &budget, &mut |batch| {
        for row in &batch {
            let mut json = Vec::new();
            row.write_json(&mut json);
            assert!(is_json(&json), "{}", json.escape_ascii());
        }
        rows.extend(batch);
        Ok(())
    });
    outcome.result.map(|()| (rows, outcome.mutations))
}

fn run(engine: &Arc<Engine>, request: &QueryRequest) -> query::Result<(usize, u64)> {
    rows(&Source::new(engine), engine, request).map(|(rows, changed)| (rows.len(), changed))
}

pub fn read_only(input: &[u8]) -> QueryRequest {
    QueryRequest {
        named: [("s".to_owned(), Value::from_stored(b"\"ab\""))].into(),
        positional: vec![Value::Int(1)],
        read_only: true,
        timeout: TIMEOUT,
        ..QueryRequest::new(&String::from_utf8_lossy(input))
    }
}

pub fn check(input: &[u8]) -> bool {
    static UNCHANGED: LazyLock<[Arc<Engine>; 2]> = LazyLock::new(engines);
    let mut request = read_only(input);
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
        Err(code) => return code != Code::Syntax,
    };
    let lowercase = request.statement.to_lowercase();
    if let [Ok(plain), Ok(indexed)] = outcomes
        && !UNREPEATABLE.iter().any(|word| lowercase.contains(word))
    {
        assert_eq!(plain, indexed);
    }
    true
}

/// These are about [`DOCUMENTS`].
pub fn statements() -> impl Iterator<Item = Vec<u8>> {
    include_str!("statements.sql").lines().map(Vec::from)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let lines = lines_in("proto-tests/queries/scripts");
    let whole = lines.iter().filter(|line| !line.ends_with('\\'));
    let scripted = whole.filter_map(|line| line.strip_prefix("> "));
    statements().chain(scripted.map(Vec::from)).collect()
}
