//! The load generator: one thread, and one operation in flight on each connection.
//!
//! Buffers are reused, and a round trip usually takes one `write` and one `read`.

use std::io::{ErrorKind, Read, Write};
use std::mem;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use hdrhistogram::Histogram;
use mio::net::TcpStream;
use mio::{Interest, Poll, Token};
use nix::time::ClockId;

use crate::batch::Batch;
use crate::dialect::{Dialect, Verb};
use crate::events::Event;
use crate::server::Target;

pub const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
/// Holds the replies to the largest multiget, so that one `read` can take them all.
const INPUT_LEN: usize = 128 * 1024;

/// What a connection does with each group of events, in one round trip or two.
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// One batch, in which a miss is an error.
    Only(Verb),
    /// `incr`s, then `add`s under the numbers that came back.
    Ingest,
    /// A multiget, then `set`s of the keys that missed.
    ReadThrough,
}

pub struct Load {
    pub dialect: Dialect,
    pub connections: usize,
    pub operation: Operation,
    /// No operation begins after this long.
    pub time_limit: Option<Duration>,
}

pub struct Sample {
    pub events: usize,
    pub misses: usize,
    elapsed: Duration,
    server_cpu: Duration,
    load_cpu: Duration,
    latency_nanos: Histogram<u64>,
}

impl Sample {
    pub fn throughput(&self) -> f64 {
        self.events as f64 / self.elapsed.as_secs_f64()
    }

    pub fn server_nanos(&self) -> f64 {
        self.server_cpu.as_nanos() as f64 / self.events as f64
    }

    pub fn load_nanos(&self) -> f64 {
        self.load_cpu.as_nanos() as f64 / self.events as f64
    }

    pub fn latency_micros(&self, quantile: f64) -> f64 {
        self.latency_nanos.value_at_quantile(quantile) as f64 / 1000.0
    }
}

impl Load {
    /// Calls `choose` with a connection's index for the events of that connection's next
    /// operation. A connection stops when it is given none.
    pub fn run(
        &self,
        server: &dyn Target,
        mut choose: impl FnMut(usize, &mut Vec<Event>),
    ) -> Result<Sample> {
        let mut poll = Poll::new()?;
        let mut ready = mio::Events::with_capacity(self.connections);
        let mut connections = (0..self.connections)
            .map(|index| Connection::open(server, self.dialect, &poll, Token(index)))
            .collect::<Result<Vec<_>>>()?;
        let mut latency_nanos = Histogram::new(3)?;
        let (mut events, mut misses) = (0, 0);

        let (server_cpu, load_cpu) = (server.total_cpu_time()?, own_cpu_time()?);
        let started = Instant::now();
        let mut begin = |index, connection: &mut Connection| -> Result<bool> {
            connection.batch.events.clear();
            choose(index, &mut connection.batch.events);
            if connection.batch.events.is_empty() {
                return Ok(false);
            }
            events += connection.batch.events.len();
            connection.began = Instant::now();
            connection.send(self.operation.first_verb())?;
            Ok(true)
        };

        let mut busy = 0;
        for (index, connection) in connections.iter_mut().enumerate() {
            busy += usize::from(begin(index, connection)?);
        }
        while busy > 0 {
            match poll.poll(&mut ready, Some(REPLY_TIMEOUT)) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            ensure!(!ready.is_empty(), "no reply in {REPLY_TIMEOUT:?}");
            for readiness in &ready {
                let Token(index) = readiness.token();
                let connection = &mut connections[index];
                connection.flush()?;
                if !readiness.is_readable() || !connection.receive()? {
                    continue;
                }
                misses += connection.batch.missed.len();
                if let Some(verb) = self.operation.follow_up(&mut connection.batch)? {
                    connection.send(verb)?;
                    continue;
                }
                let now = Instant::now();
                latency_nanos.record((now - connection.began).as_nanos() as u64)?;
                let in_time = self.time_limit.is_none_or(|limit| now - started < limit);
                if !(in_time && begin(index, connection)?) {
                    busy -= 1;
                }
            }
        }
        Ok(Sample {
            events,
            misses,
            elapsed: started.elapsed(),
            server_cpu: server.total_cpu_time()? - server_cpu,
            load_cpu: own_cpu_time()? - load_cpu,
            latency_nanos,
        })
    }
}

fn own_cpu_time() -> Result<Duration> {
    Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
}

impl Operation {
    pub fn first_verb(self) -> Verb {
        match self {
            Self::Only(verb) => verb,
            Self::Ingest => Verb::Incr,
            Self::ReadThrough => Verb::MultiGet,
        }
    }

    /// The second round trip, if the batch just answered calls for one.
    pub fn follow_up(self, batch: &mut Batch) -> Result<Option<Verb>> {
        match (self, batch.missed.first()) {
            (Self::ReadThrough, Some(_)) => {
                mem::swap(&mut batch.events, &mut batch.missed);
                Ok(Some(Verb::Set))
            }
            (_, Some(event)) => bail!("`{}` is missing", event.key.escape_ascii()),
            (Self::Ingest, None) if batch.verb == Verb::Incr => Ok(Some(Verb::Add)),
            (_, None) => Ok(None),
        }
    }
}

pub struct Connection {
    socket: TcpStream,
    pub batch: Batch,
    pub began: Instant,
    output: Vec<u8>,
    written: usize,
    input: Box<[u8]>,
    buffered: usize,
}

impl Connection {
    pub fn open(server: &dyn Target, dialect: Dialect, poll: &Poll, token: Token) -> Result<Self> {
        let socket = std::net::TcpStream::connect(server.address_for(token.0))?;
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let mut socket = TcpStream::from_std(socket);
        let interests = Interest::READABLE | Interest::WRITABLE;
        poll.registry().register(&mut socket, token, interests)?;
        Ok(Self {
            socket,
            batch: Batch::new(dialect),
            began: Instant::now(),
            output: Vec::new(),
            written: 0,
            input: vec![0; INPUT_LEN].into(),
            buffered: 0,
        })
    }

    pub fn send(&mut self, verb: Verb) -> Result<()> {
        self.output.clear();
        self.written = 0;
        self.batch.begin(verb, &mut self.output);
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        while self.written < self.output.len() {
            match self.socket.write(&self.output[self.written..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                result => self.written += result?,
            }
        }
        Ok(())
    }

    /// Reads and checks what has arrived, and says whether that completed the batch.
    pub fn receive(&mut self) -> Result<bool> {
        loop {
            ensure!(self.buffered < INPUT_LEN, "a reply over {INPUT_LEN} bytes");
            let filled = match self.socket.read(&mut self.input[self.buffered..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Ok(0) => bail!("the server closed the connection"),
                result => self.buffered + result?,
            };
            let used = self.batch.check_replies(&self.input[..filled])?;
            self.input.copy_within(used..filled, 0);
            self.buffered = filled - used;
            // A short read has drained the socket, so epoll will report whatever comes next.
            if self.batch.is_complete() || filled < INPUT_LEN {
                return Ok(self.batch.is_complete());
            }
        }
    }
}
