//! A blocking client of `/query/service`, which hands over rows as they arrive.

mod error;
mod reply;
mod request;
mod tail;
mod transport;

use std::io::BufReader;

use hyper::Method;

use super::display::printable;
use super::error::{Error, Fault};
use super::failover::Link;
use super::login;
use super::options::ConnectOptions;
use super::replies::NO_MAJORITY;
use super::servers::Servers;
use crate::protocol::binary::wire::{Opcode, Status};
pub use error::QueryError;
use reply::OnRow;
pub use reply::{StatementError, Summary};
pub use request::StatementRequest;
pub use tail::{Heard, Tail};
use transport::{Call, Transport};

const ROWS_CUT_SHORT: &str = "the rows are incomplete";
const MAY_HAVE_RUN: &str = "the statement may have run, so it was not sent again";

pub struct QueryClient {
    link: Link<Transport>,
    catches_interrupts: bool,
}

impl QueryClient {
    /// `options` may name data ports, as for any other client, or the HTTP ports themselves.
    pub fn connect(options: &ConnectOptions) -> Result<QueryClient, Error> {
        Ok(QueryClient {
            link: Link::connect(options, open)?,
            catches_interrupts: false,
        })
    }

    pub fn server(&self) -> &str {
        self.link.connection().options.servers.address()
    }

    /// From now on Ctrl-C ends the statement rather than the process.
    pub fn catch_interrupts(&mut self) {
        self.catches_interrupts = true;
    }

    /// Runs a statement, passing each row to `on_row`. A failure drops the connection, which tells
    /// the server to stop the statement.
    ///
    /// The statement goes to another server only if it was never sent, or if it only reads and has
    /// given no row yet.
    pub fn run(
        &mut self,
        request: &StatementRequest,
        on_row: OnRow,
    ) -> Result<Summary, QueryError> {
        let has_others = self.link.options.servers.are_several();
        let (only_reads, mut request) = (request.only_reads(), request.clone());
        self.link.run(|transport| {
            let json = serde_json::to_string(&request).expect("a request has a JSON form");
            // From now on the server makes sure of it too.
            request.read_only = only_reads;
            let mut has_rows = false;
            let mut on_row = |columns: &_, row| {
                has_rows = true;
                on_row(columns, row)
            };
            let call = Call {
                method: Method::POST,
                path: "/query/service",
                json,
                time_limit: request.time_limit,
            };
            let outcome = transport
                .call(call, self.catches_interrupts)
                .and_then(|(_, body)| {
                    reply::read(BufReader::new(body), &mut on_row, &transport.options)
                });
            match outcome {
                _ if !has_others => Ok(outcome),
                Err(QueryError::Server(error)) if !only_reads => {
                    Err(error.not_resent(MAY_HAVE_RUN))
                }
                Err(QueryError::Server(error)) if has_rows => Err(error.not_resent(ROWS_CUT_SHORT)),
                Err(QueryError::Server(error)) => Err(error),
                Ok(summary) if only_reads && !has_rows => match cut_off(&summary) {
                    Some(fault) => Err(transport.options.error(fault)),
                    None => Ok(Ok(summary)),
                },
                outcome => Ok(outcome),
            }
        })?
    }
}

fn cut_off(summary: &Summary) -> Option<Fault> {
    let message = &summary.errors.first()?.message;
    message
        .starts_with(NO_MAJORITY)
        .then(|| Fault::Unavailable(printable(message)))
}

fn open(options: &ConnectOptions) -> Result<Transport, Error> {
    let server = match http_address(options) {
        Err(error) if matches!(error.fault, Fault::NotBinary) => error.server,
        found => found?,
    };
    Transport::new(options.with_servers(Servers::one(server)))
}

/// Asks the data port where the HTTP port is.
fn http_address(options: &ConnectOptions) -> Result<String, Error> {
    let reply = login::open_binary(options)?.ask_binary(Opcode::ClusterConfig, "", "")?;
    if reply.is(Status::AuthError) {
        return Err(options.error(Fault::LoginRequired));
    }
    let config: serde_json::Value = serde_json::from_slice(&reply.value).unwrap_or_default();
    let mut nodes = config["nodesExt"].as_array().into_iter().flatten();
    let this_node = nodes.find(|node| node["thisNode"] == true);
    let port = |service: &str| this_node?["services"][service].as_u64();
    let http_port = port("n1ql").or(port("n1qlSSL"));
    let http_port = http_port.ok_or_else(|| options.error(Fault::NoQueries))?;
    match options.servers.address().rsplit_once(':') {
        Some((host, dialled)) if dialled.parse().ok() == port("kv") => {
            Ok(format!("{host}:{http_port}"))
        }
        // Behind a port mapping, that number may belong to another server.
        _ => Err(options.error(Fault::MappedPorts)),
    }
}
