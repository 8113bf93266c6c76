//! The clients of a random run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use tallyd::cluster::catalog::SchemaChange;
use tallyd::engine::Handle;
use tallyd::model::{DEFAULT_BUCKET, Key, Refusal, Store, Ttl};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::connection::Connection;
use super::history::{Command, History, Reply};
use super::machine::Node;
use super::one_step::Answers;
use super::world::{MACHINES, World, millis};
use crate::support::Packet;

/// Its flushes are in the history.
const FLUSHED: &str = "flushed";
/// What happens here depends on the time, and is checked only by comparing the copies.
const SCRATCH: &str = "scratch";
const CLIENTS_PER_NODE: usize = 4;
/// Clients move on to new keys, since each unknown outcome doubles the orders to be searched.
const KEY_LIFE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Workload {
    pub history: History,
    answers: Answers,
    clients: BTreeMap<(usize, usize), JoinHandle<()>>,
}

impl Workload {
    /// Gives a machine the items of a single node.
    pub fn preload(&self, world: &World, at: usize, count: usize) {
        let engine = world.machines[at].recover_engine().unwrap();
        let mut handle = Handle::new(engine.clone());
        for number in 0..count {
            let (key, value) = (format!("old{number}"), format!("{number:0100}"));
            let store = Store {
                value: value.as_bytes(),
                ..Store::default()
            };
            let stored = handle.blocking(|it| it.store(Key::new(key.as_bytes()).unwrap(), store));
            stored.unwrap();
            let record = self.history.ask(DEFAULT_BUCKET, &key, &Command::Set(value));
            self.history.answer(record, Reply::Done, None);
        }
        engine.log().unwrap().sync_everything().unwrap();
    }

    /// Starts a client in the place of each that has ended.
    pub fn keep_going(&mut self, world: &mut World) {
        for (at, place) in (0..MACHINES * CLIENTS_PER_NODE).map(|n| (n % MACHINES, n / MACHINES)) {
            let is_free = (self.clients.get(&(at, place))).is_none_or(JoinHandle::is_finished);
            if let Some(node) = world.running(at).filter(|_| is_free) {
                let client = Client {
                    name: format!("{}-{at}{place}", world.now().as_millis()),
                    connection: Connection::new(&node),
                    history: self.history.clone(),
                    answers: self.answers.clone(),
                    random: world.random.fork(),
                    node: node.clone(),
                    written: 0,
                };
                self.clients
                    .insert((at, place), node.runtime.spawn(client.run(place)));
            }
        }
    }

    /// Stops the clients, reads every key once more, and checks the history.
    pub fn check(mut self, world: &mut World) {
        self.clients.values().for_each(JoinHandle::abort);
        self.clients.clear();
        world.settle();
        let (records, node) = (self.history.records(), world.members().remove(0));
        for bucket in BTreeSet::from_iter(records.iter().map(|it| it.bucket)) {
            let keys = records
                .iter()
                .filter(|it| it.bucket == bucket && !it.key.is_empty());
            let keys = BTreeSet::from_iter(keys.map(|it| it.key.clone()));
            let window = Vec::from_iter(keys.into_iter().map(|key| (key, Command::Get)));
            let (mut connection, history) = (Connection::new(&node), self.history.clone());
            let member = node.member.clone();
            world.finish(node.runtime.spawn(async move {
                member.await_lease().await.unwrap();
                assert!(select(&mut connection, bucket).await);
                let numbers =
                    Vec::from_iter(window.iter().map(|it| history.ask(bucket, &it.0, &it.1)));
                let answers = connection.run_binary(&window, false).await;
                for (number, (reply, _)) in numbers.into_iter().zip(answers) {
                    let is_served = matches!(reply, Reply::Value(_) | Reply::Unmet);
                    assert!(is_served, "a settled cluster refuses a read");
                    history.answer(number, reply, None);
                }
            }));
        }
        self.history.check();
        self.answers.check(world);
        world.compare_copies();
    }
}

async fn select(connection: &mut Connection, bucket: &str) -> bool {
    let request = [Packet::request("select", bucket)];
    let replies = connection.send_packets(&request).await;
    replies.first().is_some_and(|reply| reply.status == 0)
}

struct Client {
    name: String,
    node: Node,
    connection: Connection,
    history: History,
    answers: Answers,
    random: Rng,
    written: usize,
}

impl Client {
    async fn run(mut self, place: usize) {
        self.rest().await;
        match (place, self.random.u8(..8)) {
            (0, _) => self.use_items(DEFAULT_BUCKET, true).await,
            (1, 0..5) => self.use_items(DEFAULT_BUCKET, false).await,
            (1, _) => self.use_items(FLUSHED, false).await,
            (3, _) => {
                (self.answers)
                    .write(&mut self.connection, &self.name, &mut self.random)
                    .await
            }
            (_, 0..3) => self.use_time(DEFAULT_BUCKET).await,
            (_, 3..6) => self.use_time(SCRATCH).await,
            _ => self.change_catalog().await,
        }
    }

    async fn rest(&mut self) {
        sleep(millis(self.random.u64(..200))).await;
    }

    fn new_value(&mut self) -> String {
        self.written += 1;
        format!("{}.{};", self.name, self.written)
    }

