//! Clients that number events from one counter. No number may be given twice, and no event that was
//! answered may go missing.

use std::collections::BTreeMap;
use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::stage::Doors;
use crate::cluster::common::{NOTHING_DONE, OUTCOME_UNKNOWN};
use crate::durability::client::{Client, OK, store};
use crate::support::{Packet, Tallyd};

const COUNTER: &str = "E::2015062216::counter";
const BATCH: usize = 4;
const READ_AT_ONCE: usize = 500;
const REST: Duration = Duration::from_millis(5);

fn key(number: u64) -> String {
    format!("E::2015062216::{number}")
}

fn event(number: u64) -> String {
    format!(r#"{{"number":{number},"padding":"{number:0100}"}}"#)
}

/// What one client saw in one round.
#[derive(Default)]
pub struct Counting {
    /// Each with whether its event was answered.
    numbers: Vec<(u64, bool)>,
    /// Increments that may or may not have been made.
    unsure: u64,
    pub operations: usize,
    pub errors: Vec<String>,
    pub longest_pause: Duration,
}

impl Counting {
    pub fn run(doors: &Doors, node: usize) -> Counting {
        let mut counting = Counting::default();
        while let Some(mut stream) = doors.connect(node) {
            while doors.is_open() && counting.add_events(&mut stream) {
                sleep(REST);
            }
        }
        counting
    }

    /// Returns whether the connection is still good.
    fn add_events(&mut self, stream: &mut BufReader<TcpStream>) -> bool {
        let incr = |_| {
            Packet::request("incr", COUNTER)
                .wide_extra(1)
                .wide_extra(1)
                .extra(0)
        };
        let replies = self.exchange(stream, (0..BATCH).map(incr));
        self.unsure += (BATCH - replies.len()) as u64;
        let numbers = Vec::from_iter(replies.iter().flatten().map(Packet::number));
        if replies.len() < BATCH {
            self.numbers.extend(numbers.iter().map(|&it| (it, false)));
            return false;
        }
        let adds = numbers
            .iter()
            .map(|&it| store("add", &key(it), 0, 0, event(it)));
        let mut replies = self.exchange(stream, adds);
        let is_good = replies.len() == numbers.len();
        replies.resize_with(numbers.len(), || None);
        self.numbers
            .extend(numbers.into_iter().zip(replies.iter().map(Option::is_some)));
        let last = self.numbers.last().filter(|it| it.1 && is_good);
        let read = last.map(|it| Packet::request("get", key(it.0)));
        is_good && read.is_none_or(|read| self.exchange(stream, [read].into_iter()).len() == 1)
    }

    /// The replies that came before the connection failed, with `None` for a refusal.
    fn exchange(
        &mut self,
        stream: &mut BufReader<TcpStream>,
        requests: impl ExactSizeIterator<Item = Packet>,
    ) -> Vec<Option<Packet>> {
        let (count, began, mut replies) = (requests.len(), Instant::now(), Vec::new());
        let _ = (stream.get_mut()).write_all(&Vec::from_iter(requests.flat_map(|it| it.encode())));
        while replies.len() < count {
            match Packet::read_reply(stream) {
                Ok(reply) if reply.status == OK => replies.push(Some(reply)),
                Ok(reply) => {
                    let error = format!("{}: {}", reply.name(), reply.value.escape_ascii());
                    self.errors.push(error.clone());
                    if reply.status == OUTCOME_UNKNOWN {
                        break;
                    }
                    assert_eq!(reply.status, NOTHING_DONE, "{error}");
                    replies.push(None);
                }
                Err(error) => {
                    self.errors.push(error.to_string());
                    break;
                }
            }
        }
        self.operations += count;
        self.longest_pause = self.longest_pause.max(began.elapsed());
        replies
    }
}

/// What all clients have seen in all rounds.
#[derive(Default)]
pub struct Ledger {
    numbers: BTreeMap<u64, bool>,
    unsure: u64,
}

impl Ledger {
    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    pub fn add(&mut self, countings: Vec<Counting>, reader: &Tallyd) {
        let highest = self.highest();
        for counting in countings {
            self.unsure += counting.unsure;
            for (number, is_answered) in counting.numbers {
                let is_new = self.numbers.insert(number, is_answered).is_none();
                assert!(is_new && number > highest, "{number} was given twice");
            }
        }
        self.check_from(highest + 1, reader);
    }

    pub fn check_all(&self, reader: &Tallyd) {
        self.check_from(0, reader);
    }

    fn highest(&self) -> u64 {
        self.numbers.last_key_value().map_or(0, |it| *it.0)
    }

    fn check_from(&self, first: u64, reader: &Tallyd) {
        let mut client = Client::to(reader);
        let counter = client.get(COUNTER).expect("the counter").value;
        let counter: u64 = str::from_utf8(&counter).unwrap().parse().unwrap();
        let possible = self.highest()..=self.len() as u64 + self.unsure;
        assert!(
            possible.contains(&counter),
            "{counter} is not in {possible:?}"
        );
        let answered = self.numbers.range(first..).filter(|it| *it.1);
        for numbers in Vec::from_iter(answered.map(|it| *it.0)).chunks(READ_AT_ONCE) {
            let reads = numbers.iter().map(|&it| Packet::request("get", key(it)));
            client.send(reads).unwrap();
            for &number in numbers {
                let found = client.receive().unwrap().value;
                assert_eq!(String::from_utf8_lossy(&found), event(number));
            }
        }
    }
}
