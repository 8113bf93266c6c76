//! Starts a compaction on a server, and asks how far it is.

use super::connection::Connection;
use super::display::printable;
use super::error::{Error, Fault, UNKNOWN_COMMAND};
use super::options::ConnectOptions;
use super::{cluster, failover, login};

/// It stays with the first server that answers, since no other knows of the run.
pub struct Compaction {
    connection: Connection,
    run: u64,
    pub bytes_before: u64,
}

pub enum Progress {
    Running { percent: u64 },
    Done { bytes_after: u64 },
}

impl Compaction {
    pub fn start(options: &ConnectOptions) -> Result<Compaction, Error> {
        let mut connection = failover::connect(options, login::open_text)?;
        let line = connection.ask_text("compact\r\n")?;
        match parse(&line) {
            Some(("STARTED", numbers)) if numbers.len() == 2 => Ok(Compaction {
                connection,
                run: numbers[0],
                bytes_before: numbers[1],
            }),
            _ => Err(connection.error(fault_in(&line))),
        }
    }

    /// The server's address in its cluster, if it is in one.
    pub fn node(&mut self) -> Result<Option<String>, Error> {
        match cluster::status(&mut self.connection) {
            Ok(status) => Ok(Some(printable(&status.this_node))),
            Err(error) if error.fault.is_server_failure() => Err(error),
            Err(_) => Ok(None),
        }
    }

    pub fn progress(&mut self) -> Result<Progress, Error> {
        let request = format!("compact status {}\r\n", self.run);
        let line = self.connection.ask_text(&request)?;
        let parsed = parse(&line);
        match parsed.as_ref().map(|(word, numbers)| (*word, &numbers[..])) {
            Some(("RUNNING", &[percent])) => Ok(Progress::Running { percent }),
            Some(("DONE", &[bytes_after])) => Ok(Progress::Done { bytes_after }),
            _ => Err(self.connection.error(fault_in(&line))),
        }
    }
}

/// Splits a word from the numbers that follow it.
fn parse(line: &str) -> Option<(&str, Vec<u64>)> {
    let (word, rest) = line.split_once(' ')?;
    let numbers = rest.split(' ').map(|number| number.parse().ok());
    Some((word, numbers.collect::<Option<_>>()?))
}

fn fault_in(line: &str) -> Fault {
    match line.split_once("_ERROR ") {
        Some((_, cause)) => Fault::Compaction(printable(cause)),
        None if line == UNKNOWN_COMMAND => Fault::Lacks("compact"),
        None => Fault::not_meta(line),
    }
}
