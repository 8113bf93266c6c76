//! The same deep pipelines go to a single node and to a cluster, cut at random bytes.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::thread;

use fastrand::Rng;
use regex::Regex;
use tallyd::engine::{Config, ManualClock};
use tallyd::node::{Node, NodeConfig};

use super::requests::{CasByKey, Requests};
use crate::support::{Packet, Trio, connect};

const PIPELINES: usize = 60;
const START: u32 = 1_735_689_600;

/// A CAS that a server chose, which is a time in nanoseconds.
static STAMP: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([ c])173\d{16}").unwrap());

#[test]
fn random_pipelines_get_the_same_replies() {
    let seed = std::env::var("PARITY_SEED").map_or(0, |seed| seed.parse().unwrap());
    let (mut random, clock) = (Rng::with_seed(seed), Arc::new(ManualClock::new(START)));
    let single = Node::start(NodeConfig {
        clock: clock.clone(),
        ..NodeConfig::new(Config::store())
    });
    let (single, trio) = (single.unwrap(), Trio::found(&Config::store(), &clock));
    let mut sides = [vec![&single], Vec::from_iter(&trio.nodes)].map(|nodes| Side {
        addresses: nodes.iter().map(|node| node.addresses()[0]).collect(),
        cas: CasByKey::new(),
    });
    for side in &sides {
        let reply = exchange(
            side.addresses[0],
            b"bucket create other\r\n",
            Rng::with_seed(0),
        );
        assert_eq!(reply, b"OK\r\n");
    }
    for pipeline in 0..PIPELINES {
        // Within a second, the two may order the stamps of different buckets differently.
        clock.advance(1);
        let random = random.fork();
        let [(requests, expected), (_, actual)] = sides.each_mut().map(|it| it.run(random.clone()));
        let same = expected
            .iter()
            .zip(&actual)
            .take_while(|(a, b)| a == b)
            .count();
        let near = |lines: &[String]| {
            Vec::from_iter(
                lines
                    .iter()
                    .skip(same.saturating_sub(3))
                    .take(6)
                    .map(|it| format!("{it:.200}")),
            )
        };
        assert!(
            expected == actual,
            "seed {seed}, pipeline {pipeline}: {requests:#?}\nAround reply {same} a single node gave {:#?} and the cluster {:#?}",
            near(&expected),
            near(&actual)
        );
    }
}

struct Side {
    addresses: Vec<SocketAddr>,
    cas: CasByKey,
}

impl Side {
    /// Returns the requests and the replies, for reading.
    fn run(&mut self, mut random: Rng) -> (Vec<String>, Vec<String>) {
        let address = self.addresses[usize::from(random.u8(..)) % self.addresses.len()];
        let depth = random.choice([3, 30, 300]).unwrap();
        let mut requests = Requests {
            random: random.fork(),
            key_count: random.choice([1, 4, 40]).unwrap(),
            cas: &self.cas,
        };
        if random.bool() {
            let lines = Vec::from_iter((0..depth).map(|_| requests.text()));
            let replies = exchange(address, &lines.concat(), random);
            let replies = String::from_utf8_lossy(&replies);
            for line in replies.lines() {
                if let ["VALUE", key, _, _, cas] = Vec::from_iter(line.split(' '))[..] {
                    self.cas.insert(key.into(), cas.parse().unwrap());
                }
            }
            let show = |line: &Vec<u8>| format!("{:.80}", line.escape_ascii().to_string());
            let without_stamps = |line: &str| match line.len() {
                ..200 => STAMP.replace_all(line, "$1*").into(),
                _ => line.into(),
            };
            return (
                lines.iter().map(show).collect(),
                replies.lines().map(without_stamps).collect(),
            );
        }
        let packets = Vec::from_iter((0..depth).map(|_| requests.binary()));
        let bytes = Vec::from_iter(packets.iter().map(Packet::encode)).concat();
        let (replies, mut shown) = (exchange(address, &bytes, random), Vec::new());
        let mut replies = &replies[..];
        while let Ok(reply) = Packet::read_reply(&mut replies) {
            let request = packets.iter().find(|it| it.opaque == reply.opaque).unwrap();
            if ![0, u64::MAX].contains(&reply.cas) {
                self.cas
                    .insert(request.key.escape_ascii().to_string(), reply.cas);
            }
            shown.push(show(&reply));
        }
        (packets.iter().map(show).collect(), shown)
    }
}

fn show(packet: &Packet) -> String {
    let cas = STAMP
        .replace(&format!(" {}", packet.cas), " *")
        .into_owned();
    let Packet {
        opaque,
        status,
        key,
        value,
        ..
    } = packet;
    // That of `exists` ends in a stamp.
    let extras = &packet.extras[..packet.extras.len().min(12)];
    let (start, sum) = (&value[..value.len().min(40)], crc32fast::hash(value));
    let (name, key, start) = (packet.name(), key.escape_ascii(), start.escape_ascii());
    format!("{opaque} {name} {key} status {status:x} cas{cas} {extras:?} {start} {sum}")
}

fn exchange(address: SocketAddr, mut requests: &[u8], mut random: Rng) -> Vec<u8> {
    let (stream, mut replies) = (connect(address), Vec::new());
    let longest = requests.len() / random.choice([1, 3, 40]).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            while !requests.is_empty() {
                let len = random.usize(1..=2 * longest + 1).min(requests.len());
                (&stream)
                    .write_all(requests.split_off(..len).unwrap())
                    .unwrap();
                thread::sleep(std::time::Duration::from_micros(100));
            }
            stream.shutdown(Shutdown::Write).unwrap();
        });
        (&stream).read_to_end(&mut replies).unwrap();
    });
    replies
}
