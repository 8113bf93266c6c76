//! A real full disk: a small tmpfs, which only root can mount.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::client::{Client, OK, numbered, store};
use super::folder::{Folder, stop};
use super::indexes::rows;
use super::{MIB, MODES, unix_time};
use crate::support::{Packet, Tallyd, Telnet, eventually};

const DISK_SIZE: usize = 64 * MIB;
const EVENT_DISK_SIZE: usize = 4 * MIB;
const EVENT_PAD_LEN: usize = 250;
const VALUE_LENS: [usize; 2] = [10_000, 3 * MIB];

pub struct SmallDisk(pub TempDir);

impl SmallDisk {
    pub fn mount(size: usize) -> SmallDisk {
        let place = TempDir::new().unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"]);
        assert!(mount.arg(place.path()).status().unwrap().success());
        SmallDisk(place)
    }

    /// Takes every free byte, as another program might.
    pub fn add_filler(&self) -> PathBuf {
        let path = self.0.path().join("filler");
        let mut file = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .unwrap();
        let error = io::copy(&mut io::repeat(1), &mut file).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
        path
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(self.0.path()).status();
    }
}

/// Runs `scenario` on a fresh disk for each mode and size of value.
fn on_small_disks(scenario: impl Fn(&SmallDisk, &Folder, &[&str], usize)) {
    for mode in MODES {
        for len in VALUE_LENS {
            println!("flags {mode:?}, values of {len} bytes");
            let disk = SmallDisk::mount(DISK_SIZE);
            scenario(&disk, &Folder::under(disk.0.path()), mode, len);
        }
    }
}

/// Writes until the disk refuses, and returns the number of the key that was refused.
fn fill(server: &Tallyd, first: usize, len: usize) -> usize {
    let mut client = Client::to(server);
    let (refused, reply) = client.fill(first, len, DISK_SIZE);
    let message = String::from_utf8_lossy(&reply.value).to_lowercase();
    assert!(message.contains("disk"), "{reply:?}: {message}");
    assert!(
        !client.has_numbered(refused, len),
        "a refused write applied"
    );
    refused
}

fn write_eventually(server: &Tallyd, number: usize, len: usize) {
    let mut client = Client::to(server);
    eventually("writes are taken again", || {
        client.call(numbered(number, len)).status == OK
    });
}

