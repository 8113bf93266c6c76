//! The folder stays near the size of the live data, and loses nothing in getting there.

use super::client::{Client, incr, numbered, set, store};
use super::folder::Folder;
use super::{MIB, noise};
use crate::support::{Packet, Telnet, eventually};

const FLAGS: &[&str] = &["--fsync", "everysec"];
/// What the folder may hold beyond twice the live data.
const ALLOWANCE: usize = 64 * MIB;
const LEN: usize = MIB / 2;
/// How many values it takes to be past the allowance.
const PLENTY: usize = 2 * ALLOWANCE / LEN;

#[track_caller]
fn expect_bounded(folder: &Folder, live_bytes: usize) {
    let bound = 2 * live_bytes + ALLOWANCE;
    eventually("the folder shrinks", || folder.size() <= bound);
}

#[test]
fn overwrites_leave_a_bounded_folder_with_the_latest_of_everything() {
    let folder = Folder::new();
    let server = folder.start(FLAGS);
    let mut client = Client::to(&server);
    let cold = client.ok(store("set", "cold", 7, 4_000_000_000, "kept"));
    client.ok(set("deleted", "gone"));
    for version in 0..PLENTY {
        client.ok(set("hot", noise(version, LEN)));
        client.ok(incr("counter"));
        client.ok(numbered(version, 100));
        if version == PLENTY / 2 {
            client.ok(Packet::request("delete", "deleted"));
        }
    }
    expect_bounded(&folder, LEN);
    drop(server);

    folder.expect_sound();
    let server = folder.start(FLAGS);
    let mut client = Client::to(&server);
    assert!(client.get("hot").unwrap().value == noise(PLENTY - 1, LEN));
    assert_eq!(client.text("counter").unwrap(), PLENTY.to_string());
    assert_eq!(client.text("deleted"), None);
    client.expect_numbered(0..PLENTY, 100);
    let mut text = Telnet::to(&server);
    assert_eq!(text.ask("mg cold f c"), format!("HD f7 c{}", cold.cas));
}

#[test]
fn expired_events_give_their_space_back_with_no_further_traffic() {
    let folder = Folder::new();
    let server = folder.start(FLAGS);
    let mut client = Client::to(&server);
    client.ok(numbered(0, LEN));
    for number in 0..PLENTY {
        client.ok(store(
            "add",
            &format!("e{number}"),
            0,
            2,
            noise(number, LEN),
        ));
    }
    expect_bounded(&folder, LEN);
    drop(server);

    let server = folder.start(FLAGS);
    Client::to(&server).expect_numbered([0], LEN);
}
