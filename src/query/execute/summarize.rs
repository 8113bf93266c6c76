//! A view's rows as totals: what each row adds to its group, and a group's aggregates from that.
//!
//! One cell counts the rows. Each aggregate then has a stretch of cells, and the lane of its number.

use super::extract::{are_counts, budget_in_write, invert};
use super::join::Run;
use super::{Flow, Machine};
use crate::model::totals::{MAX_GROUP_KEY, Ranked, Share, Sums, Totals};
use crate::query::aggregate::{Accumulator, Aggregate};
use crate::query::plan::{ViewPlan, ViewShape};
use crate::query::source::{Shares, Summarizer};
use crate::query::{Error, Result, Value, cells};

pub(super) const ROWS: u32 = 0;
const STRETCH: u32 = 2 * cells::CELLS;
// Within a stretch.
const COUNT: u32 = 0;
const INTEGERS: u32 = 1;
const FIRST_CELL: u32 = 2;

pub struct ViewSummarizer(pub ViewPlan);

impl Summarizer for ViewSummarizer {
    fn summarize(&self, key: &[u8], value: &[u8], shares: &mut Shares) -> bool {
        let (
            ViewPlan {
                shape,
                layout,
                reads_whole,
                ..
            },
            budget,
        ) = (&self.0, budget_in_write());
        let key = if self.0.reads_key { key } else { &[] };
        let outcome = Machine::in_write((layout, *reads_whole), (key, value), &budget).and_then(
            |mut machine| {
                machine.shares(shape, |share| {
                    let mut lengths = share
                        .ranked
                        .iter()
                        .map(|it| it.len())
                        .chain([share.group.len()]);
                    if lengths.any(|len| len > MAX_GROUP_KEY) {
                        return Err(Error::evaluation("too long to store"));
                    }
                    budget.charge(share.footprint())?;
                    shares.push(share);
                    Ok(())
                })
            },
        );
        outcome.is_ok()
    }

    fn is_indifferent(&self, old: &[u8], new: &[u8]) -> bool {
        !self.0.reads_whole && are_counts(old, new)
    }

    fn keeps_lapsed(&self) -> bool {
        self.0.keeps_lapsed
    }
}

impl Machine<'_> {
    /// Passes on each row that the view makes of the document in hand.
    #[inline]
    pub(super) fn shares(
        &mut self,
        shape: &ViewShape,
        mut take: impl FnMut(Share) -> Result<()>,
    ) -> Result<()> {
        let mut add_row =
            |machine: &mut Self| take(machine.share_of_row(shape)?).map(|()| Flow::Go);
        self.run_steps(&Run::new(&shape.steps, None), 0, &mut add_row)
            .map(drop)
    }

    fn share_of_row(&mut self, shape: &ViewShape) -> Result<Share> {
        let mut share = Share::default();
        for key in &shape.keys {
            self.eval(key)?.write_sort_key(&mut share.group);
        }
        share.sums.push((ROWS, 1));
        for (lane, call) in (0..).zip(&shape.aggregates) {
            if call.filter.is_none() || self.all_hold(call.filter.as_slice())? {
                add(
                    &mut share,
                    lane,
                    call.aggregate,
                    &self.eval(&call.argument)?,
                );
            }
        }
        Ok(share)
    }
}

#[inline]
fn add(share: &mut Share, lane: u8, aggregate: Aggregate, value: &Value) {
    if !aggregate.takes(value) {
        return;
    }
    let (start, number) = (stretch_of(lane), value.as_f64().unwrap_or(0.0));
    let in_cells = |(cell, amount)| (start + FIRST_CELL + cell, amount);
    share.sums.push((start + COUNT, 1));
    match aggregate {
        Aggregate::Sum | Aggregate::Average => share.sums.push(match value.as_integer() {
            Some(integer) => (start + INTEGERS, integer),
            None => in_cells(cells::summand(number)),
        }),
        Aggregate::Percentile(_) => share.sums.push(in_cells((cells::bin(number), 1))),
        Aggregate::Min | Aggregate::Max => {
            let mut ranked = Ranked::from_slice(&[lane]);
            value.write_sort_key(&mut ranked);
            if aggregate == Aggregate::Max {
                invert(&mut ranked[1..]);
            }
            share.ranked.push(ranked);
        }
        _ => {}
    }
}

/// One aggregate's state, as if it had been given the group's rows.
pub(super) fn accumulator(totals: &Totals, lane: u8, aggregate: Aggregate) -> Accumulator {
    let (start, mut cells) = (stretch_of(lane), Sums::default());
    for &(cell, amount) in totals.sums.within(start + FIRST_CELL..start + STRETCH) {
        cells.add(cell - start - FIRST_CELL, amount);
    }
    let extreme = totals.least_in(lane).and_then(|ranked| {
        let mut key = Ranked::from_slice(&ranked[1..]);
        if aggregate == Aggregate::Max {
            invert(&mut key);
        }
        Value::take_sort_key(&mut &key[..])
    });
    let count = totals.sums.get(start + COUNT).try_into().unwrap_or(0);
    Accumulator::of_totals(count, totals.sums.get(start + INTEGERS), cells, extreme)
}

fn stretch_of(lane: u8) -> u32 {
    (u32::from(lane) + 1) * STRETCH
}
