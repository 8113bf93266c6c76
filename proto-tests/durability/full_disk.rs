//! A real full disk: a small tmpfs, which only root can mount.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::client::{Client, OK, numbered};
use super::folder::{Folder, stop};
use super::{MIB, MODES};
use crate::support::{Packet, Tallyd, Telnet, eventually};

const DISK_SIZE: usize = 64 * MIB;
const VALUE_LENS: [usize; 2] = [10_000, 3 * MIB];

struct SmallDisk(TempDir);

impl SmallDisk {
    fn mount() -> SmallDisk {
        let place = TempDir::new().unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={DISK_SIZE}"), "tmpfs"]);
        assert!(mount.arg(place.path()).status().unwrap().success());
        SmallDisk(place)
    }

    /// Takes every free byte, as another program might.
    fn add_filler(&self) -> PathBuf {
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
            let disk = SmallDisk::mount();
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
