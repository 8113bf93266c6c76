//! Running a share of another node's query, on one part of a bucket.

use std::borrow::Cow;

use jiff::Timestamp;

use super::gather::{Order, Record};
use super::group::Groups;
use super::join::Run;
use super::{Flow, Machine, SetAside};
use crate::query::functions::Moment;
use crate::query::plan::{Access, Expr, Grouping, Join, Part, Select, Step, Var, Work};
use crate::query::source::{Bucket, Job, Records, decode_next, send};
use crate::query::{Budget, Code, Result};

/// Groups are sent and forgotten whenever they take this much, as they merge in any number of parts.
const GROUPS_HELD: usize = 2 << 20;
/// About how much larger a plan is than its encoding, constants apart.
const PLAN_GROWTH: usize = 16;

/// Blocks until the job is done or its reader has gone. It needs the stack that a statement does.
pub fn run_job(job: Job) {
    let (budget, mut records) = (Budget::new(job.engine.reserve()), job.records);
    if let Err(error) = run(&job.order, job.handle.into(), &budget, &mut records) {
        let _ = send(&Record::Failed(error), &mut records);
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
    machine.set_aside = Some(SetAside::new(budget.account()));
    match &order.work {
        Work::Documents(join) => machine.send_documents(join, records)?,
        Work::Results(select, end) => machine.send_results(select, *end, records)?,
        Work::Groups(steps, grouping) => machine.send_groups(steps, grouping, records)?,
    }
    let mut keys = machine.set_aside.iter().flat_map(|it| &it.keys);
    keys.try_for_each(|key| send(&Record::SetAside(key), records))
}

impl Machine<'_> {
    fn send_documents(&mut self, join: &Join, records: &mut Records) -> Result<()> {
        let Var::Of(document, _) = join.target else {
            unreachable!("a bucket's rows are documents");
        };
        let flow = self.source(join, &[], None, &mut |machine| {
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
                send(&record, records)?;
            }
            Ok(Flow::Go)
        });
        flow.map(drop)
    }

    fn send_results(
        &mut self,
        select: &Select,
        end: Option<usize>,
        records: &mut Records,
    ) -> Result<()> {
        let mut sent = 0;
        self.results(select, end, |_, keys, result| {
            send(&Record::Result(Cow::Borrowed(keys), result), records)?;
            sent += 1;
            Ok(if end == Some(sent) {
                Flow::Stop
            } else {
                Flow::Go
            })
        })
    }

    fn send_groups(
        &mut self,
        steps: &[Step],
        grouping: &Grouping,
        records: &mut Records,
    ) -> Result<()> {
        // What is computed for a group can read its first row only through these.
        let lets = steps.iter().filter_map(|step| match step {
            Step::Let(_, value) => Some(value),
            _ => None,
        });
        let uses_text =
            |expr: &Expr| expr.uses(&|var| matches!(var, Var::Of(_, Part::Whole | Part::Meta)));
        let needs_text = grouping.keys.iter().chain(lets).any(uses_text);
        let mut send_all = |groups: &mut Groups| {
            groups.drain(|mut partial| {
                if !needs_text {
                    partial.forget_text();
                }
                send(&Record::Group(partial), records)
            })
        };
        let mut groups = Groups::new(grouping, self.budget);
        self.run_steps(&Run::new(steps, None), 0, &mut |machine| {
            groups.add_row(machine)?;
            if groups.footprint() >= GROUPS_HELD {
                send_all(&mut groups)?;
            }
            Ok(Flow::Go)
        })?;
        send_all(&mut groups)
    }
}
