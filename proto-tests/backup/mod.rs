//! `dump` and `restore`, checked against what the servers themselves show.

mod catalog;
mod counters;
mod files;
mod memcached;
mod round_trip;

use std::io::{BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::UNIX_EPOCH;

use tempfile::NamedTempFile;

use crate::events::{Ran, run, run_at};
use crate::support::{Packet, Tallyd, Telnet, connect};

const HEADER: &str = r#"{"format":"tallyd-dump","version":2,"catalog_lines":1}
{"catalog":"bucket","name":"default"}"#;

/// A dump of these lines, laid out as `docs/backup.md` says.
fn dump_of(lines: &[impl AsRef<str>]) -> String {
    let items: String = lines
        .iter()
        .map(|line| format!("{}\n", line.as_ref()))
        .collect();
    format!(
        "{HEADER}\n{items}{{\"end\":{{\"items\":{}}}}}\n",
        lines.len()
    )
}

fn dump(address: SocketAddr) -> String {
    run_at(address, "dump", &[], "")
        .expect(0, &["dumped"])
        .into()
}

fn restore_file(server: &Tallyd, command: &str, dump: impl AsRef<[u8]>) -> Ran {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(dump.as_ref()).unwrap();
    run(server, &format!("{command} {}", file.path().display()), "")
}

fn telnet(address: SocketAddr) -> Telnet {
    Telnet(BufReader::new(connect(address)))
}

fn now() -> u32 {
    UNIX_EPOCH.elapsed().unwrap().as_secs() as u32
}

fn call(stream: &mut TcpStream, request: Packet) -> Packet {
    stream.write_all(&request.encode()).unwrap();
    Packet::read_reply(stream).unwrap()
}

/// Sets `filler0` and so on, each to 100 bytes.
fn fill(telnet: &mut Telnet, count: usize) {
    let set = |n| format!("set filler{n} 0 0 100 noreply\r\n{n:0100}\r\n");
    telnet.send((0..count).map(set).collect::<String>());
    assert_eq!(telnet.ask("mn"), "MN");
}

/// Keys, values and flags that are awkward for JSON or for the text protocols.
fn awkward_items() -> Vec<(Vec<u8>, Vec<u8>, u32)> {
    let mut items = vec![
        ("Café".into(), "{\"a\":\n\"é\\\"}".into(), 0),
        (
            "a b\r\nflush_all\r\n".into(),
            "END\r\nMN\r\n".into(),
            u32::MAX,
        ),
        ("empty".into(), vec![], 1),
        ("100%25+".into(), (0..=255).collect(), 2),
        (vec![b' '; 186], "the longest in base64".into(), 3),
        (vec![b' '; 187], "only binary can name it".into(), 4),
        (vec![0xff; 250], "\u{9b}2J".into(), 5),
        ("large".into(), vec![0xfe; 900_000], 6),
        ("words::counter".into(), "not a number".into(), 7),
        ([&[b' '; 200], &b"::counter"[..]].concat(), "12".into(), 8),
    ];
    items.extend((0..=255).map(|byte| (vec![b'k', byte, b'k'], vec![byte], byte.into())));
    items
}

/// Fills the server at `source`, moves that into a new tallyd, and compares.
fn assert_everything_moves(source: SocketAddr) {
    let deadline = now() + 40 * 86_400;
    let mut stream = connect(source);
    for (key, value, flags) in awkward_items() {
        let expiry = if flags % 2 == 0 { deadline } else { 0 };
        let set = Packet::request("set", key).extra(flags).extra(expiry);
        assert_eq!(call(&mut stream, set.value(value)).status, 0);
    }
    fill(&mut telnet(source), 5000);
    let listing = |address| {
        let lines = telnet(address).list("lru_crawler metadump hash");
        let key_and_expiry = |line: &String| line.split(" la=").next().unwrap().to_owned();
        let keys = lines.iter().filter(|line| *line != "OK");
        let mut lines: Vec<_> = keys.map(key_and_expiry).collect();
        lines.sort();
        lines
    };

    let text = dump(source);
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    for is_piped in [true, false] {
        let target = Tallyd::start(&[]);
        let ran = match is_piped {
            true => run(&target, "restore", &text),
            false => restore_file(&target, "restore", &text),
        };
        ran.expect(0, &["5266 restored in"]);
        let mut stream = target.connect();
        for (key, value, flags) in awkward_items() {
            let reply = call(&mut stream, Packet::request("get", key.clone()));
            assert_eq!(reply.extras, flags.to_be_bytes(), "{key:?}");
            assert!(reply.value == value, "{key:?}");
        }
        assert_eq!(listing(target.address), listing(source));
    }
}
