//! The socket: how it is opened, and how requests and replies cross it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::AsFd;

use bytes::BytesMut;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::error::{Error, Fault};
use super::options::ConnectOptions;
use super::replies::{Reply, take_line, take_reply};
use super::tls::{Session, Trust};
use crate::protocol::binary::wire::{Header, Opcode, REQUEST_MAGIC};

const READ_LEN: usize = 64 * 1024;

pub(super) struct Connection {
    options: ConnectOptions,
    stream: TcpStream,
    tls: Option<Session>,
    read_buffer: Vec<u8>,
    /// What has arrived, decrypted, and is not yet consumed.
    input: BytesMut,
}

impl Connection {
    pub fn open(options: &ConnectOptions) -> Result<Connection, Error> {
        let (stream, tls) = establish(options).map_err(|fault| options.error(fault))?;
        Ok(Connection {
            stream,
            tls,
            options: options.clone(),
            read_buffer: vec![0; READ_LEN],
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
        self.send_and_receive(requests, consume)
            .map_err(|fault| self.options.error(fault))
    }

    /// Sends a binary request that has no extras, and returns its reply.
    pub fn ask_binary(
        &mut self,
        opcode: Opcode,
        key: &str,
        value: impl AsRef<[u8]>,
    ) -> Result<Reply, Error> {
        let header = Header {
            magic: REQUEST_MAGIC,
            opcode: opcode as u8,
            ..Header::default()
        };
        let (mut request, mut reply) = (Vec::new(), None);
        header.write(&[], key.as_bytes(), value.as_ref(), &mut request);
        self.exchange(&request, |input| {
            reply = take_reply(input)?;
            Ok(reply.is_some())
        })?;
        let reply = reply.unwrap_or_default();
        let checked = reply.check_server(self.options.servers.are_several());
        checked.map(|()| reply).map_err(|fault| self.error(fault))
    }

    /// Sends a text request, and returns the one line that answers it.
    pub fn ask_text(&mut self, request: &str) -> Result<String, Error> {
        let mut line = None;
        self.exchange(request.as_bytes(), |input| {
            line = take_line(input)?;
            Ok(line.is_some())
        })?;
        Ok(line.unwrap_or_default())
    }

    pub fn error(&self, fault: Fault) -> Error {
        self.options.error(fault)
    }

    fn send_and_receive(
        &mut self,
        mut unsent: &[u8],
        mut consume: impl FnMut(&mut BytesMut) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        loop {
            unsent = &unsent[self.send(unsent)?..];
            self.wait_until_ready(
                !unsent.is_empty() || self.tls.as_ref().is_some_and(Session::has_unsent),
            )?;
            match unless_blocked(self.stream.read(&mut self.read_buffer))? {
                None => continue,
                Some(0) => return Err(Fault::Closed),
                Some(len) => match &mut self.tls {
                    Some(tls) => tls.decrypt(&self.read_buffer[..len], &mut self.input)?,
                    None => self.input.extend_from_slice(&self.read_buffer[..len]),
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

    fn wait_until_ready(&self, has_unsent: bool) -> Result<(), Fault> {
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

/// Tries each of the server's addresses in turn.
fn dial(options: &ConnectOptions) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in options.servers.address().to_socket_addrs()? {
        outcome = TcpStream::connect_timeout(&address, options.timeout);
        if outcome.is_ok() {
            break;
        }
    }
    let stream = outcome?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(options.timeout))?;
    stream.set_write_timeout(Some(options.timeout))?;
    Ok(stream)
}

/// Connects and, if TLS is wanted, shakes hands. The socket that it returns does not block.
fn establish(options: &ConnectOptions) -> Result<(TcpStream, Option<Session>), Fault> {
    let mut stream = dial(options).map_err(Fault::Connect)?;
    let handshake = |trust: &Trust| trust.handshake(options.servers.address(), &mut stream);
    let tls = options.tls.as_ref().map(handshake).transpose();
    let tls = tls.map_err(|error| match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
            Fault::NotTls
        }
        // `openssl req -x509` makes such a certificate by default. rustls has no type for it.
        _ if error.to_string().contains("CaUsedAsEndEntity") => Fault::AuthorityAsServer,
        _ => Fault::Handshake(error),
    })?;
    stream.set_nonblocking(true)?;
    Ok((stream, tls))
}

/// Gives `None` where the socket was not ready.
fn unless_blocked(outcome: io::Result<usize>) -> io::Result<Option<usize>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        outcome => outcome.map(Some),
    }
}
