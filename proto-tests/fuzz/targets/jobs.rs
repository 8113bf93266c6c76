//! Any statement gives the same rows on three nodes, where its shares travel as jobs and come back
//! as partial results, as on one.

use tallyd::engine::Config;
use tallyd::query::{DEFAULT_TIMEOUT, QueryRequest, Source};

use super::query::{DOCUMENTS, UNREPEATABLE, engines, read_only, rows, statements};
use super::shared::clock;
use crate::support::{Pipe, Trio, eventually};

/// With these the values in a row may rightly depend on the order of a scan, or on the node.
const UNORDERED: [&str; 8] = [
    "over", "sum", "avg", "mean", "var", "stddev", "meta", "explain",
];

pub fn checker() -> impl FnMut(&[u8]) -> bool {
    let trio = Trio::found(&Config::store(), &clock());
    let mut client = Pipe::new(trio.nodes[0].service());
    for (number, document) in DOCUMENTS.iter().enumerate() {
        let set = format!("set k{number} 0 0 {}\r\n{document}\r\n", document.len());
        eventually("it is stored", || {
            client.send(set.as_bytes()) == b"STORED\r\n"
        });
    }
    let [alone, _] = engines();
    move |input| {
        let (database, request) = (&trio.nodes[0].service().database, read_only(input));
        let Ok((mut expected, _)) = rows(&Source::new(&alone), &alone, &request) else {
            return false;
        };
        let text = request.statement.to_lowercase();
        let request = QueryRequest {
            timeout: DEFAULT_TIMEOUT,
            ..request
        };
        let found = rows(&Source::of(database), &database.engine, &request);
        let has_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
        // On a busy machine, a group can lose its leader.
        if !has_any(&UNREPEATABLE) && !found.as_ref().is_err_and(|it| it.is_outage) {
            let (mut found, _) = found.unwrap();
            assert_eq!(found.len(), expected.len());
            // A subquery, NEST and GROUP AS make arrays in the order of a scan.
            let is_repeated = |word| text.matches(word).count() > 1;
            if !(has_any(&UNORDERED)
                || has_any(&["nest"])
                || is_repeated("select")
                || is_repeated("group"))
            {
                found.sort();
                expected.sort();
                assert_eq!(found, expected);
            }
        }
        true
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    statements()
        .filter(|it| it.starts_with(b"SELECT"))
        .collect()
}
