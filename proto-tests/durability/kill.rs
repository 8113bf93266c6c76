//! `kill -9`, again and again, under writers and a reader that remember every answer.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{self, Sender};
use std::thread;

use super::client::{Client, OK, incr, store};
use super::folder::Folder;
use super::{MODES, noise};
use crate::support::{Packet, Tallyd};

const KILLS: u64 = 10;
/// One writer for each: how many events it has in flight.
const PIPELINES: [usize; 4] = [1, 1, 8, 32];
const EVENT_LEN: usize = 105;
/// Large enough for a kill to land inside a write, and to leave garbage to compact.
const DOCUMENT_LEN: usize = 400_000;

enum Answer {
    Counted { number: u64, cas: u64 },
    Added { number: u64, cas: u64 },
    Overwrote { version: u32, cas: u64 },
    ReadCounter(u64),
}

/// What the clients have been told, over all the server's lives.
#[derive(Default)]
struct Promises {
    /// Each number handed out, with its event's CAS if that was answered too.
    events: BTreeMap<u64, Option<u64>>,
    counter: u64,
    document_version: u32,
    highest_cas: u64,
}

impl Promises {
    fn record_life(&mut self, answers: Vec<Answer>) {
        let mut cas_values = Vec::new();
        for answer in answers {
            match answer {
                Answer::Counted { number, cas } => {
                    let earlier = self.events.insert(number, None);
                    assert!(earlier.is_none(), "{number} was handed out twice");
                    self.counter = self.counter.max(number);
                    cas_values.push((cas, "counter"));
                }
                Answer::Added { number, cas } => {
                    self.events.insert(number, Some(cas));
                    cas_values.push((cas, "event"));
                }
                Answer::Overwrote { version, cas } => {
                    self.document_version = version;
                    cas_values.push((cas, "document"));
                }
                Answer::ReadCounter(number) => self.counter = self.counter.max(number),
            }
        }
        cas_values.sort_unstable();
        // Different keys may share a CAS, and each event is a key of its own.
        let repeats = |pair: &&[_]| pair[0] == pair[1] && !matches!(pair[0], (_, "event"));
        assert_eq!(cas_values.windows(2).find(repeats), None);
        let earlier_lives = self.highest_cas;
        for (cas, _) in cas_values {
            assert!(cas > earlier_lives, "CAS {cas} steps back");
            self.highest_cas = cas;
        }
    }

    fn check(&self, server: &Tallyd) {
        let mut client = Client::to(server);
        let counter = client.text("counter").map_or(0, |n| n.parse().unwrap());
        assert!(
            counter >= self.counter,
            "{} fell to {counter}",
            self.counter
        );

        let document = client.get("document").map_or(0, |reply| {
            let version = u32::from_be_bytes(reply.extras[..].try_into().unwrap());
            assert!(reply.value == noise(version as usize, DOCUMENT_LEN));
            version
        });
        assert!(document >= self.document_version, "an overwrite is lost");

        let events: Vec<_> = self.events.iter().collect();
        for chunk in events.chunks(100) {
            let get = |(number, _): &(_, _)| Packet::request("get", format!("event::{number}"));
            client.send(chunk.iter().map(get)).unwrap();
            for &(&number, &answered_cas) in chunk {
                let reply = client.receive().unwrap();
                if let Some(cas) = answered_cas {
                    assert_eq!((reply.status, reply.cas), (OK, cas), "event {number}");
                }
                // An unanswered write may be there or not, but never in part.
                if reply.status == OK {
                    assert_eq!(reply.value, noise(number as usize, EVENT_LEN));
                }
            }
        }
    }
}

fn receive_success(client: &mut Client) -> io::Result<Packet> {
    let reply = client.receive()?;
    assert_eq!(reply.status, OK, "{reply:?}");
    Ok(reply)
}

fn write_events(mut client: Client, pipeline: usize, told: Sender<Answer>) -> io::Result<()> {
    loop {
        client.send((0..pipeline).map(|_| incr("counter")))?;
        let mut numbers = Vec::new();
        for _ in 0..pipeline {
            let reply = receive_success(&mut client)?;
            let (number, cas) = (reply.number(), reply.cas);
            told.send(Answer::Counted { number, cas }).unwrap();
            numbers.push(number);
        }
        client.send(numbers.iter().map(|&number| {
            let value = noise(number as usize, EVENT_LEN);
            store("add", &format!("event::{number}"), 0, 0, value)
        }))?;
        for number in numbers {
            let cas = receive_success(&mut client)?.cas;
            told.send(Answer::Added { number, cas }).unwrap();
        }
    }
}

fn overwrite_document(
    mut client: Client,
    mut version: u32,
    told: Sender<Answer>,
) -> io::Result<()> {
    loop {
        version += 1;
        let value = noise(version as usize, DOCUMENT_LEN);
        client.send([store("set", "document", version, 0, value)])?;
        let cas = receive_success(&mut client)?.cas;
        told.send(Answer::Overwrote { version, cas }).unwrap();
    }
}

/// A value that was read is a promise too, even if its writer was never answered.
fn read_counter(mut client: Client, told: Sender<Answer>) -> io::Result<()> {
    loop {
        client.send([Packet::request("get", "counter")])?;
        let reply = client.receive()?;
        if reply.status == OK {
            let number = String::from_utf8(reply.value).unwrap().parse().unwrap();
            told.send(Answer::ReadCounter(number)).unwrap();
        }
    }
}

/// Kills the server once it has answered `events` adds. Every client runs until it is cut off.
fn run_until_killed(server: Tallyd, events: usize, document_version: u32) -> Vec<Answer> {
    let (told, answers) = mpsc::channel();
    thread::scope(|scope| {
        let mut clients = Vec::new();
        for pipeline in PIPELINES {
            let (client, told) = (Client::to(&server), told.clone());
            clients.push(scope.spawn(move || write_events(client, pipeline, told)));
        }
        let (reader, reader_told) = (Client::to(&server), told.clone());
        clients.push(scope.spawn(move || read_counter(reader, reader_told)));
        let overwriter = Client::to(&server);
        clients.push(scope.spawn(move || overwrite_document(overwriter, document_version, told)));

        let mut heard = Vec::new();
        let mut added = 0;
        while added < events {
            assert!(
                !clients.iter().any(|client| client.is_finished()),
                "a client stopped before the kill"
            );
            let answer = answers.recv().expect("the server died by itself");
            added += usize::from(matches!(answer, Answer::Added { .. }));
            heard.push(answer);
        }
        drop(server);
        heard.extend(&answers);
        heard
    })
}

fn kill_repeatedly(mode: &[&str]) {
    let (folder, flags) = (Folder::new(), [mode, &["-t", "2"]].concat());
    let mut promises = Promises::default();
    for life in 0..KILLS {
        let server = folder.start(&flags);
        promises.check(&server);
        let events = fastrand::Rng::with_seed(life).usize(1..600);
        promises.record_life(run_until_killed(server, events, promises.document_version));
    }
    let server = folder.start(&flags);
    promises.check(&server);
    drop(server);
    folder.expect_sound();
}

#[test]
fn every_answer_holds_by_default() {
    kill_repeatedly(MODES[0]);
}

#[test]
fn every_answer_holds_with_everysec() {
    kill_repeatedly(MODES[1]);
}
