//! The subcommands with several servers. One node, reached by two ways, stands in for a cluster.

pub mod proxy;

use std::io::BufReader;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use tallyd::engine::Config;
use tallyd::node::{HttpConfig, Node, NodeConfig};

use crate::events::{INGEST, Ran, event, lines, run_at};
use crate::support::{Telnet, connect, tallyd};
use proxy::Failure::{self, *};
use proxy::Proxy;

const LAST: &str = "last E --hour 2015062216 --all";
const MOVED_ON: &str = "trying the next server";
/// The key of the request that carries events, and how a binary add begins.
const EVENTS: &[u8] = b"::next";
pub const QUIET_ADD: &[u8] = b"\x80\x12\x00";

struct Site(Node);

impl Site {
    fn start() -> Site {
        let http = HttpConfig {
            addresses: vec![(Ipv4Addr::LOCALHOST, 0).into()],
            ..HttpConfig::default()
        };
        Site(
            Node::start(NodeConfig {
                http,
                ..NodeConfig::new(Config::store())
            })
            .unwrap(),
        )
    }

    fn with_events(count: usize) -> Site {
        let site = Site::start();
        site.run(INGEST, &lines(0..count)).expect(0, &[]);
        site
    }

    fn address(&self) -> SocketAddr {
        self.0.addresses()[0]
    }

    fn telnet(&self) -> Telnet {
        Telnet(BufReader::new(connect(self.address())))
    }

    fn run(&self, command: &str, input: &str) -> Ran {
        run_at(self.address(), command, &[], input)
    }

    /// Runs a command whose first server fails at `trigger`.
    fn run_failing(&self, command: &str, input: &str, trigger: &[u8], failure: Failure) -> Ran {
        let server = match command.starts_with("query") {
            true => self.0.http_addresses()[0],
            false => self.address(),
        };
        let proxy = Proxy::start(server, trigger, failure);
        let ran = run_at(format!("{},{server}", proxy.address), command, &[], input);
        assert!(proxy.has_failed(), "{command}: {}", ran.err);
        ran
    }

    /// The sorted lines of a dump, without its header.
    fn dumped(&self) -> Vec<String> {
        sorted_items(self.run("dump", "").expect(0, &[]))
    }
}

fn sorted_items(dump: &str) -> Vec<String> {
    let mut lines: Vec<String> = dump.lines().skip(1).map(String::from).collect();
    lines.sort();
    lines
}

/// A binary reply to a pipeline's first request.
pub fn status(code: u8) -> Vec<u8> {
    let mut reply = vec![0; 24];
    (reply[0], reply[7]) = (0x81, code);
    reply
}

fn no_majority() -> Failure {
    Refuse(b"SERVER_ERROR no majority of the nodes answers\r\n".into())
}

/// A server that is dead: the client's end of a connection holds the port, and nothing listens.
fn dead(site: &Site) -> (SocketAddr, impl Sized + use<>) {
    let stream = connect(site.address());
    (stream.local_addr().unwrap(), stream)
}

