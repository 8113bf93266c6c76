//! Clients race on one key of a real server with several threads.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Barrier;

use crate::support::{Packet, Tallyd};

const WRITERS: u64 = 8;

struct Connection(BufReader<TcpStream>);

impl Connection {
    fn open(server: &Tallyd) -> Connection {
        Connection(BufReader::new(server.connect()))
    }

    fn pipeline(&mut self, requests: impl IntoIterator<Item = Packet>) -> Vec<Packet> {
        let requests: Vec<_> = requests.into_iter().map(|p| p.encode()).collect();
        self.0.get_mut().write_all(&requests.concat()).unwrap();
        let read = |_| Packet::read_reply(&mut self.0).unwrap();
        requests.iter().map(read).collect()
    }

    fn call(&mut self, request: Packet) -> Packet {
        self.pipeline([request]).remove(0)
    }

    /// Sends text and returns the `lines` lines of its reply.
    fn text(&mut self, request: &str, lines: usize) -> Vec<String> {
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        let reply = (&mut self.0).lines().take(lines);
        reply.map(Result::unwrap).collect()
    }
}

fn start() -> Tallyd {
    Tallyd::start(&["-t", "4"])
}

/// Most of what is written to it is soon on disk alone.
fn start_with_little_memory() -> Tallyd {
    Tallyd::start(&["-t", "4", "-m", "64k"])
}

/// Runs `writer` on `WRITERS` connections that start together.
fn race<T: Send>(server: &Tallyd, writer: impl Fn(u64, Connection) -> T + Sync) -> Vec<T> {
    let gate = Barrier::new(WRITERS as usize);
    std::thread::scope(|scope| {
        let spawn = |id| {
            let (connection, gate, writer) = (Connection::open(server), &gate, &writer);
            scope.spawn(move || {
                gate.wait();
                writer(id, connection)
            })
        };
        let threads: Vec<_> = (0..WRITERS).map(spawn).collect();
        threads.into_iter().map(|t| t.join().unwrap()).collect()
    })
}

/// Adds 1, or creates the counter at 1.
fn incr(key: &str) -> Packet {
    let packet = Packet::request("incr", key);
    packet.wide_extra(1).wide_extra(1).extra(0)
}

fn store(opcode: &str, key: &str, value: String) -> Packet {
    Packet::request(opcode, key).extra(0).extra(0).value(value)
}

/// Takes `count` numbers in one pipeline. Even writers speak binary and odd ones meta.
fn take_numbers(id: u64, connection: &mut Connection, key: &str, count: usize) -> Vec<u64> {
    if id.is_multiple_of(2) {
        let replies = connection.pipeline((0..count).map(|_| incr(key)));
        replies.iter().map(Packet::number).collect()
    } else {
        let lines = connection.text(&format!("ma {key} N0 J1 v\r\n").repeat(count), 2 * count);
        lines.chunks(2).map(|r| r[1].parse().unwrap()).collect()
    }
}

#[test]
fn racing_writers_get_every_number_exactly_once() {
    race_for_numbers(start(), 200);
    race_for_numbers(start_with_little_memory(), 12);
}

/// Each hour is a new counter, so its creation is raced too.
fn race_for_numbers(server: Tallyd, hours: usize) {
    const BATCH: usize = 16;
    let taken = race(&server, |id, mut connection| {
        let mut events = Connection::open(&server);
        let write_hour = |hour| {
            let numbers = take_numbers(id, &mut connection, &format!("{hour}::counter"), BATCH);
            let add = |number| store("add", &format!("{hour}::{number}"), id.to_string());
            let replies = events.pipeline(numbers.iter().map(add));
            assert!(replies.iter().all(|reply| reply.status == 0), "{replies:?}");
            numbers
        };
        (0..hours).map(write_hour).collect::<Vec<_>>()
    });

    let mut reader = Connection::open(&server);
    for hour in 0..hours {
        let mut owners: Vec<_> = (taken.iter().enumerate())
            .flat_map(|(id, hours)| hours[hour].iter().map(move |&number| (number, id)))
            .collect();
        owners.sort();
        let numbers: Vec<_> = owners.iter().map(|&(number, _)| number).collect();
        assert_eq!(numbers, Vec::from_iter(1..=WRITERS * BATCH as u64));

        let get = |number| Packet::request("get", format!("{hour}::{number}"));
        for (event, (_, id)) in reader.pipeline(numbers.iter().map(get)).iter().zip(owners) {
            assert_eq!(event.value, id.to_string().as_bytes());
        }
    }
}

#[test]
fn exactly_one_racing_add_wins() {
    race_to_add(start());
    race_to_add(start_with_little_memory());
}

fn race_to_add(server: Tallyd) {
    const KEYS: usize = 1000;
    let replies = race(&server, |id, mut connection| {
        connection.pipeline((0..KEYS).map(|key| store("add", &key.to_string(), id.to_string())))
    });

    let mut reader = Connection::open(&server);
    for key in 0..KEYS {
        let winners: Vec<_> = (replies.iter().enumerate())
            .filter(|(_, replies)| replies[key].status == 0)
            .map(|(id, _)| id.to_string().into_bytes())
            .collect();
        let stored = reader.call(Packet::request("get", key.to_string()));
        assert_eq!(winners, [stored.value]);
    }
}

#[test]
fn compare_and_swap_loses_no_update() {
    const UPDATES: u64 = 100;
    let server = start();
    let mut reader = Connection::open(&server);
    reader.call(store("set", "total", "0".into()));
    race(&server, |_, mut connection| {
        let mut swapped = 0;
        while swapped < UPDATES {
            let old = connection.call(Packet::request("get", "total"));
            let total: u64 = String::from_utf8(old.value).unwrap().parse().unwrap();
            let swap = store("set", "total", (total + 1).to_string()).cas(old.cas);
            swapped += u64::from(connection.call(swap).status == 0);
        }
    });

    let total = reader.call(Packet::request("get", "total")).value;
    assert_eq!(total, (WRITERS * UPDATES).to_string().as_bytes());
}

#[test]
fn racing_appends_all_arrive_in_each_writers_order() {
    const ENTRIES: u64 = 200;
    let server = start();
    let mut reader = Connection::open(&server);
    reader.call(store("set", "list", String::new()));
    race(&server, |id, mut connection| {
        let append = |entry| Packet::request("append", "list").value(format!("{id}:{entry} "));
        connection.pipeline((0..ENTRIES).map(append))
    });

    let list = String::from_utf8(reader.call(Packet::request("get", "list")).value).unwrap();
    for id in 0..WRITERS {
        let entries: Vec<u64> = (list.split(' '))
            .filter_map(|entry| entry.strip_prefix(&format!("{id}:")))
            .map(|entry| entry.parse().unwrap())
            .collect();
        assert_eq!(entries, Vec::from_iter(0..ENTRIES));
    }
}
