//! The figures of a run, gathered over its rounds.

use std::collections::HashMap;

use crate::load::Sample;

type Name = &'static str;

pub const THROUGHPUT: Measure = Measure {
    higher_is_better: true,
    ..Measure::cost("events a second", 0)
};
pub const CPU: Measure = Measure::cost("CPU ns each", 0);
pub const MEMORY: Measure = Measure::cost("bytes an event", 1);
pub const GET_TAIL: Measure = Measure::cost("p99.9 of gets, µs", 0);
pub const QUERY_TIME: Measure = Measure::cost("ms", 3);
pub const RESTART_TIME: Measure = Measure::cost("seconds", 2);
pub const IDLE_CPU: Measure = Measure::cost("% of a core", 3);
pub const IDLE_MEMORY: Measure = Measure::cost("MB", 1);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Measure {
    pub name: Name,
    pub decimals: usize,
    pub higher_is_better: bool,
}

impl Measure {
    const fn cost(name: Name, decimals: usize) -> Self {
        Self {
            name,
            decimals,
            higher_is_better: false,
        }
    }
}

/// One of tallyd's costs with `events` stored, and with ten times as many.
pub struct Growth {
    pub work: Name,
    pub measure: Measure,
    pub events: usize,
    pub before: f64,
    pub after: f64,
}

/// A figure of tallyd's that has no peer.
pub struct Single {
    pub work: Name,
    pub what: String,
    pub figure: f64,
    pub limit: Limit,
}

#[derive(Clone, Copy)]
pub enum Limit {
    None,
    AtMost(f64),
    AtLeast(f64),
}

impl Single {
    pub fn new(work: Name, what: impl Into<String>, figure: f64, limit: Limit) -> Self {
        Self {
            work,
            what: what.into(),
            figure,
            limit,
        }
    }
}

#[derive(Default)]
pub struct Results {
    figures: HashMap<(Name, Measure, Name), Vec<f64>>,
    samples: HashMap<(Name, Name), Vec<Sample>>,
    flaws: HashMap<(Name, Name), &'static str>,
    pub growths: Vec<Growth>,
    pub singles: Vec<Single>,
}

impl Results {
    pub fn add(&mut self, work: Name, measure: Measure, server: Name, figure: f64) {
        let rounds = self.figures.entry((work, measure, server)).or_default();
        rounds.push(figure);
    }

    pub fn add_sample(&mut self, work: Name, server: Name, sample: Sample) {
        self.add(work, THROUGHPUT, server, sample.throughput());
        self.add(work, CPU, server, sample.server_nanos());
        self.samples.entry((work, server)).or_default().push(sample);
    }

    /// Records that a round did not measure what it was meant to, so no target is judged by it.
    pub fn disqualify(&mut self, work: Name, server: Name, reason: &'static str) {
        self.flaws.insert((work, server), reason);
    }

    /// The median over the rounds.
    pub fn figure(&self, work: Name, measure: Measure, server: Name) -> Option<f64> {
        let rounds = self.figures.get(&(work, measure, server))?;
        Some(median(rounds.iter().copied()))
    }

    /// The median over the turns. Two servers' turns are next to each other in time, so a slow
    /// spell of the machine cancels out.
    pub fn times_better(&self, work: Name, measure: Measure, servers: [Name; 2]) -> Option<f64> {
        let [ours, theirs] = servers.map(|server| self.figures.get(&(work, measure, server)));
        let ratio = |(ours, theirs): (&f64, &f64)| match measure.higher_is_better {
            true => ours / theirs,
            false => theirs / ours,
        };
        Some(median(ours?.iter().zip(theirs?).map(ratio)))
    }

    pub fn samples(&self, work: Name, server: Name) -> Option<&[Sample]> {
        self.samples.get(&(work, server)).map(Vec::as_slice)
    }

    pub fn flaw(&self, work: Name, server: Name) -> Option<&'static str> {
        self.flaws.get(&(work, server)).copied()
    }
}

pub fn sorted(figures: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures
}

pub fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let figures = sorted(figures);
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}
