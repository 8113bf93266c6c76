//! Options given as `TALLYD_*` variables.

use std::collections::HashMap;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Tallyd, Telnet, tallyd};

/// Runs in `scratch`, from a line such as `TALLYD_CACHE=1 -m 5`.
fn command(scratch: &TempDir, line: &str) -> Command {
    let mut command = tallyd();
    command.current_dir(scratch);
    command.env("TALLYD_LISTEN", "127.0.0.1:0");
    for word in line.split_whitespace() {
        match word.split_once('=') {
            Some((name, value)) => command.env(name, value),
            None => command.arg(word),
        };
    }
    command
}

fn settings(line: &str) -> HashMap<String, String> {
    let scratch = TempDir::new().unwrap();
    Telnet::to(&Tallyd::spawn(&mut command(&scratch, line))).stats("settings")
}

fn folders_made(line: &str) -> Vec<String> {
    let scratch = TempDir::new().unwrap();
    let _server = Tallyd::spawn(&mut command(&scratch, line));
    let entries = scratch.path().read_dir().unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[test]
fn a_variable_sets_its_option_unless_the_flag_is_given() {
    let variables = "TALLYD_MEMORY_LIMIT=100 TALLYD_CONN_LIMIT=50 TALLYD_VERBOSE=2";
    let alone = settings(variables);
    assert_eq!(alone["maxbytes"], "104857600");
    assert_eq!(alone["maxconns"], "50");
    assert_eq!(alone["verbosity"], "2");
    let with_flags = settings(&format!("{variables} -c 60 -v"));
    assert_eq!(with_flags["maxbytes"], "104857600");
    assert_eq!(with_flags["maxconns"], "60");
    assert_eq!(with_flags["verbosity"], "1");
}

#[test]
fn switches_are_read_as_people_type_them() {
    for (values, evictions) in [(["1", "true", "YES"], "on"), (["0", "False", "no"], "off")] {
        for value in values {
            let settings = settings(&format!("TALLYD_CACHE={value} TALLYD_VERBOSE={value}"));
            assert_eq!(settings["evictions"], evictions, "{value}");
        }
    }
}

#[test]
fn empty_variables_and_kubernetes_service_links_are_unset() {
    let line = "TALLYD_CACHE= TALLYD_DATA_DIR= TALLYD_THREADS= TALLYD_TLS_CERT= TALLYD_NO_AUTH= \
                TALLYD_PORT=tcp://127.0.0.1:11211";
    assert_eq!(folders_made(line), ["tallyd-data"]);
}

#[test]
fn a_flag_beats_a_variable_that_would_cancel_it() {
    assert_eq!(folders_made("TALLYD_DATA_DIR=kept"), ["kept"]);
    assert_eq!(folders_made("TALLYD_CACHE=1 --data-dir kept"), ["kept"]);
    for line in [
        "TALLYD_DATA_DIR=kept --cache",
        "TALLYD_DATA_DIR=kept TALLYD_CACHE=1",
        "TALLYD_DATA_DIR=kept TALLYD_FSYNC=always TALLYD_CACHE=0 memcached",
        "TALLYD_UNIX_SOCKET=socket --cache -l 127.0.0.1:0",
    ] {
        assert!(folders_made(line).is_empty(), "{line}");
    }
}

#[test]
fn a_bad_variable_is_named_and_stops_only_the_server() {
    let scratch = TempDir::new().unwrap();
    for name in ["TALLYD_CACHE", "TALLYD_MEMORY_LIMIT", "TALLYD_FSYNC"] {
        let run = |rest| {
            command(&scratch, &format!("{name}=maybe {rest}"))
                .output()
                .unwrap()
        };
        let server = run("-s /nonexistent/socket");
        assert_eq!(server.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&server.stderr).contains(name));
        assert!(run("completions bash").status.success());
    }
}

#[test]
fn check_finds_the_servers_folder() {
    let scratch = TempDir::new().unwrap();
    let server = Tallyd::spawn(&mut command(&scratch, "TALLYD_DATA_DIR=kept"));
    assert_eq!(Telnet::to(&server).set("k", "v"), "STORED");
    drop(server);
    let check = command(&scratch, "TALLYD_DATA_DIR=kept TALLYD_REPAIR=no check").output();
    assert!(String::from_utf8_lossy(&check.unwrap().stdout).contains("kept is sound"));
}