fn delete(server: &Tallyd, numbers: impl Iterator<Item = usize>) {
    let mut client = Client::to(server);
    for number in numbers {
        client.ok(Packet::request("delete", format!("k{number}")));
    }
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn writes_are_refused_and_reads_are_served() {
    on_small_disks(|_, folder, mode, len| {
        let server = folder.start(mode);
        let stored = fill(&server, 0, len);
        assert!(stored * len > DISK_SIZE / 3, "only {stored} fitted");
        let reply = Telnet::to(&server).set("k0", &"x".repeat(4 * MIB));
        assert!(
            reply.starts_with("SERVER_ERROR") && reply.contains("disk"),
            "{reply}"
        );
        Client::to(&server).expect_numbered(0..stored, len);
        eventually("it is logged", || server.log().contains("full"));
    });
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn deleting_frees_space() {
    on_small_disks(|_, folder, mode, len| {
        let server = folder.start(mode);
        let stored = fill(&server, 0, len);
        // Every other key, so that no file can simply be dropped.
        delete(&server, (0..stored).step_by(2));
        let added = stored..stored + stored / 8;
        added
            .clone()
            .for_each(|n| write_eventually(&server, n, len));
        drop(server);

        let server = folder.start(mode);
        let mut client = Client::to(&server);
        client.expect_numbered((1..stored).step_by(2).chain(added), len);
        assert!(!(0..stored).step_by(2).any(|n| client.has_numbered(n, len)));
    });
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn flushing_frees_space() {
    on_small_disks(|disk, folder, mode, len| {
        let server = folder.start(mode);
        let stored = fill(&server, 0, len);
        disk.add_filler();
        Client::to(&server).ok(Packet::request("flush", ""));
        (0..stored / 4).for_each(|n| write_eventually(&server, n, len));
    });
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn writes_resume_when_another_program_frees_space() {
    on_small_disks(|disk, folder, mode, len| {
        let server = folder.start(mode);
        Client::to(&server).ok(numbered(0, len));
        let filler = disk.add_filler();
        let refused = fill(&server, 1, len);
        fs::remove_file(filler).unwrap();
        write_eventually(&server, refused, len);
        drop(server);
        Client::to(&folder.start(mode)).expect_numbered(0..=refused, len);
    });
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn a_server_restarts_with_no_byte_free_and_can_be_emptied() {
    on_small_disks(|disk, folder, mode, len| {
        let mut server = folder.start(mode);
        let stored = fill(&server, 0, len);
        for end in [drop, stop] {
            end(server);
            disk.add_filler();
            folder.expect_sound();
            server = folder.start(mode);
            Client::to(&server).expect_numbered(0..stored, len);
            assert!(!Client::to(&server).has_numbered(stored, len));
        }
        delete(&server, 0..stored);
        write_eventually(&server, 0, len);
    });
}

fn event_key(number: usize) -> String {
    format!("Login::2015062216::{number}")
}

/// Sends the requests a batch at a time, until one is refused. Returns the numbers that succeeded.
fn until_refused(
    server: &Tallyd,
    numbers: &[usize],
    request: impl Fn(usize) -> Packet,
) -> Vec<usize> {
    let (mut client, mut done) = (Client::to(server), Vec::new());
    for batch in numbers.chunks(100) {
        client.send(batch.iter().map(|&n| request(n))).unwrap();
        let before = done.len();
        done.extend(
            batch
                .iter()
                .filter(|_| client.receive().unwrap().status == OK),
        );
        if done.len() < before + batch.len() {
            break;
        }
    }
    done
}

fn event(number: usize, expiry: u32) -> Packet {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let pad: String = (0..EVENT_PAD_LEN).map(|_| random.alphanumeric()).collect();
    let value = format!(r#"{{"n":{},"pad":"{pad}"}}"#, random.u32(..));
    store("set", &event_key(number), 0, expiry, value)
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn indexed_events_give_their_space_back_when_deleted_or_expired() {
    let (disk, flags) = (SmallDisk::mount(EVENT_DISK_SIZE), ["-m", "4"]);
    let folder = Folder::under(disk.0.path());
    let server = folder.start(&flags);
    rows(&server, "CREATE INDEX by_n ON default (n)");
    let too_many = 2 * EVENT_DISK_SIZE / EVENT_PAD_LEN;
    let fill = |round: usize, expiry| {
        let numbers = Vec::from_iter(round * too_many..(round + 1) * too_many);
        let stored = until_refused(&server, &numbers, |n| event(n, expiry));
        assert!(stored.len() < too_many);
        stored
    };
    let await_room_for = |count: usize, round: usize| {
        let mut left = Vec::from_iter((round * too_many..).take(count));
        eventually("the space comes back", || {
            let stored = until_refused(&server, &left, |n| event(n, 0));
            left.retain(|n| stored.binary_search(n).is_err());
            left.is_empty()
        });
        count
    };

    let began = unix_time();
    let mut kept = fill(0, 0);
    let (whole, filling_time) = (kept.len(), unix_time() - began);
    assert!(whole * EVENT_PAD_LEN > EVENT_DISK_SIZE / 3, "only {whole}");
    fastrand::Rng::with_seed(0).shuffle(&mut kept);
    let doomed = kept.split_off(whole * 3 / 4);
    let delete = |n| Packet::request("delete", event_key(n));
    assert_eq!(until_refused(&server, &doomed, delete).len(), doomed.len());
    let mut live = kept.len() + await_room_for(whole / 16, 1);

    let expiry = unix_time() + 2 * filling_time + 2;
    fill(2, expiry);
    sleep(Duration::from_secs(
        (expiry + 1).saturating_sub(unix_time()).into(),
    ));
    live += await_room_for(whole / 16, 3);
    drop(server);

    let count = "SELECT RAW COUNT(*) FROM default WHERE n >= 0";
    assert_eq!(rows(&folder.start(&flags), count), json!([live]));
}

#[test]
fn a_limit_on_the_size_of_files_refuses_only_what_cannot_fit_in_one() {
    let (folder, mut shell) = (Folder::new(), Command::new("bash"));
    let script = r#"ulimit -f 4096 && exec "$0" -l 127.0.0.1:0 --data-dir "$1""#;
    shell.args(["-c", script, env!("CARGO_BIN_EXE_tallyd")]);
    let server = Tallyd::spawn(shell.arg(&folder.path));
    let (mut client, count, len) = (Client::to(&server), 100, 100_000);
    (0..count).for_each(|n| drop(client.ok(numbered(n, len))));
    assert_ne!(client.call(numbered(count, 5 * MIB)).status, OK);
    write_eventually(&server, count, len);
    client.expect_numbered(0..=count, len);
}
