//! Statements that run while other clients write.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use fastrand::Rng;
use tallyd::engine::Config;
use tallyd::model::Key;
use tallyd::query::{self, Budget, QueryRequest, Value};

use super::database::Database;

const DOCUMENTS: usize = 500;

fn store(database: &Database, number: usize, a: usize) {
    database.set(&format!("k{number}"), &format!(r#"{{"a":{a}}}"#), 0);
}

fn filled() -> Database {
    let database = Database::new(Config::store());
    (0..DOCUMENTS).for_each(|number| store(&database, number, number));
    database
}

/// Runs `write` over and over on two threads, for as long as `work` takes.
fn beside(write: impl Fn(&mut Rng) + Sync, work: impl FnOnce() + Send) {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for mut random in [1, 2].map(Rng::with_seed) {
            let (is_done, write) = (&is_done, &write);
            scope.spawn(move || {
                while !is_done.load(Relaxed) {
                    write(&mut random);
                }
            });
        }
        let outcome = scope.spawn(work).join();
        is_done.store(true, Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn update_loses_no_concurrent_write() {
    let database = Database::new(Config::store());
    database.set("k", r#"{"n":0}"#, 0);
    database.rows("CREATE INDEX i ON default (n)");
    thread::scope(|scope| {
        for way in ["USE KEYS 'k' SET n = n + 1", "SET n = n + 1 WHERE n >= 0"].repeat(2) {
            let (database, update) = (&database, format!("UPDATE default {way}"));
            scope.spawn(move || (0..200).for_each(|_| drop(database.rows(&update))));
        }
    });
    assert_eq!(
        database.rows("SELECT RAW n FROM default"),
        [Value::Int(800)]
    );
}

/// RETURNING's rows are delivered between the writes, so changing the rest from there needs no race.
#[test]
fn merge_chooses_again_for_a_document_that_is_changed_created_or_deleted_meanwhile() {
    for on in ["KEY k", "META(t).id = k AND t.n < 100"] {
        let database = Database::new(Config::store());
        for key in ["changed", "deleted", "doomed", "spared"] {
            let n = if key == "spared" { -1 } else { 1 };
            database.set(key, &format!(r#"{{"n":{n}}}"#), 0);
        }
        let request = QueryRequest::new(&format!(
            "MERGE INTO default t USING ['first', 'changed', 'created', 'deleted', 'doomed', 'spared'] k ON {on}
             WHEN MATCHED THEN UPDATE SET n = t.n + 1 WHERE t.n > 0 WHEN MATCHED THEN DELETE WHERE t.n < 0
             WHEN NOT MATCHED THEN INSERT {} RETURNING k, REPEAT('x', 200000)",
            if on == "KEY k" { "{'n': 0}" } else { "(k, {'n': 0})" },
        ));
        let mut meddle = |rows: Vec<Value>| {
            if rows[0].member("k").as_str() == Some("first") {
                for (key, n) in [
                    ("changed", 10),
                    ("created", 20),
                    ("doomed", -1),
                    ("spared", 30),
                ] {
                    database.set(key, &format!(r#"{{"n":{n}}}"#), 0);
                }
                database.text("delete deleted\r\n");
            }
            Ok(())
        };
        let (source, budget) = (
            query::Source::new(&database.engine),
            Budget::new(database.engine.reserve()),
        );
        let outcome = query::run(&source, &request, &budget, &mut meddle);
        assert_eq!((outcome.result, outcome.mutations), (Ok(()), 6));
        let all = database.rows(
            "SELECT RAW OBJECT p[0]: p[1] FOR p IN (SELECT RAW [META().id, n] FROM default) END",
        );
        assert_eq!(
            all[0].to_string(),
            r#"{"changed":11,"created":21,"deleted":0,"first":0,"spared":31}"#
        );
    }
}

#[test]
fn a_lock_binds_statements_and_hides_its_cas() {
    let database = Database::new(Config::store());
    store(&database, 0, 1);
    let key = Key::new(b"k0").unwrap();
    database.handle().lock(key, 30, |_| ()).unwrap();
    for keys in ["", "USE KEYS 'k0'"] {
        for change in [
            format!("UPDATE default {keys} SET a = 2"),
            format!("DELETE FROM default {keys}"),
            "MERGE INTO default USING 'k0' k ON KEY k WHEN MATCHED THEN DELETE".to_owned(),
        ] {
            let error = database
                .run(&QueryRequest::new(&change))
                .1
                .result
                .unwrap_err();
            assert_eq!(error.message, "cannot write k0: locked");
        }
        let rows = database.rows(&format!("SELECT RAW [a, META().cas] FROM default {keys}"));
        assert_eq!(rows[0].to_string(), "[1,18446744073709551615]");
    }
    for listing in ["me k0\r\n", "lru_crawler metadump all\r\n"] {
        assert!(database.text(listing).contains("cas=18446744073709551615"));
    }
}

#[test]
fn a_statement_that_starts_over_does_not_meet_its_own_writes() {
    let database = Database::new(Config::store());
    let update = "UPDATE default d SET a = 0, total = (SELECT RAW SUM(e.a) FROM default e WHERE d.a >= 0)[0]";
    let rewrite = |random: &mut Rng| {
        database.text(format!("append k{} 0 0 1\r\n \r\n", random.usize(..3)));
    };
    (0..50).for_each(|number| store(&database, number, 1));
    beside(rewrite, || {
        if let Err(error) = database.run(&QueryRequest::new(update)).1.result {
            assert!(error.message.contains("another client"), "{error}");
        }
    });
    let wrong = database.rows("SELECT RAW total FROM default WHERE total != 50");
    assert_eq!(wrong, []);
}

#[test]
fn an_index_built_beside_writes_is_right() {
    let database = filled();
    let write = |random: &mut Rng| match (random.usize(..DOCUMENTS), random.usize(..1000)) {
        (number, ..200) => drop(database.text(format!("delete k{number}\r\n"))),
        (number, a) => store(&database, number, a % 3),
    };
    beside(write, || {
        for offset in 0..8 {
            database.rows(&format!("CREATE INDEX i{offset} ON default (a + {offset})"));
        }
    });
    let scanned = database.rows("SELECT RAW META().id FROM default WHERE a = 1 ORDER BY 1");
    for offset in 0..8 {
        let query = format!(
            "SELECT RAW META().id FROM default WHERE a + {offset} = {} ORDER BY 1",
            offset + 1
        );
        assert!(database.uses_index(&query));
        assert_eq!(database.rows(&query), scanned);
    }
    assert_eq!(
        database.rows("SELECT DISTINCT RAW entries FROM system:indexes"),
        database.rows("SELECT RAW COUNT(*) FROM default"),
    );
}

#[test]
fn an_index_scan_meets_once_each_document_that_keeps_moving() {
    let database = filled();
    database.rows("CREATE INDEX i ON default (a)");
    let query = "SELECT RAW [COUNT(*), COUNT(DISTINCT META().id)] FROM default WHERE a >= 0";
    assert!(database.uses_index(query));
    let write =
        |random: &mut Rng| store(&database, random.usize(..DOCUMENTS), random.usize(..1000));
    let whole = Value::from(vec![DOCUMENTS.into(); 2]);
    beside(write, || {
        (0..20).for_each(|_| assert_eq!(database.rows(query)[0], whole))
    });
}

/// Rows are delivered between the pieces of a scan, so writing from there needs no race.
fn expect_each_document_once_after(write: fn(&Database)) {
    let database = filled();
    database.rows("CREATE INDEX i ON default (a)");
    let request =
        QueryRequest::new("SELECT META().id, REPEAT('x', 10000) FROM default WHERE a >= 0");
    let (budget, mut seen) = (Budget::new(database.engine.reserve()), Vec::new());
    let outcome = query::run(
        &query::Source::new(&database.engine),
        &request,
        &budget,
        &mut |rows| {
            if seen.is_empty() {
                write(&database);
            }
            seen.extend(rows.iter().map(|row| row.member("id")));
            Ok(())
        },
    );
    outcome.result.unwrap();
    seen.sort();
    assert_eq!(
        seen,
        database.rows("SELECT RAW META().id FROM default ORDER BY 1")
    );
}

#[test]
fn an_index_scan_finds_documents_that_jump_behind_it() {
    expect_each_document_once_after(|database| {
        store(database, DOCUMENTS - 1, 0);
        database.text(format!("delete k{}\r\n", DOCUMENTS - 2));
        store(database, DOCUMENTS - 2, 0);
        store(database, 0, DOCUMENTS);
    });
}

#[test]
fn an_index_scan_that_loses_track_of_moves_still_meets_each_document_once() {
    expect_each_document_once_after(|database| {
        store(database, DOCUMENTS - 1, 0);
        (0..9000).for_each(|a| store(database, 0, a));
    });
}
