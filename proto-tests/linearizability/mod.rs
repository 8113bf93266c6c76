//! Clients race on a few keys while the server is killed and restarted. What they were told must
//! fit some order of their operations that agrees with real time.

pub mod register;

use std::collections::HashSet;
use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Sender};
use std::thread;

use fastrand::Rng;
use tempfile::TempDir;

use crate::support::{Packet, Tallyd};
use register::{Operation, Reply, Request, decode, encode, is_linearizable, now};

const CLIENTS: usize = 5;
const KEYS: usize = 3;
/// This key is never deleted, so nothing can explain away a loss of it.
const COUNTER: usize = 0;
const KILLS: usize = 8;
const MAX_PIPELINE: usize = 3;

struct Client {
    random: Rng,
    last_cas: [Option<u64>; KEYS],
    history: [Vec<Operation>; KEYS],
    unanswered: Vec<(usize, Operation)>,
}

impl Client {
    fn new(seed: usize) -> Client {
        Client {
            random: Rng::with_seed(seed as u64),
            last_cas: [None; KEYS],
            history: Default::default(),
            unanswered: Vec::new(),
        }
    }

    fn choose(&mut self) -> (usize, Operation) {
        let (key, value) = (self.random.usize(..KEYS), self.random.u64(..1 << 40));
        let request = match (self.random.u8(..8), self.last_cas[key]) {
            (0 | 1, _) => Request::Incr,
            (2, _) => Request::Add(value),
            (3, _) if key != COUNTER => Request::Delete,
            (4 | 5, Some(cas)) => Request::Cas { value, cas },
            _ => Request::Get,
        };
        let (reply, start, end) = (None, now(), u64::MAX);
        (
            key,
            Operation {
                request,
                reply,
                start,
                end,
            },
        )
    }

    /// Goes on until the server is gone.
    fn race(&mut self, stream: TcpStream, answered: Sender<()>) -> std::io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let count = self.random.usize(1..=MAX_PIPELINE);
            self.unanswered = (0..count).map(|_| self.choose()).collect();
            let packets = self
                .unanswered
                .iter()
                .flat_map(|(key, op)| encode(&format!("k{key}"), op.request));
            stream.get_mut().write_all(&packets.collect::<Vec<_>>())?;
            for _ in 0..count {
                let packet = Packet::read_reply(&mut stream)?;
                let (key, mut operation) = self.unanswered.remove(0);
                (operation.reply, operation.end) =
                    (Some(decode(operation.request, &packet)), now());
                if let Some(Reply::Holds { cas, .. }) = operation.reply {
                    self.last_cas[key] = Some(cas);
                }
                self.history[key].push(operation);
                answered.send(()).unwrap();
            }
        }
    }

    /// A server that is dead can do no more.
    fn give_up(&mut self) {
        for (key, operation) in self.unanswered.drain(..) {
            self.history[key].push(Operation {
                end: now(),
                ..operation
            });
        }
    }
}

/// For each key, each client's operations.
fn record(mode: &[&str], kills: usize) -> [Vec<Vec<Operation>>; KEYS] {
    let scratch = TempDir::new().unwrap();
    let mut clients: Vec<_> = (0..CLIENTS).map(Client::new).collect();
    let mut random = Rng::with_seed(0);
    for _ in 0..=kills {
        let server = Tallyd::start_in(scratch.path(), &[mode, &["-t", "4"]].concat());
        let (answered, answers) = mpsc::channel();
        thread::scope(|scope| {
            for client in &mut clients {
                let (stream, answered) = (server.connect(), answered.clone());
                scope.spawn(move || client.race(stream, answered));
            }
            drop(answered);
            answers
                .iter()
                .nth(random.usize(150..450))
                .expect("a server");
            drop(server);
        });
        clients.iter_mut().for_each(Client::give_up);
    }
    std::array::from_fn(|key| clients.iter().map(|c| c.history[key].clone()).collect())
}

fn assert_linearizable(mode: &[&str], kills: usize) {
    let histories = record(mode, kills);
    for (key, history) in histories.iter().enumerate() {
        assert!(
            is_linearizable(history),
            "no order fits k{key}: {history:?}"
        );
    }
    let kind = |operation: &Operation| {
        let reply = operation.reply.as_ref().map(std::mem::discriminant)?;
        Some((std::mem::discriminant(&operation.request), reply))
    };
    let kinds: HashSet<_> = histories.iter().flatten().flatten().map(kind).collect();
    // Three for cas, one for incr, two each for the rest, and no answer.
    assert_eq!(kinds.len(), 11, "not every outcome was met");
}

#[test]
fn histories_are_linearizable_across_kills() {
    assert_linearizable(&[], KILLS);
}

#[test]
fn histories_are_linearizable_across_kills_under_everysec() {
    assert_linearizable(&["--fsync", "everysec"], KILLS);
}

/// With one byte of memory, each write waits for the last to be stored and dropped from memory.
#[test]
fn histories_are_linearizable_when_items_are_on_disk() {
    assert_linearizable(&["-m", "1b"], 1);
}

#[test]
fn a_cache_is_linearizable_only_until_it_is_killed() {
    for history in record(&["--cache"], 0) {
        assert!(is_linearizable(&history));
    }
    assert!(!is_linearizable(&record(&["--cache"], 2)[COUNTER]));
}
