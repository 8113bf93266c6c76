//! The event workloads, as data, and how each one chooses its keys.

use std::iter;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use crate::dialect::{Dialect, Verb};
use crate::events::{EVENTS_PER_HOUR, Event, Events, WRITERS};
use crate::load::{Load, Operation, Sample};
use crate::server::Target;

pub const INGEST: Workload = Workload::new("ingest", Pattern::Fill, 32);
pub const INGEST_UNPIPELINED: Workload = Workload::new("ingest-unpipelined", Pattern::Append, 1);

/// In running order: the fill comes first, and later writes follow the reads.
pub const WORKLOADS: &[Workload] = &[
    INGEST,
    Workload::new("last-ten", Pattern::Neighbours, 10),
    Workload::new("neighbours", Pattern::Neighbours, 300),
    Workload::new("random", Pattern::Random, 100),
    Workload::new("get", Pattern::Random, 1),
    Workload::new("last-ten-text", Pattern::Neighbours, 10).in_text(),
    Workload::new("neighbours-text", Pattern::Neighbours, 300).in_text(),
    INGEST_UNPIPELINED,
];

pub struct Workload {
    pub name: &'static str,
    pattern: Pattern,
    /// Events or keys in one operation.
    pub width: usize,
    text: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Pattern {
    /// Ingests all the events that the reads ask for, however long that takes.
    Fill,
    /// Ingests further events.
    Append,
    /// Reads consecutive events of one type and hour.
    Neighbours,
    Random,
}

impl Workload {
    const fn new(name: &'static str, pattern: Pattern, width: usize) -> Self {
        Self {
            name,
            pattern,
            width,
            text: false,
        }
    }

    const fn in_text(self) -> Self {
        Self { text: true, ..self }
    }

    pub fn fills(&self) -> bool {
        self.pattern == Pattern::Fill
    }

    pub fn writes(&self) -> bool {
        self.operation() == Operation::Ingest
    }

    fn operation(&self) -> Operation {
        match self.pattern {
            Pattern::Fill | Pattern::Append => Operation::Ingest,
            _ if self.width == 1 => Operation::Only(Verb::Get),
            _ => Operation::Only(Verb::MultiGet),
        }
    }
}

/// A server whose counters are set, ready for the workloads.
pub struct Session<'a> {
    server: &'a dyn Target,
    dialect: Dialect,
    events: &'a Events,
}

impl<'a> Session<'a> {
    pub fn open(server: &'a dyn Target, dialect: Dialect, events: &'a Events) -> Result<Self> {
        let load = Load {
            dialect,
            connections: WRITERS,
            operation: Operation::Only(Verb::StartCounter),
            time_limit: None,
        };
        let hours = (0..events.spare().end).step_by(EVENTS_PER_HOUR);
        load.run(server, in_order(events, hours, 32))?;
        Ok(Self::resume(server, dialect, events))
    }

    /// For a server that was opened before.
    pub fn resume(server: &'a dyn Target, dialect: Dialect, events: &'a Events) -> Self {
        Self {
            server,
            dialect,
            events,
        }
    }

    /// Reads back a hundredth of the fill, counting from each writer's very last event.
    pub fn check_sample(&self) -> Result<()> {
        let load = Load {
            dialect: self.dialect,
            connections: WRITERS,
            operation: Operation::Only(Verb::MultiGet),
            time_limit: None,
        };
        let positions = self.events.filled().rev().step_by(100);
        load.run(self.server, in_order(self.events, positions, 100))?;
        Ok(())
    }

    /// Stores each writer's events at `positions`, as the `ingest` workload does.
    pub fn ingest(&self, positions: Range<usize>) -> Result<Sample> {
        let load = Load {
            dialect: self.dialect,
            connections: WRITERS,
            operation: Operation::Ingest,
            time_limit: None,
        };
        load.run(self.server, in_order(self.events, positions, INGEST.width))
    }

    /// As `workload` does, with one add for each event. A fill is read back in part.
    pub fn ingest_in_one_step(&self, workload: &Workload, duration: Duration) -> Result<Sample> {
        let load = Load {
            dialect: self.dialect,
            connections: WRITERS,
            operation: Operation::Only(Verb::AddNext),
            time_limit: (!workload.fills()).then_some(duration),
        };
        let sample = load.run(
            self.server,
            in_order(self.events, self.events.filled(), workload.width),
        )?;
        if workload.fills() {
            self.check_sample()?;
        }
        Ok(sample)
    }

    pub fn supports(&self, workload: &Workload) -> bool {
        !workload.text || self.dialect != Dialect::Resp
    }

    pub fn run(&self, workload: &Workload, turn: u32, duration: Duration) -> Result<Sample> {
        let (server, events, width) = (self.server, self.events, workload.width);
        let load = Load {
            dialect: if workload.text {
                Dialect::Text
            } else {
                self.dialect
            },
            connections: WRITERS,
            operation: workload.operation(),
            time_limit: (!workload.fills()).then_some(duration),
        };
        // The same keys for every contender, but not those that the last turn left warm.
        let mut rng = Rng::with_seed((crc32fast::hash(workload.name.as_bytes()) ^ turn).into());
        match workload.pattern {
            Pattern::Fill => self.ingest(events.filled()),
            Pattern::Append => load.run(server, in_order(events, events.spare(), width)),
            Pattern::Neighbours => load.run(server, |_, chosen| {
                let writer = rng.usize(..WRITERS);
                let positions = run_within_an_hour(events, width, &mut rng);
                chosen.extend(positions.map(|position| events.at(writer, position)));
            }),
            Pattern::Random => load.run(server, |_, chosen| {
                let indexes = iter::repeat_with(|| rng.usize(..events.count()));
                chosen.extend(indexes.take(width).map(|index| events.nth(index)));
            }),
        }
    }
}

/// Takes each writer through `positions`, `width` at a time.
pub fn in_order(
    events: &Events,
    positions: impl Iterator<Item = usize> + Clone,
    width: usize,
) -> impl FnMut(usize, &mut Vec<Event>) {
    let mut remaining = vec![positions; WRITERS];
    move |writer, chosen| {
        let next = remaining[writer].by_ref().take(width);
        chosen.extend(next.map(|position| events.at(writer, position)));
    }
}

/// The run starts anywhere: the very last events of every hour would all fit in the CPU's cache.
fn run_within_an_hour(events: &Events, len: usize, rng: &mut Rng) -> Range<usize> {
    let hour = rng.usize(events.filled()) / EVENTS_PER_HOUR;
    let start = hour * EVENTS_PER_HOUR + rng.usize(..=EVENTS_PER_HOUR - len);
    start..start + len
}
