//! A blocking client of `/query/service`, which hands over rows as they arrive.

mod reply;
mod transport;

use std::io::{self, BufReader};
use std::time::Duration;

use serde_json::value::RawValue;

use super::connection::Connection;
use super::{ConnectOptions, Error, Fault, login, take_reply};
use crate::protocol::binary::wire::{Header, Opcode, REQUEST_MAGIC, Status};
pub use reply::{StatementError, Summary};
use transport::Transport;

pub struct QueryClient {
    transport: Transport,
}

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error(transparent)]
    Server(#[from] Error),
    #[error("interrupted")]
    Interrupted,
    /// From the function that takes the rows.
    #[error("cannot write the output: {0}")]
    Output(io::Error),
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

    /// Sends `request`, which is JSON. The server may think for `time_limit` before it answers.
    pub fn run(
        &mut self,
        request: String,
        time_limit: Duration,
        on_row: &mut dyn FnMut(Box<RawValue>) -> io::Result<()>,
    ) -> Result<Summary, QueryError> {
        let summary = self.transport.post(request, time_limit).and_then(|body| {
            let options = body.options().clone();
            reply::read(BufReader::new(body), on_row, &options)
        });
        // Leaving is what tells the server to stop.
        summary.inspect_err(|_| self.transport.hang_up())
    }
}

/// Asks the data port where the HTTP port is.
fn http_address(options: &ConnectOptions) -> Result<String, Error> {
    let mut connection = Connection::open(options)?;
    if let Some(login) = &options.login {
        login::binary(&mut connection, login)?;
    }
    let header = Header {
        magic: REQUEST_MAGIC,
        opcode: Opcode::ClusterConfig as u8,
        ..Header::default()
    };
    let (mut request, mut config) = (Vec::new(), serde_json::Value::Null);
    header.write(&[], &[], &[], &mut request);
    connection.exchange(&request, |input| match take_reply(input)? {
        None => Ok(false),
        Some((_, reply)) if reply.is(Status::AuthError) => Err(Fault::LoginRequired),
        Some((_, reply)) => {
            config = serde_json::from_slice(&reply.value).unwrap_or_default();
            Ok(true)
        }
    })?;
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
