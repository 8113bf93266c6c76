//! Finds a server that answers, and moves to another when it fails.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::error::{Error, Fault};
use super::options::ConnectOptions;

/// How long a server has to itself before the next is tried as well.
const HEAD_START: Duration = Duration::from_millis(500);
/// How many failures, for each server given, end one piece of work.
const TRIES_PER_SERVER: usize = 2;

/// Opens a connection to the server in use. With several, it must wait for an answer from it.
type Open<C> = fn(&ConnectOptions) -> Result<C, Error>;

/// A connection that is opened again, to another server, when its own fails.
pub(super) struct Link<C> {
    /// A new connection enters the bucket that this names.
    pub options: ConnectOptions,
    open: Open<C>,
    connection: C,
    /// The server that `connection` leads to, until it fails.
    server: Option<usize>,
}

impl<C: Send + 'static> Link<C> {
    pub fn connect(options: &ConnectOptions, open: Open<C>) -> Result<Link<C>, Error> {
        Ok(Link {
            connection: connect(options, open)?,
            server: Some(options.servers.current()),
            options: options.clone(),
            open,
        })
    }

    pub fn connection(&self) -> &C {
        &self.connection
    }

    /// Runs `work`, and again on a new connection if the server fails. Work that must not be done
    /// twice says so with [`Error::not_resent`].
    pub fn run<T>(&mut self, mut work: impl FnMut(&mut C) -> Result<T, Error>) -> Result<T, Error> {
        let servers = &self.options.servers;
        with_failover(&self.options, || {
            if self.server != Some(servers.current()) {
                self.connection = connect(&self.options, self.open)?;
                self.server = Some(servers.current());
            }
            work(&mut self.connection).inspect_err(|error| {
                if servers.are_several() && error.fault.is_server_failure() {
                    self.server = None;
                }
            })
        })
    }
}

/// Runs `work`, which connects by `options`, and again with the next server if that one fails.
pub fn with_failover<T>(
    options: &ConnectOptions,
    mut work: impl FnMut() -> Result<T, Error>,
) -> Result<T, Error> {
    let servers = &options.servers;
    let mut failures = Vec::new();
    loop {
        let error = match work() {
            Err(error) if servers.are_several() && error.fault.is_server_failure() => error,
            outcome => return outcome,
        };
        servers.turn_to(servers.current() + 1);
        let has_tried_all = !error.earlier.is_empty();
        let is_last_try = failures.len() + 1 == TRIES_PER_SERVER * servers.count();
        if has_tried_all || is_last_try || matches!(error.fault, Fault::NotResent { .. }) {
            return Err(error.after(failures));
        }
        (servers.on_failover)(&error);
        failures.push(error);
    }
}

/// Tries the servers in turn from the one in use, and turns to the first that answers. One that is
/// slow is still waited for while the next is tried.
pub(super) fn connect<C: Send + 'static>(
    options: &ConnectOptions,
    open: Open<C>,
) -> Result<C, Error> {
    let servers = &options.servers;
    if !servers.are_several() {
        return open(options);
    }
    let (sender, outcomes) = mpsc::channel();
    let first = servers.current();
    let mut untried = first..first + servers.count();
    let mut failures = Vec::new();
    loop {
        if let Some(index) = untried.next() {
            let (sender, attempt) = (sender.clone(), options.with_servers(servers.held_at(index)));
            // One that loses ends by itself, at the timeout if not before.
            thread::spawn(move || drop(sender.send((index, open(&attempt)))));
        }
        match outcomes.recv_timeout(HEAD_START.min(options.timeout / 2)) {
            Ok((index, Ok(connection))) => {
                servers.turn_to(index);
                return Ok(connection);
            }
            Ok((_, Err(error))) if failures.len() + 1 == servers.count() => {
                return Err(error.after(failures));
            }
            Ok((_, Err(error))) => failures.push(error),
            Err(_still_waiting) => {}
        }
    }
}
