//! Buckets: the memory that they share, and the subcommands that know them.

use std::fs;
use std::sync::Arc;

use tallyd::engine::{Admin, Config, Engine, Handle, ManualClock};
use tallyd::model::{Key, MAX_BUCKETS, Refusal, Store, Ttl};
use tallyd::protocol::{Service, Settings};
use tempfile::TempDir;

use crate::events::{run, run_at};
use crate::support::{Memcached, Packet, Pipe, Tallyd, Telnet};

const EVENT: &str = r#"{"type":"E","time":"2015-06-22T16:04:00Z"}"#;
const COUNTER: &str = "E::2015062216::counter";

/// An engine of 8 MiB, with a handle in `default` and one in `other`.
fn two_buckets(mut config: Config) -> (Arc<ManualClock>, [Handle; 2]) {
    config.memory_limit = 8 << 20;
    let clock = Arc::new(ManualClock::new(1_700_000_000));
    let engine = Engine::new(config, clock.clone());
    let (default, mut other) = (Handle::new(engine.clone()), Handle::new(engine));
    Admin(&mut other).create_bucket("other").unwrap();
    other.select(b"other").unwrap();
    (clock, [default, other])
}

/// Stores values of 4000 bytes, and returns how many went in before one was refused.
fn fill(handle: &mut Handle, count: usize, ttl: Ttl) -> usize {
    let store = Store {
        value: &[0; 4000],
        ttl,
        ..Store::default()
    };
    let mut set = |n: &usize| handle.store(Key::new(n.to_string().as_bytes()).unwrap(), store);
    (0..count).take_while(|n| set(n).is_ok()).count()
}

#[test]
fn a_cache_evicts_from_one_bucket_for_another() {
    let (clock, [mut default, mut other]) = two_buckets(Config::cache());
    assert_eq!(fill(&mut other, 3000, Ttl(0)), 3000);
    let before = other.usage().items;
    clock.advance(100);
    default.tick();
    assert_eq!(fill(&mut default, 6000, Ttl(0)), 6000);
    assert!(other.usage().items < before / 4, "{:?}", other.usage());
    assert!(default.engine().usage().memory() <= 8 << 20);
}

#[test]
fn expiry_in_one_bucket_makes_room_in_another() {
    let (clock, [mut default, mut other]) = two_buckets(Config::store());
    let fitted = fill(&mut other, 3000, Ttl(10));
    assert!((1000..3000).contains(&fitted));
    assert_eq!(fill(&mut default, 1, Ttl(0)), 0);
    clock.advance(10);
    default.tick();
    assert!(fill(&mut default, 3000, Ttl(0)) > fitted * 9 / 10);
    assert_eq!(other.usage().items, 0);
}

#[test]
fn dropping_a_bucket_makes_room_in_another() {
    let (_, [mut default, mut other]) = two_buckets(Config::store());
    let fitted = fill(&mut other, 3000, Ttl(0));
    Admin(&mut default).drop_bucket("other").unwrap();
    assert_eq!(fill(&mut default, 3000, Ttl(0)), fitted);
}

#[test]
fn the_most_buckets_cost_little_while_empty_also_after_a_restart() {
    let resident_kib = |server: &Tallyd| -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
        let (_, rest) = status.split_once("RssAnon:").unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    };
    let place = TempDir::new().unwrap();
    let server = Tallyd::start_in(place.path(), &["--fsync", "everysec"]);
    // Partitions alone would take 136 KiB a bucket.
    let limit = resident_kib(&server) + 16 * MAX_BUCKETS;
    let mut client = Telnet::to(&server);
    for n in 1..MAX_BUCKETS {
        assert_eq!(client.ask(&format!("bucket create {n:0100}")), "OK");
    }
    let refusal = format!("CLIENT_ERROR {}", Refusal::TooManyBuckets);
    assert_eq!(client.ask("bucket create more"), refusal);
    assert!(resident_kib(&server) < limit);
    drop(server);

    let server = Tallyd::start_in(place.path(), &[]);
    let dump = run(&server, "dump", "");
    assert!(resident_kib(&server) < limit);
    let copy = Tallyd::start(&["--cache"]);
    run(&copy, "restore", dump.expect(0, &[])).expect(0, &[]);
    assert_eq!(Telnet::to(&copy).list("bucket").len(), MAX_BUCKETS);
}

#[test]
fn the_bucket_subcommand_lists_creates_and_drops() {
    let login = [("TALLYD_USER", "app"), ("TALLYD_PASSWORD", "sesame")];
    let server = Tallyd::start_with(&["--bucket", "a,b"], &login);
    let bucket = |words| run_at(server.address, &format!("bucket {words}"), &login, "");
    bucket("create c").expect(0, &[]);
    bucket("drop a").expect(0, &[]);
    bucket("create b").expect(1, &["bucket b: the bucket already exists"]);
    bucket("drop a").expect(1, &["bucket a: no such bucket"]);
    bucket("drop default").expect(1, &["cannot be dropped"]);
    bucket("create x\r\nflush_all").expect(2, &["1 to 100 letters"]);
    run(&server, "bucket drop b", "").expect(1, &["requires a login"]);
    assert_eq!(bucket("list").expect(0, &[]), "b\nc\ndefault\n");
}

