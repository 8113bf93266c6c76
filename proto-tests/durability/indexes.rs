//! Indexes outlive a restart.

use serde_json::{Value, json};

use super::fixture::committed;
use super::folder::Folder;
use crate::query_service::post;
use crate::support::{Tallyd, Telnet};

/// These made `format-1-indexes`.
const STATEMENTS: [&str; 6] = [
    r#"INSERT INTO default VALUES ("a", {"n": 1, "tags": ["x", "y"]}), ("b", {"n": 2})"#,
    "CREATE INDEX by_n ON default (other)",
    "DROP INDEX by_n ON default",
    "CREATE INDEX by_n ON default (n DESC) WHERE n > 1",
    "CREATE INDEX by_tag ON default (DISTINCT ARRAY t FOR t IN tags END)",
    r#"INSERT INTO default VALUES ("c", {"n": 3, "tags": ["y"]})"#,
];

#[track_caller]
pub fn rows(server: &Tallyd, statement: &str) -> Value {
    let (status, reply) = post(server, json!({ "statement": statement }));
    assert_eq!(status, 200, "{reply}");
    reply["results"].clone()
}

fn expect_indexes(server: &Tallyd) {
    assert_eq!(
        rows(
            server,
            "SELECT RAW [name, state] FROM system:indexes ORDER BY name"
        ),
        json!([["by_n", "online"], ["by_tag", "online"]])
    );
    for (filter, index, keys) in [
        ("n > 1", "by_n", ["b", "c"]),
        ("ANY t IN tags SATISFIES t = 'y' END", "by_tag", ["a", "c"]),
    ] {
        let query = format!("SELECT RAW META().id FROM default WHERE {filter} ORDER BY 1");
        assert!(
            rows(server, &format!("EXPLAIN {query}"))
                .to_string()
                .contains(index)
        );
        assert_eq!(rows(server, &query), json!(keys));
    }
}

#[test]
fn the_committed_folder_has_its_indexes() {
    expect_indexes(&committed("format-1-indexes").start(&[]));
}

#[test]
fn indexes_larger_than_the_memory_are_not_built_again_at_a_start() {
    let (folder, flags) = (Folder::new(), ["-m", "1", "--fsync", "everysec"]);
    let server = folder.start(&flags);
    for statement in STATEMENTS {
        rows(&server, statement);
    }
    let mut client = Telnet::to(&server);
    let value = json!({ "tags": Vec::from_iter(0..100) }).to_string();
    let set = |n: usize| client.ask(&format!("set k{n} 0 0 {}\r\n{value}", value.len()));
    let stored = 400;
    assert!((0..stored).map(set).all(|reply| reply == "STORED"));
    drop(server);

    let server = folder.start(&flags);
    assert!(!server.log().contains("building"), "{}", server.log());
    expect_indexes(&server);
    let count = "SELECT RAW COUNT(*) FROM default WHERE ANY t IN tags SATISFIES t = 7 END";
    assert_eq!(rows(&server, count), json!([stored]));
}
