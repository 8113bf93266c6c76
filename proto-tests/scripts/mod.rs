//! Replays the request-and-reply scripts in the folders beside this file. `README.md` gives their
//! notation.

mod in_process;
mod memcached;
mod notation;
mod on_cluster;
mod packets;
mod runner;
mod target;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::Memcached;
use in_process::{Delivery, InProcess};
use on_cluster::OnCluster;
use runner::Runner;
use target::Target;

/// The scripts that memcached can run too.
const SHARED: [&str; 3] = ["binary", "text", "meta"];
const ALL: [&str; 4] = ["binary", "text", "meta", "tallyd"];

#[test]
fn delivered_whole() {
    replay(&ALL, || InProcess::new(Delivery::Whole));
}

#[test]
fn delivered_byte_by_byte() {
    replay(&ALL, || InProcess::new(Delivery::ByteByByte));
}

#[test]
fn delivered_over_tcp() {
    replay(&ALL, || InProcess::new(Delivery::Tcp));
}

#[test]
fn with_every_item_on_disk() {
    replay(&ALL, || InProcess::new(Delivery::Cold));
}

#[test]
#[ignore = "slow: it founds a cluster for each script"]
fn through_a_node_of_a_cluster() {
    replay(&ALL, OnCluster::default);
}

#[test]
#[ignore = "needs memcached 1.6.18"]
fn answered_by_memcached() {
    if std::env::var_os("RECORD_REPLIES").is_some() {
        scripts(&SHARED).iter().for_each(|path| record(path));
    }
    replay(&SHARED, Memcached::default);
}

fn scripts(folders: &[&str]) -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("proto-tests/scripts");
    let mut paths: Vec<_> = (folders.iter())
        .flat_map(|folder| fs::read_dir(root.join(folder)).unwrap())
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
}

fn replay<T: Target>(folders: &[&str], target: impl Fn() -> T) {
    let mut report = String::new();
    for path in scripts(folders) {
        let expected = as_answered_by(T::NAME, &fs::read_to_string(&path).unwrap());
        let target = target();
        let (keeps_history, counts_all) = (target.keeps_history(), target.counts_all_commands());
        let is_compared = |block: &str| {
            (keeps_history || !block.contains("[history]"))
                && (counts_all || !block.contains("\nonly cmd_get"))
        };
        let actual = run(&path, &expected, target);
        assert_eq!(blocks(&expected).count(), blocks(&actual).count());
        for (expected, actual) in blocks(&expected).zip(blocks(&actual)) {
            if expected != actual && is_compared(expected) {
                let (_, reply) = actual.split_once("\n---\n").unwrap();
                let (path, name) = (path.display(), T::NAME);
                report += &format!("\n{path}:\n{expected}\n--- but {name} answered:\n{reply}\n");
            }
        }
    }
    assert!(report.is_empty(), "{report}");
}

/// Fills in the blocks that have no reply yet. Only memcached is ever recorded.
fn record(path: &Path) {
    let script = fs::read_to_string(path).unwrap();
    let answered = run(path, &script, Memcached::default());
    let merged: Vec<_> = (blocks(&script).zip(blocks(&answered)))
        .map(|(old, new)| if old.ends_with("\n---") { new } else { old })
        .collect();
    fs::write(path, merged.join("\n\n") + "\n").unwrap();
}

fn run(path: &Path, script: &str, target: impl Target) -> String {
    goldenscript::generate(&mut Runner::new(target), script)
        .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn blocks(script: &str) -> impl Iterator<Item = &str> {
    script.trim_end().split("\n\n")
}

/// Keeps the reply lines that are unmarked or marked with `server`.
fn as_answered_by(server: &str, script: &str) -> String {
    script
        .split_inclusive('\n')
        .filter_map(|line| match line.split_once(": ") {
            Some((mark, reply)) if mark == server => Some(reply),
            Some((InProcess::NAME | Memcached::NAME, _)) => None,
            _ => Some(line),
        })
        .collect()
}
