//! A blocking client of `/query/service`, which hands over rows as they arrive.

mod error;
mod reply;
mod request;
mod transport;

use std::io::{self, BufReader};

use serde_json::value::RawValue;

use super::error::{Error, Fault};
use super::login;
use super::options::ConnectOptions;
use crate::protocol::binary::wire::{Opcode, Status};
pub use error::QueryError;
pub use reply::{StatementError, Summary};
pub use request::StatementRequest;
use transport::Transport;

pub struct QueryClient {
    transport: Transport,
}

impl QueryClient {
    /// `options` may name the data port, as for any other client, or the HTTP port itself.
    pub fn connect(options: &ConnectOptions) -> Result<QueryClient, Error> {
        let server = match http_address(options) {
            Err(error) if matches!(error.fault, Fault::NotBinary) => options.server.clone(),
            found => found?,
        };
        let transport = Transport::new(ConnectOptions {
            server,
            ..options.clone()
        })?;
        Ok(QueryClient { transport })
    }

    pub fn server(&self) -> &str {
        &self.transport.options.server
    }

    /// From now on Ctrl-C ends the statement rather than the process.
    pub fn catch_interrupts(&mut self) {
        self.transport.catches_interrupts = true;
    }

    /// Runs a statement, passing each row to `on_row`. A failure drops the connection, which tells
    /// the server to stop the statement.
    pub fn run(
        &self,
        request: &StatementRequest,
        on_row: &mut dyn FnMut(Box<RawValue>) -> io::Result<()>,
    ) -> Result<Summary, QueryError> {
        let json = serde_json::to_string(request).expect("a request has a JSON form");
        let body = self.transport.post(json, request.time_limit)?;
        reply::read(BufReader::new(body), on_row, &self.transport.options)
    }
}

/// Asks the data port where the HTTP port is.
fn http_address(options: &ConnectOptions) -> Result<String, Error> {
    let reply = login::open_binary(options)?.ask_binary(Opcode::ClusterConfig, "", "")?;
    if reply.is(Status::AuthError) {
        return Err(options.error(Fault::LoginRequired));
    }
    let config: serde_json::Value = serde_json::from_slice(&reply.value).unwrap_or_default();
    let port = |service: &str| config["nodesExt"][0]["services"][service].as_u64();
    let http_port = port("n1ql").or(port("n1qlSSL"));
    let http_port = http_port.ok_or_else(|| options.error(Fault::NoQueries))?;
    match options.server.rsplit_once(':') {
        Some((host, dialled)) if dialled.parse().ok() == port("kv") => {
            Ok(format!("{host}:{http_port}"))
        }
        // Behind a port mapping, that number may belong to another server.
        _ => Err(options.error(Fault::MappedPorts)),
    }
}
