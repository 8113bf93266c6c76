//! A read first removes what has lapsed, which takes room on the disk.

use std::sync::Arc;

use tallyd::engine::{Config, Engine, Handle, ManualClock};
use tallyd::model::{Key, Store, Ttl};
use tallyd::query::{self, QueryRequest, Value};
use tallyd::storage::log::Fsync;

use crate::crash::fake_disk::{FakeDisk, Faults, Image};
use crate::crash::workload::START;
use crate::queries::database::run;
use crate::support::page_out;

const CAPACITY: usize = 64 << 20;
/// Their tombstones do not fit in the memory.
const EXPIRING: usize = 6000;

#[test]
fn a_view_is_right_when_the_disk_has_no_room_to_remove_what_has_expired() {
    let faults = Faults {
        capacity: Some(CAPACITY),
        ..Faults::default()
    };
    let disk = FakeDisk::new(Image::default(), faults);
    let config = Config {
        memory_limit: 128 << 10,
        ..Config::store()
    };
    let (clock, storage) = (
        Arc::new(ManualClock::new(START)),
        disk.storage(Fsync::Always),
    );
    let engine =
        Engine::recover(config, clock.clone(), storage, query::compile_definition).unwrap();
    let rows = |statement| {
        let (rows, outcome) = run(&engine, &QueryRequest::new(statement));
        outcome.result.map(|()| rows)
    };
    rows("CREATE MATERIALIZED VIEW counted AS SELECT COUNT(*) n FROM default").unwrap();
    rows("CREATE MATERIALIZED VIEW kept WITH {'keep_expired': true} AS SELECT COUNT(*) n FROM default").unwrap();
    let mut handle = Handle::new(engine.clone());
    for n in 0..EXPIRING + 3 {
        let (name, ttl) = (format!("k{n}"), Ttl(if n < EXPIRING { 10 } else { 0 }));
        let store = Store {
            value: b"{}",
            ttl,
            ..Store::default()
        };
        let key = Key::new(name.as_bytes()).unwrap();
        handle.blocking(|it| it.store(key, store)).unwrap();
    }
    page_out(&engine);

    disk.state().faults.taken = CAPACITY;
    clock.advance(20);
    assert_eq!(rows("SELECT RAW n FROM counted"), Ok(vec![Value::Int(3)]));
    let refusal = rows("SELECT RAW n FROM kept").unwrap_err();
    assert!(refusal.message.contains("disk is full"), "{refusal:?}");

    disk.state().faults.taken = 0;
    page_out(&engine);
    let all = Value::Int(EXPIRING as i64 + 3);
    assert_eq!(rows("SELECT RAW n FROM kept"), Ok(vec![all]));
}
