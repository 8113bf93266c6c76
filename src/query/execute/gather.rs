//! Having a share of a query run elsewhere, and taking what comes back. On a cluster it goes to each
//! part of the bucket, and on a single node to [helpers](super::helpers).

use std::borrow::Cow;

use super::join::Run;
use super::records::{Order, Record};
use super::{Flow, Machine, SetAside};
use crate::query::plan::{Expr, Share, Sharer};
use crate::query::source::{Piece, decode_next, encode};
use crate::query::{Code, Result, Value};

/// Takes each record but those that report a failure or set a document aside.
pub(super) type Take<'s, 'p> = &'s mut dyn FnMut(&mut Machine<'p>, Record) -> Result<Flow>;

impl<'p> Machine<'p> {
    /// Has others run the share that `choose` makes, if they can, and leaves `run` with the rest.
    ///
    /// On a single node, a scan begins on this thread. If it [has paused](Machine::has_paused)
    /// after `run` was run, it is a long one, and this and `run` are to be repeated.
    pub(super) fn delegate(
        &mut self,
        run: &mut Run<'_, 'p>,
        choose: impl Fn(Sharer) -> Option<Share>,
        take: Take<'_, 'p>,
    ) -> Result<Flow> {
        if self.is_spread {
            let Some(share) = self.share(choose)? else {
                return Ok(Flow::Go);
            };
            run.set_aside = self.gather(share, take)?;
            return Ok(run.set_aside.as_ref().map_or(Flow::Stop, |_| Flow::Go));
        }
        // What runs a share does not pass it on.
        let Some(reading) = run.scanned().filter(|_| self.set_aside.is_none()) else {
            return Ok(Flow::Go);
        };
        let choose = |sharer: Sharer| choose(sharer.with_tables(true));
        let relay = &mut self.relays[reading.document];
        if relay.paused.is_none() {
            relay.may_pause = can_share(&choose);
            return Ok(Flow::Go);
        }
        let Some(tables) = run.tables() else {
            relay.may_pause = true;
            return Ok(Flow::Go);
        };
        let Some(share) = self.make_share(choose)? else {
            return Ok(Flow::Go);
        };
        let mut set_aside = SetAside::new(self.budget.account());
        let flow = self.call_helpers(reading, (&share.work, &tables), &mut set_aside, take)?;
        run.set_aside = Some(set_aside).filter(|_| !self.has_paused(run));
        Ok(flow)
    }

    pub(super) fn has_paused(&self, run: &Run) -> bool {
        (run.scanned()).is_some_and(|it| self.relays[it.document].paused.is_some())
    }

    /// What `choose` makes of the plan, with the values that the variables have now. `None` unless
    /// the data is elsewhere.
    #[inline]
    pub(super) fn share(
        &mut self,
        choose: impl Fn(Sharer) -> Option<Share>,
    ) -> Result<Option<Share>> {
        // No subquery is run for a share that could not be made whatever its results.
        match self.is_spread && can_share(&choose) {
            true => self.make_share(choose),
            false => Ok(None),
        }
    }

    fn make_share(&mut self, choose: impl Fn(Sharer) -> Option<Share>) -> Result<Option<Share>> {
        let mut failure = None;
        let mut resolve = |expr: &Expr| match failure.is_none().then(|| self.eval(expr))? {
            // No row may need it. If one does, the statement meets this error by itself.
            Err(error) if matches!(error.code, Code::Evaluation | Code::MemoryLimit) => None,
            outcome => outcome.map_err(|error| failure = Some(error)).ok(),
        };
        let share = choose(Sharer::new(&mut resolve));
        failure.map_or(Ok(share), Err)
    }

    /// Passes `take` the records of every part, in no order. `None` if `take` said to stop.
    pub(super) fn gather(
        &mut self,
        share: Share,
        take: Take<'_, 'p>,
    ) -> Result<Option<SetAside<'p>>> {
        self.check_readable(share.bucket)?;
        let order = encode(&Order {
            started: self.moment.started.as_nanosecond(),
            time_left: self.budget.time_left(),
            weight: share.weight,
            layout: Cow::Borrowed(self.layout),
            work: share.work,
        });
        let (mut for_pages, mut for_joined) = (self.budget.account(), self.budget.account());
        let mut set_aside = SetAside::new(self.budget.account());
        let (mut largest, mut joined) = (order.len(), Vec::new());
        let mut gathering = self.buckets[share.bucket].gather(order)?;
        let width = 1 + gathering.width();
        while !gathering.is_done() {
            self.budget.check_clock()?;
            // A page has a small fixed limit, so it can be charged once it is here.
            for_pages.charge(width * largest - for_pages.bytes())?;
            let Some(Piece { bytes, is_cut }) = gathering.next_piece()? else {
                continue;
            };
            largest = largest.max(bytes.len());
            let mut records = &bytes[..];
            if is_cut || !joined.is_empty() {
                for_joined.reserve(&mut joined, bytes.len())?;
                joined.extend_from_slice(&bytes);
                if is_cut {
                    continue;
                }
                self.budget.make_room(joined.len())?;
                records = &joined;
            }
            if self.take_records(records, &mut set_aside, take)? == Flow::Stop {
                return Ok(None);
            }
            joined = Vec::new();
            for_joined.shrink_to(0);
        }
        self.buckets[share.bucket].check_not_dropped()?;
        Ok(Some(set_aside))
    }

    pub(super) fn take_records(
        &mut self,
        mut records: &[u8],
        set_aside: &mut SetAside,
        take: Take<'_, 'p>,
    ) -> Result<Flow> {
        while !records.is_empty() {
            match decode_next(&mut records)? {
                Record::Failed(error) => return Err(error),
                Record::SetAside(key) => set_aside.add(key)?,
                record => {
                    if take(self, record)? == Flow::Stop {
                        return Ok(Flow::Stop);
                    }
                }
            }
        }
        Ok(Flow::Go)
    }
}

fn can_share(choose: &impl Fn(Sharer) -> Option<Share>) -> bool {
    choose(Sharer::new(&mut |_| Some(Value::Null))).is_some()
}
