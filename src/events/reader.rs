//! Reads counts and events back.

use std::ops::{ControlFlow, RangeInclusive};

use super::error::Error;
use crate::client::{BinaryClient, Pipeline, Reply};
use crate::model::event_key::{Keys, Series};
use crate::model::parse_counter;
use crate::protocol::binary::wire::Status;

/// The most keys asked for at once.
const MAX_WINDOW: u64 = 4096;

/// What a series' counter and its event 0 say about it.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub counter: u64,
    /// Some applications number their events from 0, which the counter does not count.
    pub has_event_zero: bool,
}

impl Extent {
    pub fn count(self) -> u64 {
        self.counter.saturating_add(self.has_event_zero.into())
    }
}

/// Fails if a counter is not a number.
pub fn extents(client: &mut BinaryClient, series: &[Series]) -> Result<Vec<Extent>, Error> {
    let extents = readable_extents(client, series)?.into_iter().zip(series);
    let check = |(extent, series): (Option<Extent>, &Series)| {
        extent.ok_or_else(|| Error::Unreadable {
            key: series.keys().counter().into(),
            cause: "its value is not a number".into(),
        })
    };
    extents.map(check).collect()
}

/// Gives `None` where a counter is not a number.
pub fn readable_extents(
    client: &mut BinaryClient,
    series: &[Series],
) -> Result<Vec<Option<Extent>>, Error> {
    let mut extents = Vec::with_capacity(series.len());
    for batch in series.chunks(MAX_WINDOW as usize / 2) {
        let keys: Vec<Keys> = batch.iter().map(Series::keys).collect();
        let mut pipeline = Pipeline::default();
        for keys in &keys {
            pipeline.get(keys.counter());
            pipeline.get(keys.event(0));
        }
        for (keys, replies) in keys.iter().zip(client.run(pipeline)?.chunks(2)) {
            let counter = match &replies[0] {
                None => Some(0),
                Some(reply) => parse_counter(value_of(reply, || keys.counter().into())?),
            };
            let zero = (replies[1].as_ref()).map(|reply| value_of(reply, || keys.event(0)));
            let has_event_zero = zero.transpose()?.is_some();
            extents.push(counter.map(|counter| Extent {
                counter,
                has_event_zero,
            }));
        }
    }
    Ok(extents)
}

fn value_of(reply: &Reply, key: impl FnOnce() -> String) -> Result<&[u8], Error> {
    if reply.is(Status::Success) {
        return Ok(&reply.value);
    }
    Err(Error::Unreadable {
        key: key(),
        cause: reply.refusal(),
    })
}

/// What a search meets.
pub enum Found<'a> {
    Event {
        number: u64,
        value: &'a [u8],
    },
    /// Numbers that were handed out but hold no event.
    Gap(RangeInclusive<u64>),
    /// Numbers passed over without a look.
    Unsearched(RangeInclusive<u64>),
}

/// A walk down one series, from its newest event.
pub struct Search<'a> {
    pub series: &'a Series,
    pub extent: Extent,
    /// How many events the visitor is expected to take. This only sizes the requests.
    pub wanted: u64,
    /// After this many misses in a row, only this many of the lowest numbers are still tried:
    /// a counter can be far above its events.
    pub max_gap: u64,
}

impl Search<'_> {
    /// Shows `visit` what each number holds, until it breaks or the numbers run out.
    pub fn run<B>(
        &self,
        client: &mut BinaryClient,
        mut visit: impl FnMut(Found) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, Error> {
        let keys = self.series.keys();
        let lowest = u64::from(!self.extent.has_event_zero);
        let mut window = self.wanted.clamp(1, MAX_WINDOW);
        // The highest number not yet asked for, and the highest not yet shown to `visit`.
        let mut top = self.extent.counter;
        let mut unshown = top;
        while top >= lowest {
            let bottom = top.saturating_sub(window - 1).max(lowest);
            let mut pipeline = Pipeline::default();
            for number in (bottom..=top).rev() {
                pipeline.get(keys.event(number));
            }
            let mut flow = Ok(ControlFlow::Continue(()));
            client.stream(pipeline, |index, reply| {
                if !matches!(flow, Ok(ControlFlow::Continue(()))) {
                    return;
                }
                let number = top - index as u64;
                flow = value_of(&reply, || keys.event(number)).map(|value| {
                    if number < unshown {
                        visit(Found::Gap(number + 1..=unshown))?;
                    }
                    visit(Found::Event { number, value })
                });
                unshown = number.saturating_sub(1);
            })?;
            if let stop @ ControlFlow::Break(_) = flow? {
                return Ok(stop);
            }
            if bottom == lowest {
                break;
            }
            top = bottom - 1;
            window = (window * 2).min(MAX_WINDOW);
            if unshown - top >= self.max_gap && top > self.max_gap {
                let passed = [
                    Found::Gap(bottom..=unshown),
                    Found::Unsearched(self.max_gap + 1..=top),
                ];
                if let stop @ ControlFlow::Break(_) = passed.into_iter().try_for_each(&mut visit) {
                    return Ok(stop);
                }
                (top, unshown) = (self.max_gap, self.max_gap);
            }
        }
        Ok(match unshown {
            0 => ControlFlow::Continue(()),
            _ => visit(Found::Gap(1..=unshown)),
        })
    }
}