#[test]
fn every_subcommand_passes_over_dead_and_hung_servers() {
    let (site, hung) = (
        Site::with_events(1),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let (dead, _held) = dead(&site);
    let servers = format!("{dead}, {},{}", hung.local_addr().unwrap(), site.address());
    let dump = site.run("dump", "").out;
    let cases = [
        ("health", "", "healthy"),
        ("bucket list", "", "default"),
        ("counts E --day 2015-06-22 --json", "", r#""total":1,"#),
        (LAST, "", &event(0)),
        ("dump", "", "E::2015062216::1"),
        ("query --json", "SELECT RAW 6 * 7", "42"),
        ("restore --merge", &dump, ""),
        ("ingest --type Other --ttl 1h", "{}", ""),
    ];
    std::thread::scope(|scope| {
        for (command, input, expected) in cases {
            let servers = &servers;
            // A command that waited for the hung server would outlast any test run.
            scope.spawn(move || {
                let ran = run_at(servers, command, &[("TALLYD_TIMEOUT", "1d")], input);
                assert!(ran.expect(0, &[]).contains(expected), "{command}");
            });
        }
    });
}

#[test]
fn servers_come_from_repeated_flags_or_the_variable() {
    let site = Site::start();
    let (dead, _held) = dead(&site);
    let (dead, live) = (dead.to_string(), site.address().to_string());
    let repeated = tallyd()
        .args(["health", "--server", &live, "--server", &dead])
        .output();
    let variable = tallyd()
        .arg("health")
        .env("TALLYD_SERVER", format!("{dead},{live}"))
        .output();
    for output in [repeated, variable] {
        assert_eq!(output.unwrap().stdout, b"healthy\n");
    }
    run_at(live + ",", "health", &[], "").expect(2, &["expected HOST:PORT"]);
}

#[test]
fn the_error_names_every_servers_cause() {
    let (site, hung) = (Site::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let ((dead, _held), hung) = (dead(&site), hung.local_addr().unwrap());
    let causes = [
        &*format!("{dead}: cannot connect"),
        &format!("{hung}: no answer for 1s"),
    ];
    run_at(format!("{dead},{hung}"), "health --timeout 1s", &[], "").expect(1, &causes);

    let proxies = [(); 2].map(|()| Proxy::start(site.address(), b"::counter", LoseRequest));
    let [a, b] = proxies.map(|proxy| proxy.address);
    let ran = run_at(format!("{a},{b}"), LAST, &[], "");
    ran.expect(1, &[]);
    let error = ran.err.lines().last();
    assert!(
        [a, b]
            .iter()
            .all(|server| error.unwrap().contains(&format!("{server}: ")))
    );
}

#[test]
fn last_prints_each_event_once() {
    let site = Site::with_events(300);
    for failure in [
        LoseRequest,
        CutReplies(0),
        CutReplies(5_000),
        Refuse(status(0x86)),
        Hang,
    ] {
        let command = format!("{LAST} --timeout 2s");
        let ran = site.run_failing(&command, "", b"::300", failure);
        assert_eq!(ran.expect(0, &[MOVED_ON]), lines((0..300).rev()));
        assert!(!ran.err.contains("gap"), "{}", ran.err);
    }
}

#[test]
fn ingest_neither_loses_nor_doubles_an_event() {
    // Identical events must not be taken for one another.
    let input = lines((0..20).map(|n| n / 2));
    for failure in [
        LoseRequest,
        Refuse(status(0x86)),
        CutReplies(0),
        Misanswer(status(0xa3)),
    ] {
        let site = Site::start();
        let ran = site.run_failing(INGEST, &input, EVENTS, failure);
        ran.expect(0, &[MOVED_ON, "20 stored, 0 rejected"]);
        assert!(!ran.err.contains("gaps"), "{}", ran.err);
        assert_eq!(site.run(LAST, "").out, lines((0..20).rev().map(|n| n / 2)));
        assert_eq!(site.telnet().get("E::2015062216::counter").unwrap(), "20");
    }
}

#[test]
fn a_dump_holds_each_item_once() {
    let site = Site::start();
    site.run("bucket create other", "").expect(0, &[]);
    site.run(&format!("{INGEST} --bucket other"), &lines(0..2_000))
        .expect(0, &[]);
    site.run(INGEST, &lines(0..300)).expect(0, &[]);
    let whole = site.dumped();
    let cases: [(&[u8], _); 7] = [
        (b"catalog", CutReplies(5)),
        (b"metadump", CutReplies(3_000)),
        (b"metadump", no_majority()),
        (b"mg E::", CutReplies(100)),
        (b"mg E::", no_majority()),
        (b"mg E::2015062216::1999 ", CutReplies(1)),
        (b"::counter", CutReplies(1)),
    ];
    for (trigger, failure) in cases {
        let ran = site.run_failing("dump", "", trigger, failure);
        assert_eq!(sorted_items(ran.expect(0, &[MOVED_ON])), whole);
    }
}

#[test]
fn a_restore_resends_its_unanswered_writes() {
    let source = Site::with_events(300);
    let dump = source.run("dump", "").out;
    for trigger in [&b"bucket create"[..], b"mg E::", QUIET_ADD, b"2216::300"] {
        for failure in [LoseRequest, CutReplies(0)] {
            let site = Site::start();
            let ran = site.run_failing("restore --bucket copy", &dump, trigger, failure);
            ran.expect(0, &[MOVED_ON, "301 restored in"]);
            let restored = site.run(&format!("{LAST} --bucket copy"), "");
            assert_eq!(restored.out, lines((0..300).rev()));
        }
    }
}

#[test]
fn a_resent_write_does_not_take_another_value_for_its_own() {
    let dump = Site::with_events(3).run("dump", "").out;
    let site = Site::start();
    site.telnet().set("E::2015062216::2", "mine");
    let ran = site.run_failing("restore --merge", &dump, b"2216::2", CutReplies(0));
    ran.expect(0, &["3 restored, 1 already there"]);
    assert_eq!(site.telnet().get("E::2015062216::2").unwrap(), "mine");
}

#[test]
fn a_bucket_is_dropped_again_only_if_nothing_was_done() {
    let site = Site::start();
    let ran = site.run_failing("bucket create b", "", b"create", CutReplies(0));
    ran.expect(1, &["may have been made"]);
    let unknown = Refuse(b"SERVER_ERROR the outcome is unknown\r\n".into());
    site.run_failing("bucket drop b", "", b"drop", unknown)
        .expect(1, &["may have been made"]);
    assert_eq!(site.run("bucket list", "").out, "b\ndefault\n");
    site.run_failing("bucket drop b", "", b"drop", no_majority())
        .expect(0, &[MOVED_ON]);
    let ran = site.run_failing("bucket list", "", b"bucket", CutReplies(18));
    assert_eq!(ran.expect(0, &[MOVED_ON]), "default\n");
}

#[test]
fn a_statement_is_sent_again_only_if_it_reads_and_gave_no_row() {
    let site = Site::with_events(300);
    site.telnet().set("doc", r#"{"n":0}"#);
    let run =
        |statement, failure| site.run_failing("query --json", statement, b"statement", failure);

    let update = "UPDATE default USE KEYS 'doc' SET n = n + 1";
    run(update, LoseRequest).expect(1, &["may have run"]);
    run(update, CutReplies(0)).expect(1, &["may have run"]);
    let select = "/* why */ select RAW n FROM default USE KEYS 'doc'";
    assert_eq!(run(select, CutReplies(0)).expect(0, &[MOVED_ON]), "1\n");
    run("SELECT * FROM default", CutReplies(5_000)).expect(1, &["the rows are incomplete"]);
}
