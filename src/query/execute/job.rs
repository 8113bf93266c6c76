//! Running a share of a query on one part of a bucket, for another node or another thread.

use std::borrow::Cow;

use jiff::Timestamp;

use super::distinct::Distinct;
use super::group::Groups;
use super::join::Run;
use super::records::{Order, Record};
use super::{Flow, Machine, SetAside};
use crate::query::functions::Moment;
use crate::query::plan::{Access, Grouping, Join, Select, Step, Var, Work};
use crate::query::source::{Bucket, Job, Records, decode_next};
use crate::query::{Budget, Code, Error, Result};

/// What a job on a cluster may hold of groups and distinct results.
const HELD_BY_JOB: usize = 2 << 20;
/// With a higher limit, or none, results are left to the statement to sort, which can use the disk.
const MOST_SORTED: usize = 4096;
/// About how much larger a plan is than its encoding, constants apart.
const PLAN_GROWTH: usize = 16;

/// Where the records of a share go.
pub(super) trait Outlet {
    /// Blocks while the reader is behind, and fails if that has gone.
    fn send(&mut self, record: &Record) -> Result<()>;
}

impl Outlet for Records {
    fn send(&mut self, record: &Record) -> Result<()> {
        postcard::to_io(record, &mut *self).map_err(|_| Error::cancelled())?;
        self.end_record().map_err(|_| Error::cancelled())
    }
}

/// Blocks until the job is done or its reader has gone. It needs the stack that a statement does.
pub fn run_job(job: Job) {
    let (budget, mut records) = (Budget::new(job.engine.reserve()), job.records);
    budget.spill_to(job.engine.scratch());
    if let Err(error) = run(&job.order, job.handle.into(), &budget, &mut records) {
        let _ = records.send(&Record::Failed(error));
    }
    records.finish();
}

fn run(mut encoded: &[u8], bucket: Bucket, budget: &Budget, records: &mut Records) -> Result<()> {
    let len = encoded.len();
    budget.charge(Records::FOOTPRINT + len)?;
    let mut order: Order = decode_next(&mut encoded)?;
    budget.charge(order.weight + PLAN_GROWTH * len.saturating_sub(order.weight))?;
    budget.start_clock(order.time_left, records.abandoned());
    if let Some(Access::Index(scan)) = order.work.access_mut() {
        let mut built = bucket.indexes().into_iter().filter(|it| it.is_ready);
        let same = built.find(|it| it.definition == scan.index.definition);
        scan.index.local = same.and_then(|index| index.local);
    }
    let started = Timestamp::from_nanosecond(order.started).unwrap_or_default();
    let mut machine = Machine::new(&order.layout, vec![bucket], Moment { started, budget });
    machine.run_share(&order.work, HELD_BY_JOB, records)
}

impl Machine<'_> {
    /// Groups and distinct results are sent on and forgotten whenever they take `held` bytes, as
    /// they merge in any number of parts.
    pub(super) fn run_share(
        &mut self,
        work: &Work,
        held: usize,
        outlet: &mut dyn Outlet,
    ) -> Result<()> {
        self.set_aside = Some(SetAside::new(self.budget.account()));
        match work {
            Work::Documents(join) => self.send_documents(join, outlet)?,
            Work::Results(select, Some(end @ ..=MOST_SORTED)) => {
                self.send_first_results(select, *end, outlet)?
            }
            Work::Results(select, _) => self.send_all_results(select, held, outlet)?,
            Work::Groups(steps, grouping) => self.send_groups((steps, grouping), held, outlet)?,
        }
        let mut keys = self.set_aside.iter().flat_map(|it| &it.keys);
        keys.try_for_each(|key| outlet.send(&Record::SetAside(key)))
    }

    fn send_documents(&mut self, join: &Join, outlet: &mut dyn Outlet) -> Result<()> {
        let Var::Of(document, _) = join.target else {
            unreachable!("a bucket's rows are documents");
        };
        let flow = self.source(join, &join.conditions, None, &mut |machine| {
            let may_pass = match machine.all_hold(&join.conditions) {
                // A condition that was not sent might have kept the statement from this error.
                Err(error) if error.code == Code::Evaluation => true,
                holds => holds?,
            };
            if may_pass {
                let document = &machine.documents[document];
                let record = Record::Document {
                    key: &document.key,
                    value: &document.bytes,
                    attributes: document.attributes,
                };
                outlet.send(&record)?;
            }
            Ok(Flow::Go)
        });
        flow.map(drop)
    }

    fn send_first_results(
        &mut self,
        select: &Select,
        end: usize,
        outlet: &mut dyn Outlet,
    ) -> Result<()> {
        let mut sent = 0;
        self.results(select, Some(end), |_, keys, result| {
            outlet.send(&Record::Result(Cow::Borrowed(keys), result))?;
            sent += 1;
            Ok(if sent == end { Flow::Stop } else { Flow::Go })
        })
    }

    fn send_all_results(
        &mut self,
        select: &Select,
        held: usize,
        outlet: &mut dyn Outlet,
    ) -> Result<()> {
        let (mut keys, mut distinct) = (Vec::new(), Distinct::new(self));
        let flow = self.rows(select, &mut Run::new(&select.steps, None), &mut |machine| {
            let mut memory = machine.budget.account();
            let order = select.order.iter().map(|term| &term.key);
            machine.eval_into(&mut keys, order, &mut memory)?;
            let result = machine.eval_held(&select.output, &mut memory)?;
            if distinct.footprint() >= held {
                distinct = Distinct::new(machine);
            }
            if !select.distinct || distinct.is_new(&result)? {
                outlet.send(&Record::Result(Cow::Borrowed(&keys), result))?;
            }
            Ok(Flow::Go)
        });
        flow.map(drop)
    }

    fn send_groups(
        &mut self,
        (steps, grouping): (&[Step], &Grouping),
        held: usize,
        outlet: &mut dyn Outlet,
    ) -> Result<()> {
        let mut send_all = |groups: &mut Groups| {
            let flow = groups.drain(|partial| {
                let record = Record::Group(std::mem::take(partial));
                outlet.send(&record).map(|()| Flow::Go)
            });
            flow.map(drop)
        };
        let mut groups = Groups::new(steps, grouping, self.budget);
        self.run_steps(&Run::new(steps, None), 0, &mut |machine| {
            groups.add_row(machine)?;
            if groups.footprint() >= held {
                send_all(&mut groups)?;
            }
            Ok(Flow::Go)
        })?;
        send_all(&mut groups)
    }
}
