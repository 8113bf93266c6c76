//! A restored view counts each item once, whenever that lapsed.

use serde_json::json;
use tallyd::model::totals::{Groups, Ranked, Totals};

use super::{create_views, event, rows, totals};
use crate::events::run;
use crate::support::Tallyd;

#[test]
fn a_dump_carries_views_and_their_kept_rows() {
    let old = Tallyd::start(&[]);
    create_views(&old);
    run(
        &old,
        "ingest --time-field t",
        event("a", 100, 40) + &event("a", 20, 20) + &event("b", 3, 1),
    )
    .expect(0, &[]);
    run(&old, "bucket set default --retention 30d", "").expect(0, &[]);
    let as_dumped = [
        json!([["a", 1, 20, 20], ["b", 1, 3, 3]]),
        json!([["a", 2, 120, 100], ["b", 1, 3, 3]]),
    ];
    assert_eq!(totals(&old), as_dumped);
    let table = run(&old, "query --csv", "SELECT live.* FROM live LIMIT 1;").out;
    assert_eq!(
        Vec::from_iter(table.lines()),
        ["host,n,total,worst", "a,1,20,20"]
    );
    let dump = run(&old, "dump", "").out;

    let new = Tallyd::start(&[]);
    run(&new, "restore", &dump).expect(0, &["views: 2 created"]);
    assert_eq!(totals(&new), as_dumped);
    run(&new, "restore --merge", &dump)
        .expect(0, &["views: 2 already there", "kept rows of its own"]);
    assert_eq!(totals(&new), as_dumped);

    // As if the restore came so late that the second event has expired, or is past the retention.
    let second = dump
        .lines()
        .find(|line| line.contains(r#"\"ms\":20"#))
        .unwrap();
    let expired = dump.replace(
        second,
        &second.replacen('{', r#"{"expires":1700000000,"#, 1),
    );
    let time = dump
        .split("\"time\":")
        .nth(1)
        .unwrap()
        .split(',')
        .next()
        .unwrap();
    let expired = expired.replace(&format!("\"time\":{time}"), "\"time\":1600000000");
    for late in [
        expired,
        dump.replace("\"retention\":2592000", "\"retention\":864000"),
    ] {
        let new = Tallyd::start(&[]);
        run(&new, "restore --bucket other", late).expect(0, &[]);
        assert_eq!(
            totals(&new),
            [json!([["b", 1, 3, 3]]), as_dumped[1].clone()]
        );
        assert_eq!(
            rows(&new, "SELECT DISTINCT RAW keyspace_id FROM system:views"),
            json!(["other"])
        );
    }
}

#[test]
fn an_hour_that_went_while_it_was_being_dumped_counts_once() {
    let old = Tallyd::start(&[]);
    create_views(&old);
    run(&old, "ingest --time-field t", event("a", 100, 40)).expect(0, &[]);
    let before = run(&old, "dump", "").out;
    run(&old, "bucket set default --retention 30d", "").expect(0, &[]);
    let after = run(&old, "dump", "").out;
    let item = before.lines().find(|line| line.contains("::1\"")).unwrap();
    let both = after.replace(
        "{\"end\":{\"items\":1}}",
        &format!("{item}\n{{\"end\":{{\"items\":2}}}}"),
    );
    let new = Tallyd::start(&[]);
    run(&new, "restore", both).expect(0, &["1 restored"]);
    assert_eq!(totals(&new), [json!([]), json!([["a", 1, 100, 100]])]);
}

#[test]
fn kept_rows_that_no_view_could_hold_are_refused() {
    // The start of a million nested arrays.
    let least = vec![Ranked::from_vec([vec![0], vec![7; 1_000_000]].concat())];
    let totals = Totals {
        least,
        ..Totals::default()
    };
    assert!(Groups::decode(&Groups::of([(Box::default(), totals)]).encode()).is_none());
}
