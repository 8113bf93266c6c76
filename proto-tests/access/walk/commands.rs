//! The data port's commands. Those of an admin name things that are absent, where they can.

use std::net::TcpStream;

use tallyd::protocol::binary::wire::Opcode;

use super::Need::{Admin, Login, Monitor, Read, Role, Store, Write};
use super::*;

const NO_ACCESS: u16 = 0x24;

#[rustfmt::skip]
const TEXT: &[(Need, &[&str])] = &[
    (Read, &["get k", "gets k", "mg k v", "me k", "keys", "types", "counters", "catalog",
        "stats cachedump 1 0", "lru_crawler metadump all", "lru_crawler mgdump all"]),
    (Store, &["set x 0 0 1\r\n1", "add x 0 0 1\r\n1", "replace x 0 0 1\r\n1", "append x 0 0 1\r\n1",
        "prepend x 0 0 1\r\n1", "cas x 0 0 1 1\r\n1", "touch x 0", "delete x", "ms x 1 T9\r\n1", "md x"]),
    (Write, &["gat 0 k", "gats 0 k", "incr x 1", "decr x 1", "ma x", "mg k T0", "mg x N9", "mg k R9"]),
    (Login, &["version", "help", "bucket", "scope", "collection", "stats", "stats buckets", "stats collections"]),
    (Monitor, &["stats settings", "stats items", "stats slabs", "stats conns", "stats sizes", "cluster",
        "compact status"]),
    (Admin, &["flush_all 4000000000", "verbosity 1", "stats reset", "compact",
        "bucket create logs", "bucket drop x", "bucket flush x", "bucket quota x 1", "bucket retention x 1",
        "bucket maxttl x 1", "bucket flushing x off", "scope create x:y", "scope drop x:y", "collection create x:y:z",
        "collection drop x:y:z", "collection maxttl x:y:z 1", "cluster remove x:1", "cluster recover",
        "users", "users hashes", r#"user {"drop":"x"}"#, r#"user {"put":[]}"#,
        r#"user {"set":{"name":"x"}}"#, r#"user {"set":{"name":"root","roles":["admin"]}}"#]),
];

/// All that answers `request`.
pub fn exchange(telnet: &mut Telnet, request: &str) -> String {
    telnet.send(format!("{request}\r\nmn\r\n"));
    let lines = std::iter::repeat_with(|| telnet.line());
    Vec::from_iter(lines.take_while(|line| line != "MN")).join("\n")
}

#[test]
fn the_walk_has_every_verb() {
    let requests = TEXT.iter().flat_map(|(_, requests)| *requests);
    let words = Vec::from_iter(requests.flat_map(|it| it.split(' ')).chain(["mn", "quit"]));
    let table = include_str!("../../../src/protocol/text/table.rs");
    for row in table.lines().filter(|line| line.trim().starts_with("b\"")) {
        for word in row.split('"').skip(1).step_by(2) {
            assert!(words.contains(&word), "{row}");
        }
    }
}

pub(super) fn walk_text(server: &Tallyd, person: &Person) {
    for place in PLACES {
        let mut telnet = person.telnet(server);
        let selected = telnet.ask(&format!("bucket {place}"));
        let may_enter = match place.contains(':') {
            true => person.places().any(|it| it == *place),
            false => person.may(Role, place),
        };
        person.check(may_enter, place, &selected);
        for &(need, requests) in TEXT {
            // One who is turned away stays in `default`, where only a role on `*` reaches.
            let is_allowed = match need {
                Read | Store | Write => may_enter && person.may(need, place),
                _ if *place == LOGS => person.may(need, place),
                _ => continue,
            };
            for request in requests {
                person.check(is_allowed, request, &exchange(&mut telnet, request));
            }
        }
    }
}

/// The lengths of its extras, its key if it is not an item's, and its value. `None` for those that
/// need no login, which `logins.rs` has.
#[rustfmt::skip]
fn row(opcode: Opcode) -> Option<(Need, usize, Option<&'static str>, &'static str)> {
    use Opcode::*;
    Some(match opcode {
        Version | Quit | QuitQ | Hello | ErrorMap | SaslListMechanisms | SaslAuth | SaslStep => return None,
        Get | GetQ | GetK | GetKQ | GetReplica | GetMeta | SubdocLookup => (Read, 0, None, ""),
        Set | SetQ | Add | AddQ | Replace | ReplaceQ => (Store, 8, None, "1"),
        Append | AppendQ | Prepend | PrependQ | Delete | DeleteQ => (Store, 0, None, ""),
        Touch | AppendEvents => (Store, 4, None, ""),
        Increment | IncrementQ | Decrement | DecrementQ => (Write, 20, None, ""),
        Gat | GatQ | GatK | GatKQ => (Write, 4, None, ""),
        GetAndLock | Unlock | SubdocMutate => (Write, 0, None, ""),
        Noop | Stat | ClusterConfig => (Login, 0, Some(""), ""),
        SelectBucket => (Role, 0, Some("BUCKET"), ""),
        Manifest => (Role, 0, Some(""), ""),
        CollectionId => (Role, 0, Some(""), "not a name"),
        Observe => (Role, 0, Some(""), "12345678"),
        ScanCancel => (Role, 16, Some(""), ""),
        ScanCreate => (Read, 0, Some(""), r#"{"collection":"ID","range":{"start":"AA==","end":"/w=="}}"#),
        ScanContinue => (Read, 28, Some(""), ""),
        ReadKept => (Read, 0, Some("absent"), ""),
        AddKept => (Admin, 0, Some("absent"), "x"),
        // A flush has no way to miss, but this one is not due for decades.
        Flush | FlushQ => (Admin, 4, Some(""), ""),
    })
}

/// A connection in the bucket of `place`, if the person may enter that.
pub fn connect_as(server: &Tallyd, name: &str, place: &str, has_collections: bool) -> TcpStream {
    let mut stream = server.connect();
    let features: &[u8] = if has_collections { &[0, 0x12] } else { &[] };
    call(
        &mut stream,
        Packet::request("hello", "walk").value(features),
    );
    assert_eq!(call(&mut stream, plain(name, PASSWORD)).status, 0);
    call(&mut stream, Packet::request("select", bucket_of(place)));
    stream
}

pub fn collection_id(server: &Tallyd, place: &str) -> u8 {
    let name = place.split_once(':').map_or(".".into(), |it| dotted(it.1));
    let mut stream = connect_as(server, "app", place, true);
    call(&mut stream, Packet::request("0xbb", "").value(name)).extras[11]
}

/// The refusal of `request`, if there is one. A quiet command may have no reply at all.
fn refusal_of(stream: &mut TcpStream, request: Packet) -> String {
    let end = Packet::request("version", "");
    std::io::Write::write_all(stream, &[request.encode(), end.encode()].concat()).unwrap();
    let replies = std::iter::repeat_with(|| Packet::read_reply(stream).unwrap());
    let replies = Vec::from_iter(replies.take_while(|reply| reply.opcode != end.opcode));
    let refusal = replies.into_iter().find(|reply| reply.status == NO_ACCESS);
    refusal.map_or(String::new(), |it| String::from_utf8(it.value).unwrap())
}

pub(super) fn walk_binary(server: &Tallyd, person: &Person) {
    let with_prefix = PLACES.iter().map(|&place| (place, true));
    for (place, has_prefix) in with_prefix.chain([(LOGS, false), (SECRET, false)]) {
        let mut stream = connect_as(server, person.name, place, has_prefix);
        // One who is turned away stays in `default`, which has no named collection.
        if !person.may(Role, place) && place.contains(':') {
            continue;
        }
        let id = collection_id(server, place);
        for opcode in (0..=255).filter_map(Opcode::from_repr) {
            let Some((need, extras, key, value)) = row(opcode) else {
                continue;
            };
            let mut request = Packet::request(&format!("{:#x}", opcode as u8), "");
            request.key = match key {
                Some(key) => key.replace("BUCKET", bucket_of(place)).into(),
                None if has_prefix => vec![id, b'x'],
                None => vec![b'x'],
            };
            request.value = value.replace("ID", &format!("{id:x}")).into();
            request.extras = vec![if need == Admin { 0xf0 } else { 0 }; extras];
            let names_place = key.is_none() || opcode == Opcode::ScanCreate;
            let place = if names_place { place } else { bucket_of(place) };
            let refusal = refusal_of(&mut stream, request);
            person.check(
                person.may(need, place),
                &format!("{opcode:?} in {place}"),
                &refusal,
            );
        }
    }
}
