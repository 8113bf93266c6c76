//! `tallyd tail`.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::key;
use crate::support::{Tallyd, Telnet, eventually, free_port, tallyd};

struct Tail {
    child: Child,
    events: Option<Lines<BufReader<ChildStdout>>>,
    notes: Lines<BufReader<ChildStderr>>,
}

fn tail(server: &Tallyd, words: &[&str]) -> Command {
    let mut command = tallyd();
    command
        .args(["tail", "--server", &server.address.to_string()])
        .args(words);
    command
}

impl Tail {
    fn start(command: &mut Command) -> Tail {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut tail = Tail {
            events: Some(BufReader::new(child.stdout.take().unwrap()).lines()),
            notes: BufReader::new(child.stderr.take().unwrap()).lines(),
            child,
        };
        tail.expect_note("following");
        tail
    }

    fn event(&mut self) -> String {
        self.events.as_mut().unwrap().next().unwrap().unwrap()
    }

    #[track_caller]
    fn expect_note(&mut self, words: &str) {
        let note = self.notes.next().unwrap().unwrap();
        assert!(note.contains(words), "{note}");
    }
}

impl Drop for Tail {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

#[test]
fn it_prints_as_last_does_and_goes_on_after_a_restart() {
    let (folder, address) = (
        tempfile::tempdir().unwrap(),
        format!("127.0.0.1:{}", free_port()),
    );
    let start = || {
        Tallyd::spawn(tallyd().current_dir(&folder).args([
            "-l",
            &address,
            "--http-address",
            "127.0.0.1:0",
        ]))
    };
    let mut server = start();
    let mut tail = Tail::start(&mut tail(
        &server,
        &["a b", "--where", "n IS MISSING OR n > 1"],
    ));
    let mut telnet = Telnet::to(&server);
    for (number, value) in [r#"{"n":1}"#, "{\n  \"n\": 2.50\n}", "null", "plain\x07"]
        .iter()
        .enumerate()
    {
        telnet.set(&key("other", number), value);
        telnet.set(&key("a%20b", number), value);
    }
    assert_eq!(
        [(); 3].map(|()| tail.event()),
        [r#"{"n": 2.50}"#, "null", r#""plain\u0007""#]
    );
    tail.expect_note("a%20b::2015062216::3 is not JSON");

    signal(&server.child, Signal::SIGTERM);
    assert!(server.child.wait().unwrap().success());
    tail.expect_note("the server is stopping");
    let server = start();
    tail.expect_note("may have missed events");
    Telnet::to(&server).set(&key("a%20b", 9), r#"{"n":9}"#);
    assert_eq!(tail.event(), r#"{"n":9}"#);

    signal(&tail.child, Signal::SIGINT);
    assert_eq!(tail.child.wait().unwrap().code(), Some(130));
    assert!(tail.notes.next().is_none());
}

#[test]
fn it_needs_a_login_and_ends_when_its_reader_leaves() {
    let login = [("TALLYD_USER", "app"), ("TALLYD_PASSWORD", "sesame")];
    let server = Tallyd::start_with(&[], &login);
    let failure = |command: &mut Command| {
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };
    assert_eq!(super::Follower::ask(&server, &[]).0, 401);
    assert!(failure(&mut tail(&server, &[])).contains("requires a login"));
    assert!(failure(tail(&server, &["--where", "a ="]).envs(login)).contains("syntax error"));
    assert!(failure(tail(&server, &["--bucket", "b"]).envs(login)).contains("no such bucket"));

    let mut tail = Tail::start(tail(&server, &["--keys"]).envs(login));
    let mut telnet = Telnet::to(&server);
    telnet.set("login", "app sesame");
    telnet.set(&key("a", 1), "{}");
    assert_eq!(tail.event(), r#"{"key":"a::2015062216::1","event":{}}"#);
    tail.events = None;
    eventually("it ends", || tail.child.try_wait().unwrap().is_some());
    assert!(tail.child.wait().unwrap().success() && tail.notes.next().is_none());
}
