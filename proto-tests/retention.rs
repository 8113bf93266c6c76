//! Retention, from the command line down to the disk. The script `tallyd/retention` has the replies.

use std::io::Write;
use std::num::NonZeroU32;
use std::process::Stdio;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use tallyd::engine::{
    Admin, Checkpointer, ColdKeeper, Config, Engine, Handle, Maintenance, ManualClock,
};
use tallyd::model::{Key, Store};
use tallyd::query::{QueryRequest, Value, compile_definition};
use tempfile::TempDir;

use crate::events::run;
use crate::http::metric;
use crate::queries::database;
use crate::query_service::{post, send};
use crate::support::{Tallyd, Telnet, eventually, page_out, storage_in, tallyd};

const DAY: i64 = 86_400;
const INGEST: &str = "ingest --time-field t";

/// `count` events for each of those days ago, with text that does not compress away.
fn history(days_ago: &[i64], count: usize) -> String {
    let (now, mut random) = (Timestamp::now().as_second(), fastrand::Rng::with_seed(0));
    let days = days_ago
        .iter()
        .flat_map(|&days| std::iter::repeat_n(days, count));
    let event = |days| json!({"type": "E", "t": now - days * DAY, "days": days, "id": random.u128(..).to_string()});
    days.map(event).map(|event| format!("{event}\n")).collect()
}

fn status(server: &Tallyd, request: &str) -> u16 {
    let reply = std::io::read_to_string(send(server, request, "")).unwrap();
    reply.split(' ').nth(1).unwrap().parse().unwrap()
}

fn days_stored(server: &Tallyd) -> serde_json::Value {
    let statement = "SELECT DISTINCT RAW days FROM default WHERE days >= 0 ORDER BY days";
    post(server, json!({ "statement": statement })).1["results"].take()
}

