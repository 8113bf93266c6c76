//! Reading a view.

use std::collections::BTreeMap;
use std::ops::Range;

use super::join::Run;
use super::summarize::{ROWS, accumulator};
use super::{Flow, Machine, Sink, each};
use crate::model::totals::{GroupKey, Groups, Rows, Totals};
use crate::query::plan::{Var, ViewScan, ViewShape};
use crate::query::{Account, Error, Result, Value};

/// Each span costs a seek, and on a cluster a question to each group. More are read as one.
const MAX_SPANS: usize = 32;
const MAX_TRIES: usize = 3;

type Span = Range<Vec<u8>>;

impl<'p> Machine<'p> {
    /// Passes on the rows in the order of their groups' keys.
    pub(super) fn read_view(&mut self, scan: &ViewScan, sink: Sink<'_, 'p>) -> Result<Flow> {
        self.check_readable(scan.bucket)?;
        let mut memory = self.budget.account();
        let mut spans = self.spans(&scan.keys, &mut memory)?;
        if spans.len() > MAX_SPANS {
            let end = spans
                .iter()
                .map(|span| &span.end)
                .max()
                .expect("there are many");
            spans = vec![spans[0].start.clone()..end.clone()];
        }
        let (shape, last) = (&scan.shape, Run::new(&scan.shape.final_steps, None));
        let (mut read_up_to, mut has_groups) = (Vec::new(), false);
        for mut span in spans {
            span.start = span.start.max(read_up_to.clone());
            while !span.is_empty() {
                let mut held = self.budget.account();
                let groups =
                    match self.buckets[scan.bucket].read_view(scan.view.id, &span, Rows::All)? {
                        Some(groups) => held.charge(groups.footprint()).map(|()| groups)?,
                        None => {
                            span.end = Groups::all().end;
                            self.work_out_groups(scan, &span, &mut held)?
                        }
                    };
                has_groups |= !groups.totals.is_empty();
                let flow = each(&groups.totals, |(key, totals)| {
                    self.result_of(shape, (key, totals), &last, sink)
                })?;
                if flow == Flow::Stop {
                    return Ok(Flow::Stop);
                }
                groups.take_off(&mut span);
                read_up_to.clone_from(&span.start);
            }
        }
        match has_groups || !shape.keys.is_empty() {
            true => Ok(Flow::Go),
            false => self.result_of(shape, (&[], &Totals::default()), &last, sink),
        }
    }

    /// An item that lapses after it has been scanned is among the kept rows too, so then it is all
    /// done again.
    fn work_out_groups(
        &mut self,
        scan: &ViewScan,
        span: &Span,
        memory: &mut Account<'p>,
    ) -> Result<Groups> {
        let mut before = self.each_kept(scan, span, |_, _| Ok(()))?;
        for _ in 0..MAX_TRIES {
            let mut held = self.budget.account();
            let (groups, after) = self.scan_and_add_kept(scan, span, &mut held)?;
            if std::mem::replace(&mut before, after) == after {
                memory.absorb(held);
                return Ok(groups);
            }
        }
        Err(Error::evaluation(format!(
            "documents kept expiring while the view {} was read by its query, which is done while it \
             is being built or a document passes its limits",
            scan.view.name
        )))
    }

    /// Returns how many rows the kept groups count.
    fn each_kept(
        &mut self,
        scan: &ViewScan,
        span: &Span,
        mut visit: impl FnMut(&[u8], &Totals) -> Result<()>,
    ) -> Result<i128> {
        let (mut rest, mut rows) = (span.clone(), 0i128);
        while !rest.is_empty() {
            let kept = self.buckets[scan.bucket]
                .read_view(scan.view.id, &rest, Rows::Kept)?
                .unwrap_or_default();
            for (key, totals) in &kept.totals {
                rows = rows.wrapping_add(totals.sums.get(ROWS));
                visit(key, totals)?;
            }
            kept.take_off(&mut rest);
        }
        Ok(rows)
    }

    /// Runs the view's query. Also returns what `each_kept` does.
    fn scan_and_add_kept(
        &mut self,
        scan: &ViewScan,
        span: &Span,
        memory: &mut Account,
    ) -> Result<(Groups, i128)> {
        let mut groups = BTreeMap::<GroupKey, Totals>::new();
        let mut change = |key: &[u8], change: &dyn Fn(&mut Totals)| {
            let before = groups
                .get(key)
                .map_or(0, |totals| key.len() + totals.footprint());
            let totals = groups.entry(key.into()).or_default();
            change(totals);
            // Twice, for the tree's spare room and the list that it becomes.
            memory.charge(2 * (key.len() + totals.footprint()).saturating_sub(before))
        };
        self.source(&scan.documents, &[], None, &mut |machine| {
            let outcome = machine.shares(&scan.shape, |share| match *share.group >= *span.start {
                true => change(&share.group, &|totals| totals.add(&share)),
                false => Ok(()),
            });
            outcome.map(|()| Flow::Go)
        })?;
        let kept = self.each_kept(scan, span, |key, kept| {
            change(key, &|totals| totals.absorb(kept))
        })?;
        Ok((Groups::of(groups), kept))
    }

    fn result_of(
        &mut self,
        shape: &ViewShape,
        (mut key, totals): (&[u8], &Totals),
        last: &Run<'_, 'p>,
        sink: Sink<'_, 'p>,
    ) -> Result<Flow> {
        self.budget.work(1 + shape.aggregates.len())?;
        let mut held = self.budget.account();
        for &slot in &shape.key_slots {
            self.slots[slot] = Value::take_sort_key(&mut key).unwrap_or_default();
            held.charge(self.slots[slot].weight())?;
        }
        for (lane, call) in (0..).zip(&shape.aggregates) {
            self.slots[call.slot] =
                accumulator(totals, lane, call.aggregate).result(call.aggregate, &mut held)?;
        }
        let flow = self.run_steps(last, 0, &mut |machine| {
            let row = machine.eval_held(&shape.output, &mut held)?;
            sink(machine, row)
        });
        let slots = shape
            .aggregates
            .iter()
            .map(|call| &call.slot)
            .chain(&shape.key_slots);
        self.clear_all(slots.copied().map(Var::Slot));
        flow
    }
}