fn get(server: &Tallyd, bucket: &str, key: &str) -> Option<String> {
    let mut client = Telnet::to(server);
    assert_eq!(client.ask(&format!("bucket {bucket}")), "OK");
    client.get(key)
}

#[test]
fn events_go_to_and_come_from_the_named_bucket() {
    let server = Tallyd::start(&["--bucket", "events"]);
    run(
        &server,
        "ingest --time-field time --ttl 1h --bucket events",
        EVENT,
    )
    .expect(0, &[]);
    assert_eq!(get(&server, "events", COUNTER).unwrap(), "1");
    assert_eq!(get(&server, "default", COUNTER), None);
    for command in ["last E --hour 2015062216", "counts E --day 2015-06-22"] {
        let read = |bucket| run(&server, &format!("{command} --bucket {bucket}"), "");
        assert_ne!(read("events").expect(0, &[]), read("default").out);
        read("typo").expect(1, &["bucket typo: no such bucket"]);
    }
}

/// `k` holds its bucket's name in `default` and in `events`, and there is a bucket `empty`.
fn three_buckets() -> Tallyd {
    let server = Tallyd::start(&["--bucket", "empty,events"]);
    let mut client = Telnet::to(&server);
    for bucket in ["default", "events"] {
        client.ask(&format!("bucket {bucket}"));
        client.set("k", bucket);
        client.set("E::2015062216::7", EVENT);
    }
    server
}

#[test]
fn a_dump_covers_every_bucket_and_a_restore_creates_them() {
    let dump = run(&three_buckets(), "dump", "").out;
    let file = tempfile::NamedTempFile::new().unwrap();
    let from_file = format!("restore {}", file.path().display());
    for (command, input) in [("restore", &dump[..]), (&from_file, "")] {
        let target = Tallyd::start(&[]);
        fs::write(&file, &dump[..dump.len() - 10]).unwrap();
        run(&target, &from_file, "").expect(1, &["cut off"]);
        assert_eq!(run(&target, "bucket list", "").out, "default\n");

        fs::write(&file, &dump).unwrap();
        run(&target, command, input).expect(0, &["4 restored"]);
        assert_eq!(get(&target, "empty", "k"), None);
        for bucket in ["default", "events"] {
            assert_eq!(get(&target, bucket, "k").unwrap(), bucket);
            assert_eq!(get(&target, bucket, COUNTER).unwrap(), "7");
        }
    }
}

#[test]
fn one_bucket_is_copied_or_brought_back_beside_the_others() {
    let server = three_buckets();
    let (all, one) = (
        run(&server, "dump", ""),
        run(&server, "dump --bucket events", ""),
    );
    run(&server, "dump --bucket typo", "").expect(1, &["no such bucket"]);
    run(&server, "restore", one.expect(0, &["2 dumped"])).expect(1, &["in the bucket events"]);
    run(&server, "restore --bucket copy", &one.out).expect(0, &["2 restored"]);
    assert_eq!(get(&server, "copy", "k").unwrap(), "events");

    run(&server, "bucket drop events", "").expect(0, &[]);
    run(&server, "restore --bucket typo", &all.out).expect(1, &["has no bucket typo"]);
    run(&server, "restore --bucket events", &all.out).expect(0, &["2 restored"]);
    assert_eq!(get(&server, "events", "k").unwrap(), "events");
}

#[test]
#[ignore = "needs memcached 1.6.18"]
fn memcached_has_only_the_default_bucket() {
    let (memcached, dump) = (Memcached::start(&[]), run(&three_buckets(), "dump", "").out);
    let run = |command, input| run_at(memcached.address, command, &[], input);
    assert_eq!(run("bucket list", "").expect(0, &[]), "default\n");
    run("counts E --day 2015-06-22 --bucket events", "").expect(1, &["has no buckets"]);
    run("restore", &dump).expect(1, &["has no buckets", "Nothing was loaded"]);
    run("restore --bucket default", &dump).expect(0, &["2 restored"]);
}

#[test]
fn a_range_scan_of_a_dropped_bucket_fails_rather_than_find_nothing() {
    let engine = Engine::new(Config::store(), Arc::new(ManualClock::new(1_700_000_000)));
    let (mut owner, mut client) = (
        Handle::new(engine.clone()),
        Pipe::new(&Service::new(engine, Settings::default())),
    );
    let mut status_of = |request: Packet| {
        Packet::read_reply(&mut &client.send(&request.encode())[..])
            .unwrap()
            .status
    };
    let scan = || Packet::request("0xda", "").value(r#"{"range":{"start":"YQ==","end":"eg=="}}"#);
    Admin(&mut owner).create_bucket("brief").unwrap();
    assert_eq!(status_of(Packet::request("select", "brief")), 0x00);
    assert_eq!(status_of(scan()), 0x01);
    Admin(&mut owner).drop_bucket("brief").unwrap();
    assert_eq!(status_of(scan()), 0x08);
}
