//! Clients that misbehave, and the end of the process.

use std::io::Read;
use std::net::Shutdown;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Tallyd, Telnet, eventually};

/// The header of a binary request.
fn header(opcode: u8, extras: u8, key: u8, body: u32) -> Vec<u8> {
    let start = [0x80, opcode, 0, key, extras, 0, 0, 0];
    [&start[..], &body.to_be_bytes(), &[0; 12]].concat()
}

#[test]
fn a_connection_over_the_limit_is_turned_away() {
    let server = Tallyd::start(&["-c", "2"]);
    let (mut first, mut second) = (Telnet::to(&server), Telnet::to(&server));
    assert_eq!(first.ask("mn"), "MN");
    assert_eq!(second.ask("mn"), "MN");

    let refusal = Telnet::to(&server).rest();
    assert_eq!(refusal, "ERROR Too many open connections\r\n");
    assert_eq!(first.stat("rejected_connections"), 1);

    drop(second);
    eventually("one closes", || first.stat("curr_connections") == 1);
    assert_eq!(Telnet::to(&server).ask("mn"), "MN");
}

#[test]
#[cfg(target_os = "linux")]
fn a_client_that_does_not_read_is_held_back_inside_a_multiget() {
    const COPIES: usize = 500;
    let server = Tallyd::start(&["-t", "1"]);
    let mut client = Telnet::to(&server);
    let value = "x".repeat(1 << 20);
    client.set("k", &value);
    let before = server.mebibytes("VmHWM");

    let mut text = Telnet::to(&server);
    let first = text.ask(&format!("get{}", " k".repeat(COPIES)));
    assert_eq!(first, "VALUE k 0 1048576");
    let mut binary = Telnet::to(&server);
    let getq = [header(0x09, 0, 1, 1), b"k".to_vec()].concat();
    binary.send(getq.repeat(COPIES));
    binary.0.read_exact(&mut [0; 24]).unwrap();

    assert_eq!(client.set("other", "served"), "STORED");
    for copy in 1..=COPIES {
        assert!(text.line() == value);
        assert_eq!(text.line(), if copy < COPIES { &first } else { "END" });
    }
    let growth = server.mebibytes("VmHWM") - before;
    assert!(growth < 100, "grew by {growth} MiB");
}

#[test]
#[cfg(target_os = "linux")]
fn a_declared_length_reserves_nothing() {
    let server = Tallyd::start(&["-t", "1", "-m", "2g", "-I", "512m"]);
    let mut client = Telnet::to(&server);
    client.set("k", "old");
    // Address space, because memory that is reserved but untouched is not resident.
    let before = server.mebibytes("VmSize");

    let mut stalled = Vec::new();
    for length in [500_000_000, 2_000_000_000].repeat(8) {
        // Each starts with a no-op, whose answer shows that the rest has been seen.
        let (noop, set) = (header(0x0a, 0, 0, 0), header(0x01, 8, 1, length));
        for start in [
            format!("mn\r\nset k 0 0 {length}\r\nabc").into_bytes(),
            format!("mn\r\nms k {length}\r\nabc").into_bytes(),
            [&noop[..], &set, &[0; 8], b"kabc"].concat(),
        ] {
            let mut sender = Telnet::to(&server);
            sender.send(&start);
            sender.0.read_exact(&mut [0; 4]).unwrap();
            stalled.push(sender);
        }
    }
    assert_eq!(client.ask("mn"), "MN");
    let growth = server.mebibytes("VmSize").saturating_sub(before);
    assert!(growth < 400, "grew by {growth} MiB");

    drop(stalled);
    eventually("they close", || client.stat("curr_connections") == 1);
    assert_eq!(client.get("k").unwrap(), "old");
}

#[test]
fn an_http_request_runs_none_of_its_lines() {
    let server = Tallyd::start(&[]);
    let mut client = Telnet::to(&server);
    client.set("k", "v");
    let long = format!("POST /{}", "a".repeat(10_000));
    for start in ["GET /", "POST /", "PUT /k", "OPTIONS *", &long] {
        let mut browser = Telnet::to(&server);
        browser.send(format!(
            "{start} HTTP/1.1\r\nHost: localhost\r\n\r\ndelete k\r\nquit\r\n"
        ));
        assert_eq!(browser.rest(), "", "{start:.20}");
        assert_eq!(client.get("k").unwrap(), "v");
    }
}

#[test]
fn a_half_closed_connection_is_answered() {
    let server = Tallyd::start(&[]);
    let mut client = Telnet::to(&server);
    client.send("version\n");
    client.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.rest(), "VERSION 1.6.45\r\n");
}

#[test]
fn a_signal_finishes_the_requests_in_hand_and_exits_zero() {
    const COPIES: usize = 20;
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let mut server = Tallyd::start(&[]);
        let (mut idle, mut busy) = (Telnet::to(&server), Telnet::to(&server));
        let value = "x".repeat(1 << 20);
        idle.set("k", &value);
        // The reply is more than the sockets hold, so it is still being written at the signal.
        let first = busy.ask(&format!("get{}", " k".repeat(COPIES)));

        kill(Pid::from_raw(server.child.id() as i32), signal).unwrap();

        assert_eq!(idle.rest(), "");
        let reply = format!("{first}\r\n{}", busy.rest());
        assert!(reply == format!("{first}\r\n{value}\r\n").repeat(COPIES) + "END\r\n");
        assert_eq!(server.child.wait().unwrap().code(), Some(0), "{signal}");
    }
}
