//! `keys`, `lru_crawler metadump` and `stats cachedump`.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use crate::support::{Tallyd, Telnet};

/// In order, so that a sorted listing can be compared with it.
const HOSTILE_KEYS: [&[u8]; 6] = [
    b"\0\x1b[2J\xff",
    b"END",
    b"Link Down",
    b"a\r\nEND\r\n",
    b"b [1 b; 0 s]\r\nITEM forged",
    b"c exp=-1\nkey=forged",
];

/// The lines that `request` lists for the hostile keys: one each, all printable.
fn list_hostile_keys(request: &str) -> Vec<String> {
    let server = Tallyd::start(&[]);
    let mut client = Telnet::to(&server);
    for key in HOSTILE_KEYS {
        let key = BASE64_STANDARD.encode(key);
        assert_eq!(client.ask(&format!("ms {key} 1 b\r\nv")), "HD");
    }
    let lines = client.list(request);
    assert_eq!(lines.len(), HOSTILE_KEYS.len(), "{lines:?}");
    assert!(lines.concat().bytes().all(|b| matches!(b, b' '..=b'~')));
    assert_eq!(client.ask("mn"), "MN");
    lines
}

/// The keys in `lines`, each of which is `prefix`, a percent-encoded key and perhaps more words.
fn keys_in(lines: &[String], prefix: &str) -> Vec<Vec<u8>> {
    let key = |line: &String| {
        let rest = line.strip_prefix(prefix).unwrap();
        percent_decode_str(rest.split(' ').next().unwrap()).collect()
    };
    let mut keys: Vec<_> = lines.iter().map(key).collect();
    keys.sort();
    keys
}

#[test]
fn no_key_forges_a_line() {
    for (request, prefix) in [
        ("keys", "KEY "),
        ("lru_crawler metadump all", "key="),
        ("stats cachedump 1 0", "ITEM "),
    ] {
        assert_eq!(keys_in(&list_hostile_keys(request), prefix), HOSTILE_KEYS);
    }
}

#[test]
fn keys_takes_a_prefix_and_a_limit() {
    let server = Tallyd::start(&[]);
    let mut client = Telnet::to(&server);
    for key in ["user::1", "user::2", "user::3", "user::4", "cart::1"] {
        client.set(key, "v");
    }
    client.ask("touch user::4 -1");
    let users = keys_in(&client.list("keys user::"), "KEY ");
    assert_eq!(users, [b"user::1", b"user::2", b"user::3"]);
    assert_eq!(client.list("keys user:: 2").len(), 2);
    assert_eq!(client.list("keys nobody").len(), 0);
}

#[test]
fn dumps_give_the_expiry_and_size() {
    let server = Tallyd::start(&[]);
    let mut client = Telnet::to(&server);
    client.ask("set k 0 4000000000 5\r\nhello");
    let items = client.list("stats cachedump 1 0");
    assert_eq!(items, ["ITEM k [5 b; 4000000000 s]"]);
    assert!(client.list("lru_crawler metadump all")[0].starts_with("key=k exp=4000000000 "));
    client.ask("touch k 0");
    assert!(client.list("lru_crawler metadump all")[0].starts_with("key=k exp=-1 "));
}

#[test]
fn an_unread_listing_stalls_nobody_and_misses_nothing() {
    // About 12 MB of listing, which is more than the sockets hold.
    const KEYS: usize = 40_000;
    let key = |number: usize| format!("{number:0250}");
    let server = Tallyd::start(&["-t", "1"]);
    let (mut lister, mut writer) = (Telnet::to(&server), Telnet::to(&server));
    for number in 0..KEYS {
        lister.send(format!("set {} 0 0 1 noreply\r\nv\r\n", key(number)));
    }
    let mut lines = vec![lister.ask("lru_crawler metadump all")];

    for number in (0..KEYS).step_by(20) {
        assert_eq!(writer.set(&key(number), "w"), "STORED");
    }

    lines.extend(std::iter::repeat_with(|| lister.line()).take_while(|line| line != "END"));
    let expected = (0..KEYS).map(|number| key(number).into_bytes());
    assert!(keys_in(&lines, "key=").into_iter().eq(expected));
}
