//! A client of a simulated node.

use std::future::pending;

use tallyd::cluster::catalog::{Change, SchemaChange};
use tallyd::model::{Refusal, Ticket};
use tallyd::protocol::{Next, Session};
use tokio::task::JoinHandle;

use super::machine::Node;
use super::world::World;
use crate::support::Packet;

pub struct Connection {
    node: Node,
    session: Session,
    pub is_closed: bool,
}

impl Connection {
    pub fn new(node: &Node) -> Connection {
        Connection {
            session: Session::new(node.service.clone()),
            node: node.clone(),
            is_closed: false,
        }
    }

    /// To the same node.
    pub fn another(&self) -> Connection {
        Connection::new(&self.node)
    }

    /// Returns all the replies. It closes at a request that would need a thread of its own.
    pub async fn send(&mut self, mut input: &[u8]) -> Vec<u8> {
        let mut replies = Vec::new();
        while !self.is_closed {
            let mut output = Vec::new();
            let progress = self.session.run(input, &mut output);
            input = &input[progress.consumed..];
            replies.append(&mut output);
            match progress.next {
                Next::Read => break,
                Next::Again => {}
                Next::Wait(Ticket::Cluster) => self.session.exchange().await,
                Next::Wait(_) | Next::Close => self.is_closed = true,
            }
        }
        self.node.await_power().await;
        replies
    }

    pub async fn send_packets(&mut self, requests: &[Packet]) -> Vec<Packet> {
        let input = Vec::from_iter(requests.iter().flat_map(Packet::encode));
        let replies = self.send(&input).await;
        let mut replies = &replies[..];
        std::iter::from_fn(|| Packet::read_reply(&mut replies).ok()).collect()
    }
}

impl Node {
    /// Nobody hears what a node says after its power has failed.
    async fn await_power(&self) {
        if !self.machine.has_power() {
            pending().await
        }
    }

    pub async fn change_schema(self, change: SchemaChange) -> Result<(), Refusal> {
        let outcome = self.member.change(Change::Schema(change)).await;
        self.await_power().await;
        outcome
    }

    /// Sends lines on a connection of their own. Lines end in `\n` here, both ways.
    pub fn send_text(&self, lines: &str) -> JoinHandle<String> {
        let (mut connection, input) = (Connection::new(self), lines.replace('\n', "\r\n"));
        self.runtime.spawn(async move {
            let replies = String::from_utf8(connection.send(input.as_bytes()).await);
            replies.unwrap().replace("\r\n", "\n")
        })
    }
}

impl World {
    #[track_caller]
    pub fn text(&mut self, at: usize, lines: &str) -> String {
        self.finish(self.node(at).send_text(lines))
    }

    #[track_caller]
    pub fn binary(&mut self, at: usize, requests: Vec<Packet>) -> Vec<Packet> {
        let node = self.node(at);
        let mut connection = Connection::new(&node);
        self.finish((node.runtime).spawn(async move { connection.send_packets(&requests).await }))
    }

    #[track_caller]
    pub fn change_schema(&mut self, at: usize, change: SchemaChange) -> Result<(), Refusal> {
        let node = self.node(at);
        self.finish(node.runtime.spawn(node.clone().change_schema(change)))
    }
}
