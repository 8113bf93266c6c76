//! Which replies wait for the disk.

use std::sync::Arc;

use tallyd::engine::{Config, Engine, Storage, SystemClock};
use tallyd::protocol::{Service, Session, Settings};
use tallyd::query::{self, Budget, QueryRequest};
use tallyd::storage::log::{Folder, Fsync};
use tempfile::TempDir;

use crate::support::Packet;

/// It has room for every write, and no thread writes the log.
fn on_a_real_disk(folder: &TempDir, fsync: Fsync) -> Arc<Engine> {
    let (folder, config) = (Folder::create(folder.path()).unwrap(), Config::store());
    let storage = Storage::in_folder(folder, &config, fsync).unwrap();
    Engine::recover(
        config,
        Arc::new(SystemClock),
        storage,
        tallyd::query::compile_definition,
    )
    .unwrap()
}

#[test]
fn only_replies_that_reveal_an_unsafe_write_wait_for_it() {
    let folder = TempDir::new().unwrap();
    let engine = on_a_real_disk(&folder, Fsync::Always);
    let service = Service::new(engine.clone(), Settings::default());
    let waits = |request: &str| {
        let mut session = Session::new(service.clone());
        session.run(request.replace('\n', "\r\n").as_bytes(), &mut Vec::new());
        session.barrier().awaited().is_some()
    };
    let sync = || engine.log().unwrap().write().unwrap();

    assert!(waits("set old 0 0 1\n1\nset gone 0 0 1\n1\n"));
    sync();
    assert!(waits("set new 0 0 1 noreply\n1\nversion\n"));
    assert!(waits("delete gone\n"));
    let revealing = [
        "get new\n",
        "get gone\n",
        "mg new s\n",
        "add new 0 0 1\n2\n",
        "cas new 0 0 1 7\n2\n",
        "incr gone 1\n",
    ];
    for request in revealing {
        assert!(waits(request), "{request}");
    }
    // Some of these share a partition with the unsafe writes.
    for n in 0..3000 {
        assert!(!waits(&format!("get old absent{n}\n")));
    }
    sync();
    for request in revealing {
        assert!(!waits(request), "{request}");
    }

    assert!(waits("flush_all\n"));
    assert!(waits("get old\n"));
}

#[test]
fn a_durability_level_waits_for_a_sync_in_everysec() {
    let folder = TempDir::new().unwrap();
    let engine = on_a_real_disk(&folder, Fsync::EverySecond);
    let mut session = Session::new(Service::new(engine.clone(), Settings::default()));
    let mut set = Packet::request("set", "k").extra(0).extra(0);
    session.run(&set.encode(), &mut Vec::new());
    assert_eq!(session.barrier().awaited_sync(), None);

    set.frames = vec![0x11, 1];
    session.run(&set.encode(), &mut Vec::new());
    let log = engine.log().unwrap();
    log.write().unwrap();
    assert!(session.barrier().awaited_sync().is_some());
    log.sync().unwrap();
    assert_eq!(session.barrier().awaited_sync(), None);
}

#[test]
fn a_durable_statement_is_synced_before_it_is_answered() {
    let folder = TempDir::new().unwrap();
    let engine = on_a_real_disk(&folder, Fsync::EverySecond);
    let log = engine.log().unwrap();
    for is_durable in [false, true] {
        let request = QueryRequest {
            is_durable,
            ..QueryRequest::new("UPSERT INTO default VALUES ('k', 1) RETURNING 1")
        };
        let mut was_synced = None;
        let outcome = query::run(
            &query::Source::new(&engine),
            &request,
            &Budget::unlimited(),
            &mut |_| {
                was_synced = Some(log.synced() >= log.appended());
                Ok(())
            },
        );
        assert_eq!((outcome.result, was_synced), (Ok(()), Some(is_durable)));
    }
}
