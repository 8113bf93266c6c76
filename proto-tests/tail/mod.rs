//! Following events live, and counting them by type.

mod cluster;
mod command;
mod stream;

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;

use serde_json::Value;

use crate::query_service::send;
use crate::support::Tallyd;

/// A reader of `/api/tail`.
pub struct Follower(BufReader<TcpStream>);

impl Follower {
    #[track_caller]
    pub fn of(server: &Tallyd, parameters: &[(&str, &str)]) -> Follower {
        let (status, follower) = Follower::ask(server, parameters);
        assert_eq!(status, 200);
        follower
    }

    fn ask(server: &Tallyd, parameters: &[(&str, &str)]) -> (u16, Follower) {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters)
            .finish();
        let mut reply = BufReader::new(send(server, &format!("GET /api/tail?{query}"), ""));
        let lines = reply.by_ref().lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        (head[0][9..12].parse().unwrap(), Follower(reply))
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        // Heartbeats keep the socket's timeout from ending a wait that is in vain.
        for _ in 0..30 {
            if self.0.fill_buf().unwrap().starts_with(b" ") {
                self.0.consume(1);
                continue;
            }
            let mut line = String::new();
            self.0.read_line(&mut line).unwrap();
            return serde_json::from_str(&line).expect(&line);
        }
        panic!("no line came");
    }
}

fn key(event_type: &str, number: usize) -> String {
    format!("{event_type}::2015062216::{number}")
}
