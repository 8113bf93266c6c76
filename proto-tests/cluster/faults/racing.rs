//! Clients that race on a few keys. What they are told must fit one order.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use super::stage::Doors;
use crate::cluster::common::{NOTHING_DONE, OUTCOME_UNKNOWN};
use crate::linearizability::register::{
    Operation, Reply, Request, decode, encode, is_linearizable, now,
};
use crate::support::{Packet, Tallyd};

const KEYS_AT_ONCE: usize = 6;
/// The search takes memory by the square of a key's history, so the keys change this often.
const OPERATIONS_PER_KEY: usize = 500;
const MAX_PIPELINE: usize = 3;
const REST: Duration = Duration::from_millis(3);

/// What one connection did to each key.
pub type History = BTreeMap<String, Vec<Operation>>;

pub struct Keys {
    round: usize,
    chosen: AtomicUsize,
}

impl Keys {
    pub fn of_round(round: usize) -> Keys {
        let chosen = AtomicUsize::new(0);
        Keys { round, chosen }
    }

    fn choose(&self, random: &mut Rng) -> String {
        let set = self.chosen.fetch_add(1, Relaxed) / (KEYS_AT_ONCE * OPERATIONS_PER_KEY);
        format!("k{}-{set}-{}", self.round, random.usize(..KEYS_AT_ONCE))
    }
}

pub fn race(doors: &Doors, node: usize, keys: &Keys, mut random: Rng) -> Vec<History> {
    let mut histories = Vec::new();
    while let Some(mut stream) = doors.connect(node) {
        let mut history = History::new();
        while doors.is_open() {
            let choose = |_| {
                let key = keys.choose(&mut random);
                let request = request(history.get(&key), &mut random);
                (key, request)
            };
            let mut requests = Vec::from_iter((0..MAX_PIPELINE).map(choose));
            requests.truncate(random.usize(1..=MAX_PIPELINE));
            if exchange(&mut stream, requests, &mut history).is_err() {
                break;
            }
            sleep(REST);
        }
        histories.push(history);
    }
    histories
}

fn request(past: Option<&Vec<Operation>>, random: &mut Rng) -> Request {
    let value = random.u64(..1 << 40);
    match (random.u8(..12), past.and_then(|past| past.last()?.reply)) {
        (0..3, _) => Request::Incr,
        (3, _) => Request::Add(value),
        (4, _) => Request::Delete,
        (5..8, Some(Reply::Holds { cas, .. })) => Request::Cas { value, cas },
        _ => Request::Get,
    }
}

/// A refused request is left out, so the check fails if it did take effect.
fn exchange(
    stream: &mut BufReader<TcpStream>,
    requests: Vec<(String, Request)>,
    history: &mut History,
) -> io::Result<()> {
    let packets = requests.iter().flat_map(|(key, it)| encode(key, *it));
    let start = now();
    let mut link = stream.get_mut().write_all(&Vec::from_iter(packets));
    for (key, request) in requests {
        let (mut reply, mut end) = (None, u64::MAX);
        if link.is_ok() {
            match Packet::read_reply(stream) {
                Ok(packet) if packet.status == NOTHING_DONE => continue,
                Ok(packet) if packet.status == OUTCOME_UNKNOWN => {}
                Ok(packet) => (reply, end) = (Some(decode(request, &packet)), now()),
                Err(error) => link = Err(error),
            }
        }
        if reply.is_none() && link.is_ok() {
            link = Err(io::Error::other("the outcome is unknown"));
        }
        let operation = Operation {
            request,
            reply,
            start,
            end,
        };
        history.entry(key).or_default().push(operation);
    }
    link
}

/// Reads each key once more. Returns the number of operations.
pub fn check(mut histories: Vec<History>, reader: &Tallyd) -> usize {
    let keys = BTreeSet::from_iter(histories.iter().flat_map(History::keys).cloned());
    let reads = keys.iter().map(|key| (key.clone(), Request::Get)).collect();
    let mut last = History::new();
    exchange(&mut BufReader::new(reader.connect()), reads, &mut last).unwrap();
    assert_eq!(last.len(), keys.len(), "a whole cluster refused a read");
    histories.push(last);
    let check = |key: &String| {
        let clients = Vec::from_iter(histories.iter_mut().filter_map(|it| it.remove(key)));
        assert!(
            is_linearizable(&clients),
            "no order fits {key}: {clients:?}"
        );
        clients.iter().map(Vec::len).sum::<usize>()
    };
    keys.iter().map(check).sum()
}
