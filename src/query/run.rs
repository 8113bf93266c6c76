//! Running one statement from its text.

use super::execute::{Flow, Machine, Sink};
use super::functions::Moment;
use super::plan::explain::{Explainer, operator, sequence};
use super::plan::{Binder, Change, Insert, Merge, Query};
use super::prepared::{self, Resolved};
use super::syntax::ast::Statement;
use super::{
    Budget, Code, Columns, Error, QueryRequest, Result, Source, Value, collections, indexes,
    rights, syntax, views,
};
use crate::model::ManifestChange;

/// What EXPLAIN takes to describe one step or sort key.
const EXPLAINED_STEP: usize = 4096;
/// Results are passed on in batches of about this weight.
const BATCH_WEIGHT: usize = 128 << 10;

pub struct Outcome {
    /// How many documents were written or deleted, even if it then failed.
    pub mutations: u64,
    pub result: Result<()>,
}

enum Plan {
    Query(Query),
    Insert(Insert),
    Change(Box<Change>),
    Merge(Box<Merge>),
    /// About the indexes or the views of this bucket.
    Indexes(usize),
    DropView,
    /// Whether it may be so already.
    Manifest(ManifestChange, bool),
}

/// Blocks until the statement is done, passing its results to `deliver` as they come. Nothing is
/// delivered or returned before what it reveals is safe in the log.
pub fn run(
    source: &Source,
    request: &QueryRequest,
    budget: &Budget,
    deliver: &mut dyn FnMut(Vec<Value>) -> Result<()>,
) -> Outcome {
    run_with_columns(source, request, budget, &mut drop, deliver)
}

/// As [`run`]. Once the statement is planned, and so before any row, `announce` is told its columns.
pub fn run_with_columns(
    source: &Source,
    request: &QueryRequest,
    budget: &Budget,
    announce: &mut dyn FnMut(Columns),
    deliver: &mut dyn FnMut(Vec<Value>) -> Result<()>,
) -> Outcome {
    budget.start_clock(request.timeout, request.cancelled.clone());
    budget.spill_to(source.scratch());
    let check = |start| check(source, request, start, budget);
    let result = match prepared::resolve(source, request, budget, check) {
        Ok(Resolved::Run(request)) => {
            return run_statement(source, &request, budget, announce, deliver);
        }
        Ok(Resolved::Answer(row)) => {
            announce(Columns::default());
            deliver(vec![row])
        }
        Err(error) => Err(error),
    };
    Outcome {
        mutations: 0,
        result,
    }
}

/// Finds what is wrong with the statement at `start`, whatever its parameters will be.
fn check(source: &Source, request: &QueryRequest, start: usize, budget: &Budget) -> Result<()> {
    let statement = parse(source, request, start, budget)?;
    if statement.has_open_target() {
        return Ok(());
    }
    let mut binder = Binder::new(source, request, budget);
    binder.leave_parameters_open();
    plan_if_allowed(source, &mut binder, &statement).map(drop)
}

fn run_statement(
    source: &Source,
    request: &QueryRequest,
    budget: &Budget,
    announce: &mut dyn FnMut(Columns),
    deliver: &mut dyn FnMut(Vec<Value>) -> Result<()>,
) -> Outcome {
    let ran = parse(source, request, 0, budget).and_then(|statement| {
        let mut binder = Binder::new(source, request, budget);
        let plan = plan_if_allowed(source, &mut binder, &statement)?;
        announce(Columns::of(source, &statement));
        let moment = Moment {
            started: source.now(),
            budget,
        };
        if let Statement::Explain(_) = statement {
            let explained = explain(&plan, &binder, &request.statement, moment)?;
            return Ok(Outcome {
                mutations: 0,
                result: deliver(vec![explained]),
            });
        }
        let mut machine = Machine::new(&binder.layout, binder.buckets, moment);
        let result = in_batches(
            &mut machine,
            request.is_durable,
            deliver,
            |machine, sink| execute(source, machine, (&statement, &plan), request, sink),
        );
        Ok(Outcome {
            mutations: machine.mutations,
            result: result.map_err(|error| error.after_writes(machine.mutations)),
        })
    });
    ran.unwrap_or_else(|error| Outcome {
        mutations: 0,
        result: Err(error),
    })
}

/// Also refuses a statement that the request does not allow.
fn parse(
    source: &Source,
    request: &QueryRequest,
    start: usize,
    budget: &Budget,
) -> Result<Statement> {
    let statement = syntax::parse_from(&request.statement, start, budget)?;
    if request.read_only && !matches!(statement, Statement::Select(_) | Statement::Explain(_)) {
        let message = "The request is read-only, so it cannot run this statement; use POST";
        return Err(Error::new(Code::ReadOnly, message));
    }
    if request.is_durable && !source.has_log() {
        let message = "durability_level cannot be met: this server is a cache, and writes nothing";
        return Err(Error::new(Code::BadRequest, message));
    }
    Ok(statement)
}

