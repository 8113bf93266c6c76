//! The socket: how it is opened, and how requests and replies cross it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::AsFd;
use std::time::Duration;

use bytes::BytesMut;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::tls::{Session, Trust};
use super::{Error, Fault, Login};

const READ_LEN: usize = 64 * 1024;

/// Everything needed to reach a server.
#[derive(Clone, Debug)]
pub struct ConnectOptions {
    /// `HOST:PORT`.
    pub server: String,
    /// The longest wait for the server to accept, take or send anything.
    pub timeout: Duration,
    pub login: Option<Login>,
    /// Use TLS, with these authorities.
    pub tls: Option<Trust>,
    pub bucket: String,
}

impl ConnectOptions {
    pub fn in_bucket(&self, name: &str) -> ConnectOptions {
        ConnectOptions {
            bucket: name.to_owned(),
            ..self.clone()
        }
    }

    fn dial(&self) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in self.server.to_socket_addrs()? {
            outcome = TcpStream::connect_timeout(&address, self.timeout);
            if outcome.is_ok() {
                break;
            }
        }
        let stream = outcome?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(self.timeout))?;
        stream.set_write_timeout(Some(self.timeout))?;
        Ok(stream)
    }

    fn establish(&self) -> Result<(TcpStream, Option<Session>), Fault> {
        let mut stream = self.dial().map_err(Fault::Connect)?;
        let handshake = |trust: &Trust| trust.handshake(&self.server, &mut stream);
        let tls = self.tls.as_ref().map(handshake).transpose();
        let tls = tls.map_err(|error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                Fault::NotTls
            }
            // What `openssl req -x509` makes by default. rustls gives this cause no type.
            _ if error.to_string().contains("CaUsedAsEndEntity") => Fault::AuthorityAsServer,
            _ => Fault::Handshake(error),
        })?;
        stream.set_nonblocking(true)?;
        Ok((stream, tls))
    }

    pub(super) fn error(&self, fault: Fault) -> Error {
        let server = self.server.clone();
        Error { server, fault }
    }
}

pub(super) struct Connection {
    options: ConnectOptions,
    stream: TcpStream,
    tls: Option<Session>,
    chunk: Vec<u8>,
    input: BytesMut,
}

impl Connection {
    pub fn open(options: &ConnectOptions) -> Result<Connection, Error> {
        let (stream, tls) = options.establish().map_err(|fault| options.error(fault))?;
        Ok(Connection {
            stream,
            tls,
            options: options.clone(),
            chunk: vec![0; READ_LEN],
            input: BytesMut::new(),
        })
    }

    /// Sends `requests`, passing what arrives to `consume` until it returns true.
    ///
    /// Reading and writing take turns. A server stops reading from a client that leaves its
    /// replies unread, so writing everything first would deadlock on a long pipeline.
    pub fn exchange(
        &mut self,
        requests: &[u8],
        consume: impl FnMut(&mut BytesMut) -> Result<bool, Fault>,
    ) -> Result<(), Error> {
        self.pump(requests, consume)
            .map_err(|fault| self.options.error(fault))
    }

    fn pump(
        &mut self,
        mut unsent: &[u8],
        mut consume: impl FnMut(&mut BytesMut) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        loop {
            unsent = &unsent[self.send(unsent)?..];
            self.wait(!unsent.is_empty() || self.tls.as_ref().is_some_and(Session::has_unsent))?;
            match unless_blocked(self.stream.read(&mut self.chunk))? {
                None => continue,
                Some(0) => return Err(Fault::Closed),
                Some(len) => match &mut self.tls {
                    Some(tls) => tls.decrypt(&self.chunk[..len], &mut self.input)?,
                    None => self.input.extend_from_slice(&self.chunk[..len]),
                },
            }
            if consume(&mut self.input)? {
                return Ok(());
            }
        }
    }

    /// Returns how many of the bytes were taken.
    fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.tls {
            Some(tls) => {
                let taken = tls.queue(bytes)?;
                unless_blocked(tls.flush(&mut self.stream))?;
                Ok(taken)
            }
            None if bytes.is_empty() => Ok(0),
            None => Ok(unless_blocked(self.stream.write(bytes))?.unwrap_or(0)),
        }
    }

    fn wait(&self, has_unsent: bool) -> Result<(), Fault> {
        let mut events = PollFlags::POLLIN;
        events.set(PollFlags::POLLOUT, has_unsent);
        let timeout = PollTimeout::try_from(self.options.timeout).unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(self.stream.as_fd(), events)], timeout) {
            Ok(0) => Err(Fault::Timeout(self.options.timeout)),
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(errno) => Err(Fault::Io(errno.into())),
        }
    }
}

fn unless_blocked(outcome: io::Result<usize>) -> io::Result<Option<usize>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        outcome => outcome.map(Some),
    }
}
