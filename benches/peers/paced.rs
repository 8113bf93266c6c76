//! Load on a timetable, for latency that is free of coordinated omission.
//!
//! Every operation has a time at which it is due, fixed before the run, and its latency counts
//! from then. A stall therefore shows in every operation that it held back.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use mio::{Poll, Token};

use crate::dialect::{Dialect, Verb};
use crate::events::{Event, WRITERS};
use crate::load::{Connection, Operation, REPLY_TIMEOUT};
use crate::server::Server;

const READERS: usize = 16;
/// The load never blocks, so a turn of its loop that takes this long was stopped from outside, as
/// by a host that rations a virtual machine. The timetable stops too.
const FROZEN: Duration = Duration::from_millis(1);

pub struct Timetable {
    pub dialect: Dialect,
    pub write: Operation,
    /// Over all the writers, which take turns.
    pub between_writes: Duration,
    pub between_gets: Duration,
}

pub struct Paced {
    pub get_nanos: Histogram<u64>,
    pub events_written: usize,
    /// Without the time `frozen`.
    pub elapsed: Duration,
    pub frozen: Duration,
}

/// A connection and its place in the timetable.
struct Lane {
    connection: Connection,
    operation: Operation,
    due: Instant,
    period: Duration,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    InFlight,
    Finished,
}

impl Timetable {
    /// Runs until `choose_writes` has given each writer nothing, and every get that was due by
    /// then has been answered.
    pub fn run(
        &self,
        server: &Server,
        mut choose_writes: impl FnMut(usize, &mut Vec<Event>),
        mut choose_get: impl FnMut() -> Event,
    ) -> Result<Paced> {
        let mut poll = Poll::new()?;
        let mut ready = mio::Events::with_capacity(WRITERS + READERS);
        let connections = (0..WRITERS + READERS)
            .map(|index| Connection::open(server, self.dialect, &poll, Token(index)))
            .collect::<Result<Vec<_>>>()?;
        let started = Instant::now();
        let mut lanes: Vec<Lane> = (connections.into_iter().enumerate())
            .map(|(index, connection)| self.lane(index, connection, started))
            .collect();
        let mut get_nanos = Histogram::new(3)?;
        let mut events_written = 0;
        let mut writes_ended = None;
        let (mut last_turn, mut frozen) = (started, Duration::ZERO);
        let mut finished = Vec::new();

        while !lanes.iter().all(Lane::is_finished) {
            let now = Instant::now();
            let turn = now - std::mem::replace(&mut last_turn, now);
            if turn > FROZEN {
                frozen += turn;
                lanes.iter_mut().for_each(|lane| lane.due += turn);
            }
            for index in finished.drain(..) {
                let latency = Lane::finish(&mut lanes[index], now);
                if index >= WRITERS {
                    get_nanos.record(latency.as_nanos() as u64)?;
                }
            }
            if lanes[..WRITERS].iter().all(Lane::is_finished) {
                writes_ended.get_or_insert(now);
            }
            for (index, lane) in lanes.iter_mut().enumerate() {
                if lane.state == State::InFlight {
                    let waited = now - lane.connection.began;
                    ensure!(waited < REPLY_TIMEOUT, "no reply in {REPLY_TIMEOUT:?}");
                } else if lane.state == State::Waiting && lane.due <= now {
                    let chosen = &mut lane.connection.batch.events;
                    chosen.clear();
                    if index < WRITERS {
                        choose_writes(index, chosen);
                        events_written += chosen.len();
                    } else if writes_ended.is_none_or(|end| lane.due <= end) {
                        chosen.push(choose_get());
                    }
                    lane.begin(now)?;
                }
            }
            // It spins, because a timer's lateness would be counted against the server.
            poll.poll(&mut ready, Some(Duration::ZERO))?;
            for readiness in &ready {
                let Token(index) = readiness.token();
                let lane = &mut lanes[index];
                lane.connection.flush()?;
                if readiness.is_readable() && lane.receive()? {
                    finished.push(index);
                }
            }
        }
        Ok(Paced {
            get_nanos,
            events_written,
            elapsed: writes_ended.unwrap_or_else(Instant::now) - started - frozen,
            frozen,
        })
    }

    fn lane(&self, index: usize, connection: Connection, started: Instant) -> Lane {
        let get = Operation::Only(Verb::Get);
        let (operation, gap, place, places) = match index.checked_sub(WRITERS) {
            None => (self.write, self.between_writes, index, WRITERS),
            Some(reader) => (get, self.between_gets, reader, READERS),
        };
        Lane {
            connection,
            operation,
            due: started + gap * place as u32,
            period: gap * places as u32,
            state: State::Waiting,
        }
    }
}

impl Lane {
    fn is_finished(&self) -> bool {
        self.state == State::Finished
    }

    fn begin(&mut self, now: Instant) -> Result<()> {
        if self.connection.batch.events.is_empty() {
            self.state = State::Finished;
            return Ok(());
        }
        self.state = State::InFlight;
        self.connection.began = now;
        self.connection.send(self.operation.first_verb())
    }

    /// Returns whether this completed the operation.
    fn receive(&mut self) -> Result<bool> {
        if !self.connection.receive()? {
            return Ok(false);
        }
        match self.operation.follow_up(&mut self.connection.batch)? {
            Some(verb) => self.connection.send(verb).map(|()| false),
            None => Ok(true),
        }
    }

    /// Returns the time since the operation was due.
    fn finish(&mut self, now: Instant) -> Duration {
        let latency = now - self.due;
        self.due += self.period;
        self.state = State::Waiting;
        latency
    }
}