/// Passes on the rows that `produce` makes, including those from before it fails.
fn in_batches<'p>(
    machine: &mut Machine<'p>,
    must_sync: bool,
    deliver: &mut dyn FnMut(Vec<Value>) -> Result<()>,
    produce: impl FnOnce(&mut Machine<'p>, Sink<'_, 'p>) -> Result<()>,
) -> Result<()> {
    machine.budget.charge(BATCH_WEIGHT)?;
    let (mut batch, mut weight) = (Vec::new(), 0);
    let result = produce(machine, &mut |machine, row| {
        // The row that fills a batch is still charged by whatever made it, however large it is.
        weight += row.weight();
        batch.push(row);
        if weight >= BATCH_WEIGHT {
            machine.wait_until_safe(must_sync)?;
            deliver(std::mem::take(&mut batch))?;
            machine.budget.check_clock()?;
            weight = 0;
        }
        Ok(Flow::Go)
    });
    machine.wait_until_safe(must_sync)?;
    let delivered = if batch.is_empty() {
        Ok(())
    } else {
        deliver(batch)
    };
    result.and(delivered)
}

fn plan_if_allowed(source: &Source, binder: &mut Binder, statement: &Statement) -> Result<Plan> {
    let plan = plan(binder, statement)?;
    let target = match &plan {
        Plan::Query(_) | Plan::DropView | Plan::Manifest(..) => None,
        Plan::Insert(insert) => Some(insert.target.bucket),
        Plan::Change(change) => Some(change.target.bucket),
        Plan::Merge(merge) => Some(merge.target.bucket),
        Plan::Indexes(bucket) => Some(*bucket),
    };
    rights::check(source, statement, &binder.buckets, target).map(|()| plan)
}

fn plan(binder: &mut Binder, statement: &Statement) -> Result<Plan> {
    Ok(match statement {
        Statement::Select(query) => {
            let mut query = binder.query(query)?;
            if let Query::Select(select) = &mut query {
                select.is_outermost = true;
            }
            Plan::Query(query)
        }
        Statement::Insert(insert) => Plan::Insert(binder.insert(insert)?),
        Statement::Change(change) => Plan::Change(binder.change(change)?.into()),
        Statement::Merge(merge) => Plan::Merge(binder.merge(merge)?.into()),
        Statement::CreateIndex(create) => Plan::Indexes(binder.bucket(&create.on)?),
        Statement::DropIndex { on, .. } | Statement::BuildIndexes { on, .. } => {
            Plan::Indexes(binder.bucket(on)?)
        }
        Statement::CreateView(create) => Plan::Indexes(binder.view_bucket(create)?),
        Statement::DropView { .. } => Plan::DropView,
        Statement::ChangeManifest(it) => {
            Plan::Manifest(collections::plan(binder, it)?, it.may_be_so)
        }
        Statement::Explain(statement) => plan(binder, statement)?,
    })
}

fn execute<'p>(
    source: &Source,
    machine: &mut Machine<'p>,
    (statement, plan): (&Statement, &Plan),
    request: &QueryRequest,
    sink: Sink<'_, 'p>,
) -> Result<()> {
    let bucket = match (plan, statement) {
        (Plan::Query(query), _) => return machine.query(query, sink).map(drop),
        (Plan::Insert(insert), _) => return machine.insert(insert, sink),
        (Plan::Change(change), _) => return machine.change(change, sink),
        (Plan::Merge(merge), _) => return machine.merge(merge, sink),
        (Plan::DropView, Statement::DropView { name, if_exists }) => {
            return views::remove(source, name, *if_exists);
        }
        (Plan::DropView, _) => unreachable!("it is that statement's plan"),
        (Plan::Manifest(change, may_be_so), _) => {
            return collections::change(source, change, *may_be_so);
        }
        (Plan::Indexes(bucket), _) => &mut machine.buckets[*bucket],
    };
    bucket.depend_on_everything();
    match statement {
        Statement::CreateIndex(create) => {
            indexes::create(source, bucket, create, &request.statement, machine.budget)
        }
        Statement::CreateView(create) => {
            views::create(source, bucket, create, &request.statement, machine.budget)
        }
        Statement::DropIndex {
            name, if_exists, ..
        } => indexes::remove(bucket, name, *if_exists),
        Statement::BuildIndexes { names, .. } => {
            indexes::build_deferred(source, bucket, names, machine.budget)
        }
        _ => unreachable!("the others have plans of their own"),
    }
}

fn explain(plan: &Plan, binder: &Binder, text: &str, moment: Moment) -> Result<Value> {
    let (layout, budget) = (&binder.layout, moment.budget);
    let find_ranges = |scan: &_| {
        let (mut machine, mut memory) =
            (Machine::new(layout, Vec::new(), moment), budget.account());
        let ranges = machine.event_ranges(scan, &mut memory).ok();
        // They are copied into the plan.
        memory.keep();
        ranges
    };
    let explainer = Explainer::new(&binder.buckets, &find_ranges);
    let steps = layout.slots + layout.documents.len() + layout.subqueries + layout.sort_keys;
    // The text is escaped and copied on its way through JSON.
    budget.charge(steps * EXPLAINED_STEP + 8 * text.len())?;
    let plan = match plan {
        Plan::Query(query) => explainer.query(query),
        Plan::Insert(insert) => explainer.insert(insert),
        Plan::Change(change) => explainer.change(change),
        Plan::Merge(merge) => explainer.merge(merge),
        Plan::Indexes(_) | Plan::DropView => sequence(vec![operator("ChangeIndexes")]),
        Plan::Manifest(..) => sequence(vec![operator("ChangeCollections")]),
    };
    let json = serde_json::json!({ "plan": plan, "text": text }).to_string();
    Value::from_json(json.as_bytes())
        .ok_or_else(|| Error::semantic("the plan is nested too deep to show"))
}
