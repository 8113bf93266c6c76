//! `ingest`, `counts` and `last`, checked against what the text protocol shows.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Tallyd, tallyd};

/// Records with `"t":1434988800` fall in the hour 2015062216.
pub const INGEST: &str = "ingest --time-field t";

pub fn event(n: usize) -> String {
    format!(r#"{{"type":"E","t":1434988800,"n":{n}}}"#)
}

pub fn lines(numbers: impl IntoIterator<Item = usize>) -> String {
    numbers.into_iter().map(|n| event(n) + "\n").collect()
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn expect(&self, code: i32, notes: &[&str]) -> &str {
        assert_eq!(self.code, code, "{}", self.err);
        for note in notes {
            assert!(self.err.contains(note), "no {note:?} in:\n{}", self.err);
        }
        &self.out
    }
}

pub fn spawn(server: impl ToString, command: &str, variables: &[(&str, &str)]) -> Child {
    tallyd()
        .envs(variables.iter().copied())
        .args(command.split(' '))
        .args(["--server", &server.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn finish(child: Child) -> Ran {
    let output = child.wait_with_output().unwrap();
    Ran {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn run(server: &Tallyd, command: &str, input: impl AsRef<[u8]>) -> Ran {
    run_at(server.address, command, &[], input)
}

pub fn run_at(
    address: impl ToString,
    command: &str,
    variables: &[(&str, &str)],
    input: impl AsRef<[u8]>,
) -> Ran {
    let mut child = spawn(address, command, variables);
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        finish(child)
    })
}

/// The reply to one text or meta command.
pub fn ask(server: &Tallyd, command: &str) -> String {
    let mut stream = server.connect();
    stream
        .write_all(format!("{command}\r\nquit\r\n").as_bytes())
        .unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

fn get(server: &Tallyd, key: &str) -> Option<String> {
    let reply = ask(server, &format!("mg {key} v"));
    Some(reply.split_once("\r\n")?.1.strip_suffix("\r\n")?.into())
}

fn set(server: &Tallyd, suffix: &str, value: &str) {
    let command = format!("set E::2015062216::{suffix} 0 0 {}\r\n{value}", value.len());
    assert_eq!(ask(server, &command), "STORED\r\n");
}

#[test]
fn events_are_stored_as_given_and_printed_on_one_line() {
    let server = Tallyd::start(&[]);
    let pretty = "{\r\n  \"type\": \"E\",\r\n  \"t\": 1434988800.50,\r\n  \"s\": \" \u{9b}\"\r\n}";
    let input = format!("\u{feff}[\r\n{},\r\n\r\n{pretty}\r\n]", event(1));
    run(&server, INGEST, input).expect(0, &["2 stored, 0 rejected"]);
    assert_eq!(get(&server, "E::2015062216::counter").unwrap(), "2");
    assert_eq!(get(&server, "E::2015062216::1").unwrap(), event(1));
    assert_eq!(get(&server, "E::2015062216::2").unwrap(), pretty);
    let flat = r#"{"type": "E","t": 1434988800.50,"s": " \u009b"}"#;
    let last = run(&server, "last E --hour 2015062216", "");
    assert_eq!(last.expect(0, &[]), format!("{flat}\n{}", lines([1])));
}

#[test]
fn utf16_is_stored_as_utf8() {
    let server = Tallyd::start(&[]);
    let text = format!("\u{feff}{}", lines([1]));
    let input: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    run(&server, INGEST, input).expect(0, &[]);
    assert_eq!(get(&server, "E::2015062216::1").unwrap(), event(1));
}

#[test]
fn dotted_fields_zones_and_escapes_make_the_key() {
    let server = Tallyd::start(&[]);
    let nested = r#"{"log":{"level":"Link Down"},"t":"2015-06-22 18:41:44,747"}"#;
    let flat = r#"{"log.level":"Link Down","t":"2015-06-22T11:00:00-05:00"}"#;
    let command = format!("{INGEST} --type-field log.level --timezone Europe/Berlin");
    run(&server, &command, format!("{nested}\n{flat}")).expect(0, &[]);
    assert_eq!(get(&server, "Link%20Down::2015062216::1").unwrap(), nested);
    assert_eq!(get(&server, "Link%20Down::2015062216::2").unwrap(), flat);
}

#[test]
fn a_zone_abbreviation_is_read_by_the_time_zone_or_refused() {
    let server = Tallyd::start(&[]);
    let record = r#"{"type":"E","t":"Mon, 01 Jul 2024 10:04:05 CEST"}"#;
    run(&server, INGEST, record).expect(1, &["--timezone", "0 stored"]);
    run(
        &server,
        &format!("{INGEST} --timezone Europe/Berlin"),
        record,
    )
    .expect(0, &[]);
    assert_eq!(get(&server, "E::2024070108::1").unwrap(), record);
}

#[test]
fn bad_records_and_files_are_named_and_the_rest_go_in() {
    let server = Tallyd::start(&[]);
    let bad = "{\"type\":\n{\"t\":1}\n{\"type\":\"E\",\"t\":\"01/02/2015\"}\n{\"a\":nope}\n";
    let input = format!("{}{bad}{}{{\"type\":\"E", lines([1]), lines([2]));
    let notes = [
        "cannot read absent.jsonl",
        "stdin:2:1: invalid JSON",
        "stdin:3:1: no field \"type\"",
        "stdin:4:1: the time \"01/02/2015\" is ambiguous",
        "stdin:5:1: invalid JSON",
        "stdin:7:1: the input ends",
        "2 stored, 5 rejected",
    ];
    run(&server, &format!("{INGEST} absent.jsonl -"), input).expect(1, &notes);
    assert_eq!(
        run(&server, "last E --day 2015-06-22", "").out,
        lines([2, 1])
    );
}

#[test]
fn an_open_pipe_is_stored_promptly_and_ctrl_c_gives_the_summary() {
    let server = Tallyd::start(&[]);
    let mut child = spawn(server.address, INGEST, &[]);
    let mut stdin = child.stdin.take().unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    for n in 1..=3 {
        stdin.write_all(event(n).as_bytes()).unwrap();
        while get(&server, &format!("E::2015062216::{n}")).is_none() {
            assert!(Instant::now() < deadline, "event {n} was held back");
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    finish(child).expect(130, &["3 stored"]);
}

#[test]
fn a_lost_counter_overwrites_nothing_and_keeps_the_order() {
    let server = Tallyd::start(&[]);
    set(&server, "1", &event(1));
    set(&server, "2", &event(2));
    run(&server, INGEST, lines(3..=7)).expect(0, &["5 stored"]);
    assert_eq!(
        run(&server, "last E --hour 2015062216", "").out,
        lines((1..=7).rev())
    );
}

#[test]
fn a_lost_counter_passes_all_its_old_events() {
    let server = Tallyd::start(&[]);
    run(&server, INGEST, lines(1..=5000)).expect(0, &[]);
    assert_eq!(ask(&server, "delete E::2015062216::counter"), "DELETED\r\n");
    run(&server, INGEST, lines([5001])).expect(0, &["1 stored"]);
    assert_eq!(get(&server, "E::2015062216::5001"), Some(event(5001)));
    assert_eq!(get(&server, "E::2015062216::counter").unwrap(), "5001");
}

#[test]
fn racing_writers_use_every_number_once() {
    let server = Tallyd::start(&[]);
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let (server, input) = (&server, lines(writer * 5000..(writer + 1) * 5000));
            scope.spawn(move || run(server, INGEST, input).expect(0, &[]).len());
        }
    });
    let all = run(&server, "last E --hour 2015062216 --all", "");
    let mut stored: Vec<_> = all.out.lines().collect();
    stored.sort_by_key(|line| (line.len(), *line));
    assert!(stored.into_iter().eq(lines(0..20_000).lines()));
    assert_eq!(all.err, "");
}

#[test]
fn an_oversized_event_is_reported_and_not_counted() {
    let server = Tallyd::start(&["-I", "1m"]);
    let big = event(0).replace(":0", &format!(":\"{}\"", "x".repeat(8 << 20)));
    let input = format!("{}{big}\n{}", lines([1]), lines([2]));
    run(&server, INGEST, input).expect(1, &["stdin:2:1", "too large", "2 stored, 1 rejected"]);
    assert_eq!(get(&server, "E::2015062216::counter").unwrap(), "2");
}

#[test]
fn a_full_server_stops_the_run() {
    let server = Tallyd::start(&["-m", "4", "--cache", "-M"]);
    let ran = run(&server, INGEST, lines(0..100_000));
    ran.expect(1, &["out of memory", "the server is full"]);
    let stored = run(&server, "last E --hour 2015062216 --all", "")
        .out
        .lines()
        .count();
    ran.expect(1, &[&format!("\n{stored} stored")]);
}

#[test]
fn counts_include_event_zero() {
    let server = Tallyd::start(&[]);
    run(
        &server,
        INGEST,
        lines(1..=3) + r#"{"type":"E","t":1434931200}"#,
    )
    .expect(0, &[]);
    set(&server, "0", &event(0));
    let json = run(&server, "counts E --day 2015-06-22 --json", "").out;
    let report: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(report["total"], 5);
    assert_eq!(
        report["hours"][16],
        serde_json::json!({"hour": "2015062216", "count": 4})
    );
    let bars = run(&server, "counts E --day 2015-06-22", "").out;
    assert_eq!(bars.lines().count(), 26);
    assert!(
        bars.contains(&format!("\n15:00  0\n16:00  4  {}\n", "█".repeat(50))),
        "{bars}"
    );
}

#[test]
fn last_reads_past_gaps_and_names_them() {
    let server = Tallyd::start(&[]);
    set(&server, "counter", "9");
    for n in [0, 2, 6] {
        set(&server, &n.to_string(), &event(n));
    }
    set(&server, "5", "plain\ntext");
    let notes = ["::7 to 9\n", "::5 is not JSON", "::3 to 4\n", "::1\n"];
    let expected = lines([6]) + "\"plain\\ntext\"\n" + &lines([2, 0]);
    assert_eq!(
        run(&server, "last E --hour 2015062216", "").expect(0, &notes),
        expected
    );
    assert_eq!(
        run(&server, "last E --day 2015-06-22 -n 1", "").out,
        lines([6])
    );
}

#[test]
fn a_huge_counter_does_not_hang_last() {
    let server = Tallyd::start(&[]);
    set(&server, "counter", &u64::MAX.to_string());
    set(&server, "3", &event(3));
    let last = run(&server, "last E --hour 2015062216", "");
    assert_eq!(
        last.expect(1, &["not searched: E::2015062216::100001 to"]),
        lines([3])
    );
}

#[test]
fn a_closed_stdout_is_quiet() {
    let server = Tallyd::start(&[]);
    run(&server, INGEST, lines(0..10_000)).expect(0, &[]);
    let mut child = spawn(server.address, "last E --hour 2015062216 --all", &[]);
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), event(9999));
    let ran = finish(child);
    assert_eq!((ran.code, &*ran.err), (0, ""));
}

#[test]
fn a_silent_or_foreign_server_is_named() {
    for (answer, note) in [
        ("", "no answer for 1s"),
        ("HTTP/1.1 400\r\n", "binary protocol"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let timeout = if answer.is_empty() { "1s" } else { "60s" };
        let child = spawn(
            &address,
            &format!("counts E --day 2015-06-22 --timeout {timeout}"),
            &[],
        );
        let (mut stream, _) = listener.accept().unwrap();
        stream.write_all(answer.as_bytes()).unwrap();
        finish(child).expect(1, &[&address, note]);
    }
}