    async fn use_items(&mut self, bucket: &'static str, is_text: bool) {
        if !is_text && !select(&mut self.connection, bucket).await {
            return;
        }
        let (mut seen, mut window) = (BTreeMap::new(), Vec::new());
        let own_key = format!("own{}", self.name);
        for _ in 0..self.random.usize(1..20) {
            for _ in 0..self.random.usize(1..6) {
                window.push(self.choose(&own_key, &seen));
            }
            let sent = std::mem::take(&mut window);
            let numbers =
                Vec::from_iter(sent.iter().map(|it| self.history.ask(bucket, &it.0, &it.1)));
            let answers = match is_text {
                true => self.connection.run_text(&sent).await,
                false => self.connection.run_binary(&sent, self.random.bool()).await,
            };
            // Others may come between the commands on a shared key, and so may a flush.
            let mut last_own = None;
            for (((key, command), number), (reply, cas)) in
                sent.into_iter().zip(numbers).zip(answers)
            {
                let is_ordered = key == own_key && bucket != FLUSHED;
                let follows = is_ordered.then(|| last_own.replace(number)).flatten();
                self.history.answer(number, reply.clone(), follows);
                match (command, reply) {
                    (Command::Get, Reply::Value(value)) => drop(seen.insert(key, (cas, value))),
                    (Command::Increment, Reply::Value(number)) => {
                        let event = key.replace("counter", &number);
                        window.push((event, Command::Add(self.new_value().repeat(4))));
                    }
                    _ => {}
                }
            }
            if self.connection.is_closed {
                return;
            }
            self.rest().await;
        }
    }

    fn choose(
        &mut self,
        own_key: &str,
        seen: &BTreeMap<String, (u64, String)>,
    ) -> (String, Command) {
        let age = self.node.machine.time.now().as_secs() / KEY_LIFE.as_secs();
        let key = match self.random.u8(..4) {
            0 => {
                let kind = self.random.choice(["click", "view"]).unwrap();
                let counter = format!("{kind}::20231114{age:02}::counter");
                return (counter, Command::Increment);
            }
            1 => own_key.into(),
            _ => format!("shared{age}.{}", self.random.u8(..4)),
        };
        let new = self.new_value();
        let command = match (self.random.u8(..12), seen.get(&key).cloned()) {
            (0..2, _) => Command::Set(new),
            (2, _) => Command::Add(new),
            (3..6, _) => Command::Append(new),
            (6, _) => Command::Delete,
            (7..9, Some((cas, old))) => Command::Swap { cas, old, new },
            _ => Command::Get,
        };
        (key, command)
    }

    async fn use_time(&mut self, bucket: &str) {
        if bucket == DEFAULT_BUCKET && self.random.bool() {
            return self.use_leases().await;
        }
        if !select(&mut self.connection, bucket).await {
            return;
        }
        let mut last_cas = 0;
        for _ in 0..self.random.usize(1..8) {
            let key = format!("timed{}", self.random.u8(..6));
            let (request, seconds) = (|name| Packet::request(name, &*key), self.random.u32(..8));
            let request = match self.random.u8(..8) {
                0..3 => (request("set").extra(7).extra(seconds))
                    .value("x".repeat(self.random.usize(..2000))),
                3 => request("append").value(self.new_value()),
                4 => request("gat").extra(seconds),
                5 => request("unlock").cas(last_cas),
                6 => request("lock").extra(seconds),
                _ => request("get"),
            };
            let replies = self.connection.send_packets(&[request]).await;
            last_cas = replies.first().map_or(0, |reply| reply.cas);
            self.rest().await;
        }
    }

    async fn use_leases(&mut self) {
        for _ in 0..self.random.usize(1..8) {
            let (key, seconds) = (self.random.u8(..4), self.random.u32(1..20));
            let line = match self.random.u8(..5) {
                0 => format!("mg leased{key} v N{seconds}\r\n"),
                1 => format!("mg leased{key} v R{seconds}\r\n"),
                2 => format!("md leased{key} I T{seconds}\r\n"),
                3 => format!("mg leased{key} v T{seconds}\r\n"),
                _ => format!("ms leased{key} 1 T{seconds}\r\nx\r\n"),
            };
            self.connection.send(line.as_bytes()).await;
            self.rest().await;
        }
    }

    async fn change_catalog(&mut self) {
        let schema = self.node.member.catalog().schema.clone();
        let id = |name: &str| schema.named(name.as_bytes()).map(|bucket| bucket.id);
        let change = match (id(FLUSHED), id(SCRATCH), self.random.u8(..8)) {
            (None, ..) => SchemaChange::CreateBucket(FLUSHED.into()),
            (_, None, _) => SchemaChange::CreateBucket(SCRATCH.into()),
            (Some(bucket), _, 0..2) => {
                let number = self.history.ask(FLUSHED, "", &Command::Flush);
                let flush = SchemaChange::Flush(bucket, Ttl(0));
                let reply = match self.node.clone().change_schema(flush).await {
                    Ok(()) => Reply::Done,
                    Err(Refusal::OutcomeUnknown) => Reply::Unknown,
                    Err(_) => Reply::Refused,
                };
                return self.history.answer(number, reply, None);
            }
            (_, Some(bucket), 2..4) => SchemaChange::Flush(bucket, Ttl(self.random.i64(0..5) as _)),
            (.., 4) => SchemaChange::DropBucket(SCRATCH.into()),
            (.., 5) => SchemaChange::SetQuota(SCRATCH.into(), Some(self.random.u64(1..10_000))),
            _ => return,
        };
        let _ = self.node.clone().change_schema(change).await;
    }
}