#[test]
fn old_hours_go_at_once_for_readers_and_their_disk_space_follows() {
    let place = TempDir::new().unwrap();
    let server = Tallyd::start_in(place.path(), &["-m", "4"]);
    post(
        &server,
        json!({"statement": "CREATE INDEX days ON default (days)"}),
    );
    run(
        &server,
        INGEST,
        history(&[50, 40, 35], 4000) + &history(&[1], 100),
    )
    .expect(0, &[]);
    assert_eq!(
        Telnet::to(&server).set("E::2015062216::note", "kept"),
        "STORED"
    );
    run(&server, "compact", "").expect(0, &[]);
    let disk = |server: &Tallyd| metric(server, r#"bucket_disk_bytes{bucket="default"}"#);
    let before = disk(&server);

    let said = "This removes 12,000 events of 1 type, from 20";
    run(&server, "bucket set default --retention 30d", "").expect(0, &[said]);
    assert_eq!(days_stored(&server), json!([1]));
    let refused = ["older than the bucket's retention", "1 stored, 1 rejected"];
    run(&server, INGEST, history(&[40, 1], 1)).expect(1, &refused);

    // The removal goes on after a restart.
    drop(server);
    let server = Tallyd::start_in(place.path(), &["-m", "4"]);
    assert_eq!(days_stored(&server), json!([1]));
    let mut telnet = Telnet::to(&server);
    eventually("the items go", || telnet.stat("curr_items") <= 104);
    eventually("the space comes back", || disk(&server) < before / 4.0);
    assert_eq!(telnet.get("E::2015062216::note").unwrap(), "kept");
    assert!(run(&server, "bucket list --long", "").out.contains(" 30d "));
    assert_eq!(
        run(&server, "bucket set default --retention 30d", "").err,
        ""
    );
}

#[test]
fn the_horizon_follows_the_clock_and_outlasts_one_that_goes_back() {
    const NEW_YEAR: u32 = 1_735_689_600;
    let (folder, config) = (TempDir::new().unwrap(), Config::store());
    let start = |clock: &Arc<ManualClock>| {
        let storage = storage_in(folder.path(), &config);
        Engine::recover(config.clone(), clock.clone(), storage, compile_definition).unwrap()
    };
    let keys = |engine: &Arc<Engine>| {
        let all = QueryRequest::new("SELECT RAW META().id FROM default ORDER BY META().id");
        database::run(engine, &all).0
    };
    let clock = Arc::new(ManualClock::new(NEW_YEAR));
    let engine = start(&clock);
    let mut handle = Handle::new(engine.clone());
    // The second type sorts among the hours of the first.
    for key in [
        "a::2024123123::1",
        "a::2025010100::1",
        "a::2025010100::b::2024123123::counter",
    ] {
        let key = Key::new(key.as_bytes()).unwrap();
        handle
            .blocking(|it| it.store(key, Store::default()))
            .unwrap();
    }
    handle
        .blocking(|it| Admin(it).set_retention("default", NonZeroU32::new(3600)))
        .unwrap();
    page_out(&engine);
    assert_eq!(keys(&engine).len(), 3);

    clock.advance(3600);
    Maintenance(&engine).tidy();
    let mut keeper = ColdKeeper::new(&engine);
    while keeper.step().unwrap() {}
    assert_eq!(engine.usage().items, 1);
    drop(keeper);
    Checkpointer::new(&engine).unwrap().run().unwrap();
    drop((handle, engine));

    let engine = start(&Arc::new(ManualClock::new(NEW_YEAR - 86_400)));
    assert_eq!(keys(&engine), [Value::from("a::2025010100::1")]);
    assert_eq!(Handle::new(engine).retention().horizon, NEW_YEAR);
}

#[test]
fn a_period_needs_its_unit_and_an_hour_at_least() {
    let server = Tallyd::start(&[]);
    for period in ["30", "86400", "6m", "0d", "200000d"] {
        run(
            &server,
            &format!("bucket set default --retention {period}"),
            "",
        )
        .expect(2, &["such as 12h"]);
    }
    run(&server, "bucket set default", "").expect(2, &["--retention"]);
    run(&server, "bucket set nowhere --retention 1d", "").expect(1, &["no such bucket"]);
    let route = "/api/buckets/default/retention";
    assert_eq!(status(&server, &format!("PUT {route}?seconds=7200")), 204);
    assert_eq!(
        metric(&server, r#"bucket_retention_seconds{bucket="default"}"#),
        7200.0
    );
    assert_eq!(status(&server, &format!("PUT {route}?seconds=0")), 400);
    assert_eq!(status(&server, &format!("DELETE {route}")), 204);
}

#[test]
fn on_a_terminal_nothing_is_removed_without_consent() {
    let server = Tallyd::start(&["--bucket", "other"]);
    for bucket in ["default", "other"] {
        run(
            &server,
            &format!("{INGEST} --bucket {bucket}"),
            history(&[40, 1], 2),
        )
        .expect(0, &[]);
    }
    let answer = |command: &str, answer: &str| {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut keyboard = std::fs::File::from(terminal.master);
        keyboard.write_all(answer.as_bytes()).unwrap();
        let mut process = tallyd();
        process
            .args(command.split(' '))
            .args(["--server", &server.address.to_string()]);
        let output = process.stdin(Stdio::from(terminal.slave)).output().unwrap();
        (
            output.status.success(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    let (retain, drop) = ("bucket set default --retention 30d", "bucket drop other");
    for (command, said) in [
        (retain, "removes 2 events"),
        (drop, "removes other with its 6 items"),
    ] {
        let (is_done, text) = answer(command, "\n");
        assert!(
            !is_done && text.contains(said) && text.contains("nothing was done"),
            "{text}"
        );
    }
    assert_eq!(days_stored(&server), json!([1, 40]));
    assert!(answer(retain, "y\n").0 && answer(&format!("{drop} --yes"), "").0);
    assert_eq!(days_stored(&server), json!([1]));
    assert_eq!(run(&server, "bucket list", "").out, "default\n");
}

#[test]
fn a_dump_carries_the_retention_and_a_merge_does_not_apply_it_to_other_data() {
    let old = Tallyd::start(&[]);
    run(&old, INGEST, history(&[20, 1], 2)).expect(0, &[]);
    run(&old, "bucket set default --retention 30d", "").expect(0, &[]);
    let dump = run(&old, "dump", "").out;
    let shorter = dump.replace("\"retention\":2592000", "\"retention\":864000");
    let has_retention = |server: &Tallyd| {
        (Telnet::to(server).stats("buckets")).contains_key("default:retention_seconds")
    };
    for (dump, flags, said, days) in [
        (&dump, "", "6 restored", json!([1, 20])),
        (
            &shorter,
            "",
            "retention of 10d has removed 2 events",
            json!([1]),
        ),
        (&shorter, " --no-retention", "6 restored", json!([1, 20])),
        (
            &shorter,
            " --merge",
            "was not given the dump's retention",
            json!([1, 20]),
        ),
    ] {
        let new = Tallyd::start(&[]);
        run(&new, &format!("restore{flags}"), dump).expect(0, &[said]);
        assert_eq!(
            (days_stored(&new), has_retention(&new)),
            (days, flags.is_empty())
        );
    }
    let strict = Tallyd::start(&[]);
    run(&strict, "bucket set default --retention 10d", "").expect(0, &[]);
    run(&strict, "restore", &dump)
        .expect(0, &["3 restored, 3 expired", "keeps its retention of 10d"]);
}
