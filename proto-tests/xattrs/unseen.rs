//! A tombstone takes room until it is purged, and shows nowhere else.

use tallyd::engine::{ColdKeeper, Config, Maintenance};

use super::*;
use crate::queries::database::Database;

const KEYS: [&str; 3] = ["plain", "T::2025010100::1", "T::2025010100::counter"];

fn both() -> [(Database, Server); 2] {
    [Database::new(Config::store()), Database::cold()].map(|database| {
        let server = Server::Engine(database.engine.clone());
        (database, server)
    })
}

#[test]
fn tombstones_are_in_no_listing_query_index_or_view() {
    for (database, server) in both() {
        let define = |name: &str| {
            database.rows(&format!("CREATE INDEX {name} ON default (META().id)"));
            let counting = "SELECT COUNT(*) AS n FROM default";
            database.rows(&format!("CREATE MATERIALIZED VIEW {name} AS {counting}"));
        };
        define("earlier");
        database.set("alive", "{}", 0);
        server.bury(KEYS[0], &[put("txn", "1")]);
        for key in &KEYS[1..] {
            server.expect(0, mutation(key, INSERT, &[put("_s", "1"), set_value("1")]));
            server.expect(0, Packet::request("delete", *key));
        }
        define("later");

        let rows =
            |statement| Vec::from_iter(database.rows(statement).iter().map(ToString::to_string));
        assert_eq!(rows("SELECT RAW META().id FROM default"), ["\"alive\""]);
        assert_eq!(rows("SELECT RAW COUNT(*) FROM default"), ["1"]);
        assert_eq!(rows("SELECT RAW 1 FROM default USE KEYS 'plain'"), [""; 0]);
        assert_eq!(rows("SELECT RAW entries FROM system:indexes"), ["1", "1"]);
        assert_eq!(rows("SELECT RAW n FROM earlier"), ["1"]);
        assert_eq!(rows("SELECT RAW n FROM later"), ["1"]);
        let listed = database.text("keys\r\ntypes\r\ncounters\r\nlru_crawler mgdump all\r\n");
        assert_eq!(
            listed,
            "KEY alive\r\nEND\r\nEND\r\nEND\r\nOK\r\nmg alive\r\nEN\r\n"
        );
        assert_eq!(database.engine.usage().items, 1);
    }
}

#[test]
fn tombstones_count_against_the_quota_until_they_are_purged_unasked() {
    for (database, server) in both() {
        let bytes = KEYS.concat().len() + KEYS.len() * r#"{"a":1}"#.len();
        let quota = format!("bucket quota default {bytes}\r\n");
        assert_eq!(database.text(quota), "OK\r\n");
        for key in KEYS {
            server.bury(key, &[put("a", "1")]);
        }
        server.expect(0x82, mutation(KEYS[0], ACCESS_DELETED, &[put("a", "10")]));
        assert_eq!(database.engine.usage().data_bytes, bytes);

        page_out(&database.engine);
        database.clock.advance(3 * 86_400);
        Maintenance(&database.engine).sweep();
        while ColdKeeper::new(&database.engine).step().unwrap()
            && database.engine.usage().data_bytes > 0
        {}
        page_out(&database.engine);
        let usage = database.engine.usage();
        assert_eq!((usage.data_bytes, usage.items_in_memory), (0, 0));
        assert!(database.text("stats\r\n").contains("tombstones_purged 3\r"));
    }
}
