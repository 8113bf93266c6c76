//! `/api/tail` and `events_total` on one node.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tallyd::cluster::{Database, News};
use tallyd::engine::{Config, Engine, SystemClock};
use tallyd::protocol::{Service, Session, Settings};
use tempfile::TempDir;
use tokio::time::timeout;

use super::{Follower, key};
use crate::http::metric;
use crate::query_service::post;
use crate::support::{Response, Tallyd, Telnet, eventually, storage_in};

const CACHE: [&str; 5] = ["--cache", "-m", "64", "--http-address", "127.0.0.1:0"];

fn counted(server: &Tallyd, name: &str) -> f64 {
    metric(
        server,
        &format!(r#"events_total{{bucket="default",type="{name}"}}"#),
    )
}

#[test]
fn only_a_new_item_under_an_events_key_is_shown_and_counted() {
    let folder = TempDir::new().unwrap();
    let server = Tallyd::start_in(folder.path(), &[]);
    let mut telnet = Telnet::to(&server);
    telnet.set(&key("a", 1), "{}");
    let mut all = Follower::of(&server, &[]);
    let mut links = Follower::of(&server, &[("type", "Link \"Down\"")]);

    for other in [
        "user::7",
        "a::2015062216::counter",
        "a::2015062224::1",
        &key("a", 1),
    ] {
        assert_eq!(telnet.set(other, "1"), "STORED");
    }
    telnet.set(&key("a", 2), "{\n  \"n\": 2\n}");
    assert_eq!(all.next(), json!({"key": key("a", 2), "event": {"n": 2}}));
    let insert = "INSERT INTO default (KEY, VALUE) VALUES ($1, {'n': 3})";
    post(&server, json!({"statement": insert, "args": [key("a", 3)]}));
    assert_eq!(all.next()["event"], json!({"n": 3}));
    telnet.ask("add b::2015062216::next 0 0 1\r\n7");
    assert_eq!(all.next(), json!({"key": key("b", 1), "event": 7}));
    Response::post(
        &server,
        "/api/events?type=b&time_field=t",
        &[],
        br#"{"t":1434991304}"#,
    );
    assert_eq!(all.next()["key"], key("b", 2));
    let long = json!({"trace": "x".repeat(100_000)});
    telnet.set(&key("a", 4), &long.to_string());
    assert_eq!(all.next()["event"], long);
    let link = key("Link%20\"Down\"", 1);
    telnet.set(&link, "\x1b[2J");
    assert_eq!(all.next(), json!({"key": link, "text": "\x1b[2J"}));
    assert_eq!(links.next()["key"], link);
    assert_eq!(counted(&server, "a"), 4.0);
    assert_eq!(counted(&server, r#"Link \"Down\""#), 1.0);

    drop(server);
    let server = Tallyd::start_in(folder.path(), &[]);
    let mut telnet = Telnet::to(&server);
    telnet.set(&key("a", 2), "{}");
    telnet.set(&key("a", 5), "{}");
    assert_eq!(counted(&server, "a"), 1.0);
}

#[test]
fn a_condition_chooses_events_and_a_wrong_request_is_refused() {
    let server = Tallyd::start(&CACHE);
    let condition = "(status >= 500 OR SELF.`a b`) AND META().id NOT LIKE '%::4'";
    let mut follower = Follower::of(&server, &[("where", condition)]);
    let values = [
        "{}",
        r#"{"status":503}"#,
        "no JSON",
        r#"{"status":200}"#,
        r#"{"status":500}"#,
        r#"{"a b":true}"#,
    ];
    let mut telnet = Telnet::to(&server);
    for (number, value) in values.iter().enumerate() {
        telnet.set(&key("a", number), value);
    }
    assert_eq!(follower.next()["key"], key("a", 1));
    assert_eq!(follower.next()["key"], key("a", 5));

    for (name, value, status, words) in [
        ("where", "a = 1 LIMIT 1", 400, "column 7"),
        ("where", "COUNT(*) > 1", 400, "ggregate"),
        ("where", "EXISTS (SELECT 1 FROM default)", 400, "subquery"),
        ("where", &"1".repeat(8193), 400, "8 KiB"),
        ("were", "a", 400, "takes bucket, type, where"),
        ("bucket", "absent", 404, "no such bucket"),
    ] {
        let (found, mut reply) = Follower::ask(&server, &[(name, value)]);
        let message = reply.next()["error"].to_string();
        assert!(
            found == status && message.contains(words),
            "{found} {message}"
        );
    }

    assert_eq!(telnet.ask("bucket create b"), "OK");
    let mut follower = Follower::of(&server, &[("bucket", "b")]);
    telnet.set(&key("a", 9), "{}");
    assert_eq!(telnet.ask("bucket drop b"), "OK");
    assert_eq!(follower.next(), json!({"error": "no such bucket"}));
}

#[test]
fn followers_are_limited_and_a_slow_one_is_told_exactly_what_it_missed() {
    const EVENTS: u64 = 600;
    let server = Tallyd::start(&CACHE);
    let mut slow = Follower::of(&server, &[("type", "a")]);
    let idle = Vec::from_iter((1..64).map(|_| Follower::of(&server, &[("type", "b")])));
    assert_eq!(Follower::ask(&server, &[]).0, 503);

    let (mut telnet, value) = (Telnet::to(&server), json!("x".repeat(30_000)).to_string());
    for number in 0..EVENTS {
        assert_eq!(telnet.set(&key("a", number as usize), &value), "STORED");
    }
    assert!(metric(&server, "reserve_used_bytes") < 4e6);
    let (mut next, mut missed) = (0, 0);
    while next < EVENTS {
        let line = slow.next();
        match line["missed"].as_u64() {
            Some(count) => (next, missed) = (next + count, missed + count),
            None => {
                assert_eq!(line["key"], key("a", next as usize));
                next += 1;
            }
        }
    }
    assert!(next == EVENTS && missed > 0, "{next} {missed}");
    assert_eq!(metric(&server, "tail_missed_events_total"), missed as f64);
    drop((slow, idle));
    eventually("they have left", || {
        metric(&server, "tail_followers") == 0.0
    });
}

#[test]
fn types_past_the_limit_are_counted_together() {
    let server = Tallyd::start(&CACHE);
    let mut telnet = Telnet::to(&server);
    for event in 0..2 {
        for number in 0..510 {
            telnet.set(&key(&format!("t{number}"), event), "{}");
        }
    }
    let page = Response::get(&server, "/metrics", &[]).body;
    assert_eq!(page.matches("\ntallyd_events_total{").count(), 501);
    assert_eq!(counted(&server, "t499"), 2.0);
    assert_eq!(counted(&server, "__other__"), 20.0);
}

#[tokio::test]
async fn an_event_is_shown_only_once_it_is_safe() {
    let (folder, config) = (TempDir::new().unwrap(), Config::store());
    let (storage, compile) = (
        storage_in(folder.path(), &config),
        tallyd::query::compile_definition,
    );
    // No thread writes its log.
    let engine = Engine::recover(config, Arc::new(SystemClock), storage, compile).unwrap();
    let mut news = Database::from(engine.clone())
        .follow("default", None)
        .await
        .unwrap();
    let request = format!("set {} 0 0 2\r\n{{}}\r\n", key("a", 1));
    Session::new(Service::new(engine.clone(), Settings::default()))
        .run(request.as_bytes(), &mut Vec::new());

    assert!(
        timeout(Duration::from_millis(200), news.recv())
            .await
            .is_err()
    );
    engine.log().unwrap().write().unwrap();
    assert!(matches!(news.recv().await, Some(News::Events(_))));
}
