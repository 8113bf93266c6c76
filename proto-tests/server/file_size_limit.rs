//! `ulimit -f` is one more way for a disk to be full.

use std::process::Command;

use crate::support::{Tallyd, Telnet};

#[test]
fn writes_past_the_limit_are_refused_and_none_is_lost() {
    let scratch = tempfile::tempdir().unwrap();
    let (unlimited, value) = (Tallyd::start_in(scratch.path(), &[]), "x".repeat(200_000));
    assert_eq!(Telnet::to(&unlimited).set("earlier", &value), "STORED");
    drop(unlimited);

    let mut shell = Command::new("bash");
    shell.args(["-c", r#"ulimit -f 4096 && exec "$0" -l 127.0.0.1:0"#]);
    shell.arg(env!("CARGO_BIN_EXE_tallyd"));
    let server = Tallyd::spawn(shell.current_dir(&scratch));
    let mut client = Telnet::to(&server);
    let mut stored = vec!["earlier".to_owned()];
    assert_eq!(client.get("earlier").unwrap(), value);
    for key in (0..40).map(|n| format!("k{n}")) {
        match &*client.set(&key, &value) {
            "STORED" => stored.push(key),
            refusal => assert!(refusal.contains("disk is full"), "{refusal}"),
        }
    }
    assert!(
        client
            .set("k", &"x".repeat(5 << 20))
            .contains("disk is full")
    );
    drop(server);

    let server = Tallyd::start_in(scratch.path(), &[]);
    let mut client = Telnet::to(&server);
    assert_eq!(client.stat("curr_items"), stored.len() as u64);
    assert!(stored.iter().all(|key| client.get(key).unwrap() == value));
}
