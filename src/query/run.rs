//! Running one statement from its text.

use super::execute::{Flow, Machine, Sink};
use super::functions::Moment;
use super::plan::explain::{Explainer, operator, sequence};
use super::plan::{Binder, Change, Insert, Query};
use super::syntax::ast::Statement;
use super::{Budget, Code, Error, QueryRequest, Result, Source, Value, indexes, syntax};

/// A thread that runs statements needs this much stack for the deepest that is allowed.
pub const STACK_SIZE: usize = 64 << 20;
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
    /// About the indexes of this bucket.
    Indexes(usize),
}

/// Blocks until the statement is done, passing its results to `deliver` as they come. Nothing is
/// delivered or returned before what it reveals is safe in the log.
pub fn run(
    source: &Source,
    request: &QueryRequest,
    budget: &Budget,
    deliver: &mut dyn FnMut(Vec<Value>) -> Result<()>,
) -> Outcome {
    budget.start_clock(request.timeout, request.cancelled.clone());
    let ran = parse(source, request, budget).and_then(|statement| {
        let mut binder = Binder::new(source, request, budget);
        let plan = plan(&mut binder, &statement)?;
        if let Statement::Explain(_) = statement {
            let explained = explain(&plan, &binder, &request.statement, budget)?;
            return Ok(Outcome {
                mutations: 0,
                result: deliver(vec![explained]),
            });
        }
        let moment = Moment {
            started: source.now(),
            budget,
        };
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
fn parse(source: &Source, request: &QueryRequest, budget: &Budget) -> Result<Statement> {
    let statement = syntax::parse(&request.statement, budget)?;
    if !request.runs_prepared && syntax::is_prepare(&request.statement) {
        let message = "PREPARE needs auto_execute, as no plan is kept; send the statement itself";
        return Err(Error::new(Code::BadRequest, message));
    }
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
        Statement::CreateIndex(create) => Plan::Indexes(binder.bucket(&create.on)?),
        Statement::DropIndex { on, .. } | Statement::BuildIndexes { on, .. } => {
            Plan::Indexes(binder.bucket(on)?)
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
    let bucket = match plan {
        Plan::Query(query) => return machine.query(query, sink).map(drop),
        Plan::Insert(insert) => return machine.insert(insert, sink),
        Plan::Change(change) => return machine.change(change, sink),
        Plan::Indexes(bucket) => &mut machine.buckets[*bucket],
    };
    bucket.depend_on_everything();
    match statement {
        Statement::CreateIndex(create) => {
            indexes::create(source, bucket, create, &request.statement, machine.budget)
        }
        Statement::DropIndex {
            name, if_exists, ..
        } => indexes::remove(bucket, name, *if_exists),
        Statement::BuildIndexes { names, .. } => indexes::check_all_exist(bucket, names),
        _ => unreachable!("the others have plans of their own"),
    }
}

fn explain(plan: &Plan, binder: &Binder, text: &str, budget: &Budget) -> Result<Value> {
    let (layout, explainer) = (&binder.layout, Explainer::new(&binder.buckets));
    let steps = layout.slots + layout.documents.len() + layout.subqueries + layout.sort_keys;
    // The text is escaped and copied on its way through JSON.
    budget.charge(steps * EXPLAINED_STEP + 8 * text.len())?;
    let plan = match plan {
        Plan::Query(query) => explainer.query(query),
        Plan::Insert(insert) => explainer.insert(insert),
        Plan::Change(change) => explainer.change(change),
        Plan::Indexes(_) => sequence(vec![operator("ChangeIndexes")]),
    };
    let json = serde_json::json!({ "plan": plan, "text": text }).to_string();
    Value::from_json(json.as_bytes())
        .ok_or_else(|| Error::semantic("the plan is nested too deep to show"))
}
