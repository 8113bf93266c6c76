//! Asks a node about its cluster, removes a node, and recovers from a lost majority.

use serde::de::DeserializeOwned;

use super::connection::Connection;
use super::display::printable;
use super::error::{Error, Fault};
use super::failover::{self, Link};
use super::login;
use super::options::ConnectOptions;
use crate::cluster::{Rescue, Status};

pub struct ClusterClient {
    link: Link<Connection>,
}

impl ClusterClient {
    pub fn connect(options: &ConnectOptions) -> Result<ClusterClient, Error> {
        let link = Link::connect(options, login::open_text)?;
        Ok(ClusterClient { link })
    }

    pub fn status(&mut self) -> Result<Status, Error> {
        self.link.run(status)
    }

    /// Leaves the next request to the next server, if there are several.
    pub fn turn_to_next(&self) {
        let servers = &self.link.options.servers;
        servers.turn_to(servers.current() + 1);
    }

    /// Returns once the removal has begun. `address` must be one word.
    pub fn remove(&mut self, address: &str) -> Result<(), Error> {
        let request = format!("cluster remove {address}\r\n");
        // Sent twice, it could also remove a new node at the same address.
        let in_doubt = |error: Error| error.not_resent("the removal may have begun");
        self.link.run(|connection| {
            match connection.ask_text(&request).map_err(in_doubt)?.as_str() {
                "OK" => Ok(()),
                line => Err(connection.error(fault_in(line))),
            }
        })
    }
}

/// It stays with the first server that answers, since another may see other nodes as lost.
pub struct Recovery(Connection);

impl Recovery {
    pub fn connect(options: &ConnectOptions) -> Result<Recovery, Error> {
        failover::connect(options, login::open_text).map(Recovery)
    }

    pub fn status(&mut self) -> Result<Status, Error> {
        status(&mut self.0)
    }

    /// Changes nothing.
    pub fn preview(&mut self) -> Result<Rescue, Error> {
        ask(&mut self.0, "cluster recover\r\n", "WOULD_RECOVER ")
    }

    pub fn confirm(&mut self) -> Result<Rescue, Error> {
        ask(&mut self.0, "cluster recover confirm\r\n", "RECOVERED ")
    }
}

pub(super) fn status(connection: &mut Connection) -> Result<Status, Error> {
    ask(connection, "cluster\r\n", "CLUSTER ")
}

/// The answer is `prefix` and JSON.
fn ask<T: DeserializeOwned>(
    connection: &mut Connection,
    request: &str,
    prefix: &str,
) -> Result<T, Error> {
    let line = connection.ask_text(request)?;
    let parse = |json| {
        serde_json::from_str(json).map_err(|cause| {
            let cause = printable(&cause.to_string());
            Fault::Cluster(format!("this tallyd cannot read the answer: {cause}"))
        })
    };
    let answer = line.strip_prefix(prefix).ok_or_else(|| fault_in(&line));
    answer.and_then(parse).map_err(|it| connection.error(it))
}

fn fault_in(line: &str) -> Fault {
    Fault::in_answer(line, "cluster", Fault::Cluster)
}
