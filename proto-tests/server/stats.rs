//! Statistics are true. Their meanings are those in memcached's protocol.txt.

use std::time::SystemTime;

use crate::support::{Tallyd, Telnet, eventually};

#[test]
fn commands_are_counted_until_a_reset() {
    let server = Tallyd::start(&["-t", "2"]);
    // Two connections, so that the counts of different threads must be added up.
    let (mut client, mut observer) = (Telnet::to(&server), Telnet::to(&server));
    observer.set("gone", "v");
    client.set("n", "5");
    let cas = client.list("gets n")[0].replace("VALUE n 0 1 ", "");
    client.list("get n absent missing");
    for (request, reply) in [
        (format!("cas n 0 0 1 {cas}\r\n6").as_str(), "STORED"),
        (format!("cas n 0 0 1 {cas}\r\n7").as_str(), "EXISTS"),
        ("cas absent 0 0 1 1\r\n7", "NOT_FOUND"),
        ("incr n 1", "7"),
        ("incr n 1", "8"),
        ("incr absent 1", "NOT_FOUND"),
        ("decr n 1", "7"),
        ("decr absent 1", "NOT_FOUND"),
        ("touch n 0", "TOUCHED"),
        ("touch absent 0", "NOT_FOUND"),
        ("delete gone", "DELETED"),
        ("delete gone", "NOT_FOUND"),
    ] {
        assert_eq!(client.ask(request), reply);
    }

    let counts = [
        ("cmd_get", 4),
        ("get_hits", 2),
        ("get_misses", 2),
        ("cmd_set", 5),
        ("cas_hits", 1),
        ("cas_badval", 1),
        ("cas_misses", 1),
        ("incr_hits", 2),
        ("incr_misses", 1),
        ("decr_hits", 1),
        ("decr_misses", 1),
        ("cmd_touch", 2),
        ("touch_hits", 1),
        ("touch_misses", 1),
        ("delete_hits", 1),
        ("delete_misses", 1),
        ("total_items", 3),
    ];
    for (name, count) in counts {
        assert_eq!(observer.stat(name), count, "{name}");
    }
    assert_eq!(observer.ask("stats reset"), "RESET");
    for (name, _) in counts {
        assert_eq!(client.stat(name), 0, "{name} after a reset");
    }
    assert_eq!(client.stat("curr_items"), 1);
}

#[test]
fn items_and_bytes_follow_what_is_stored() {
    let server = Tallyd::start(&[]);
    let mut client = Telnet::to(&server);
    for key in ["a", "b", "c"] {
        client.set(key, &"x".repeat(100_000));
    }
    client.get("a");
    assert_eq!(client.stat("curr_items"), 3);
    assert!((300_000..400_000).contains(&client.stat("bytes")));
    assert!((300_000..301_000).contains(&client.stat("bytes_read")));
    assert!((100_000..120_000).contains(&client.stat("bytes_written")));
    for (group, suffix) in [("items", ":number"), ("slabs", ":used_chunks")] {
        let stats = client.stats(group);
        let classes = stats.iter().filter(|(name, _)| name.ends_with(suffix));
        let items: u64 = classes.map(|(_, n)| n.parse::<u64>().unwrap()).sum();
        assert_eq!(items, 3, "{stats:?}");
    }

    client.set("a", "x");
    client.ask("delete b");
    assert_eq!(client.stat("curr_items"), 2);
    assert!((100_000..150_000).contains(&client.stat("bytes")));
}

#[test]
fn connections_are_counted() {
    let server = Tallyd::start(&[]);
    let mut clients: Vec<_> = (0..3).map(|_| Telnet::to(&server)).collect();
    for client in &mut clients {
        assert_eq!(client.ask("mn"), "MN");
    }
    assert_eq!(clients[0].stat("curr_connections"), 3);
    clients.truncate(1);
    eventually("two close", || clients[0].stat("curr_connections") == 1);
    assert_eq!(clients[0].stat("total_connections"), 3);
}

#[test]
fn the_process_describes_itself() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let before = now();
    let server = Tallyd::start(&["-m", "100", "-t", "3"]);
    let stats = Telnet::to(&server).stats("");
    assert_eq!(stats["pid"], server.child.id().to_string());
    assert_eq!(stats["threads"], "3");
    assert_eq!(stats["limit_maxbytes"], "104857600");
    assert_eq!(stats["tallyd_version"], env!("CARGO_PKG_VERSION"));
    assert!((before - 1..=now() + 1).contains(&stats["time"].parse().unwrap()));
    // memcached_exporter reads these as seconds, a dot and microseconds.
    for name in ["rusage_user", "rusage_system"] {
        assert_eq!(stats[name].split_once('.').unwrap().1.len(), 6);
    }
}

#[test]
fn conns_lists_each_socket_while_it_is_open() {
    let server = Tallyd::start(&[]);
    let (mut idle, mut observer) = (Telnet::to(&server), Telnet::to(&server));
    idle.ask("version");
    let mut states = || {
        let conns = observer.stats("conns").into_iter();
        let states = conns.filter_map(|(name, state)| name.ends_with(":state").then_some(state));
        let mut states: Vec<_> = states.collect();
        states.sort();
        states
    };
    eventually("both clients are listed", || {
        states() == ["conn_listening", "conn_parse_cmd", "conn_waiting"]
    });
    drop(idle);
    eventually("the closed one is gone", || {
        states() == ["conn_listening", "conn_parse_cmd"]
    });
    let conns = observer.stats("conns");
    assert!(conns["1:addr"].starts_with("tcp:127.0.0.1:"), "{conns:?}");
}
