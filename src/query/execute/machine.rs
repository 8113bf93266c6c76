//! The state of a running statement: its variables, its buckets and its limits.

use foldhash::{HashMap, HashSet};

use super::document::{Document, Saved};
use super::flow::Flow;
use super::join_table::Rows;
use crate::query::functions::Moment;
use crate::query::plan::{Layout, Part, Var};
use crate::query::source::{Bucket, Pace, Scan};
use crate::query::value::Identity;
use crate::query::{Account, Budget, Code, Error, Result, Value};

/// Takes each result of a query.
pub type Sink<'s, 'p> = &'s mut dyn FnMut(&mut Machine<'p>, Value) -> Result<Flow>;
/// Is called when the variables hold a row.
pub(super) type Next<'s, 'p> = &'s mut dyn FnMut(&mut Machine<'p>) -> Result<Flow>;

pub struct Machine<'p> {
    pub buckets: Vec<Bucket>,
    pub budget: &'p Budget,
    /// How many documents have been written or deleted.
    pub mutations: u64,
    /// Whether the buckets' documents are elsewhere, so that shares of the work go to them.
    pub(super) is_spread: bool,
    /// Only while it runs such a share.
    pub(super) set_aside: Option<SetAside<'p>>,
    pub(super) layout: &'p Layout,
    /// A bucket that must not be read, since it would show the statement its own writes.
    pub(super) half_written: Option<usize>,
    pub(super) moment: Moment<'p>,
    pub(super) slots: Vec<Value>,
    pub(super) locals: Vec<Value>,
    pub(super) documents: Vec<Document<'p>>,
    /// For each document variable, what is to become of the next scan into it.
    pub(super) relays: Vec<Relay>,
    /// For a helper, the tables of the statement's joins, by their targets.
    pub(super) lent_tables: &'p [(Var, &'p Rows)],
    /// Only a helper has one.
    pub(super) pace: Option<Pace<'p>>,
    /// The results of the subqueries that need run only once.
    pub(super) subqueries: Vec<Option<Value>>,
    /// For each IN, by its address.
    pub(super) sets: HashMap<usize, KnownArray<'p>>,
    /// How many rows the innermost ORDER BY has been given.
    pub(super) rows_sorted: usize,
}

/// What is to become of a scan.
#[derive(Default)]
pub struct Relay {
    /// Whether helpers could take it over.
    pub may_pause: bool,
    /// If it has begun, and is to go on from there.
    pub paused: Option<Box<Scan>>,
}

/// The last array that one IN was given and, once it has been given that twice, its items.
pub(super) struct KnownArray<'p> {
    pub array: Identity,
    pub set: HashSet<Value>,
    pub memory: Account<'p>,
}

/// The keys of the documents that a share has left for the statement itself to read.
pub(super) struct SetAside<'p> {
    pub keys: Vec<Vec<u8>>,
    memory: Account<'p>,
}

impl<'p> SetAside<'p> {
    pub fn new(memory: Account<'p>) -> SetAside<'p> {
        let keys = Vec::new();
        SetAside { keys, memory }
    }

    pub fn add(&mut self, key: &[u8]) -> Result<()> {
        self.memory.charge(key.len())?;
        self.memory.push(&mut self.keys, key.to_vec())
    }
}

impl<'p> Machine<'p> {
    pub fn new(layout: &'p Layout, buckets: Vec<Bucket>, moment: Moment<'p>) -> Machine<'p> {
        let budget = moment.budget;
        // One that runs inside a write scans nothing.
        let scanned = (layout.documents.iter()).filter(|_| !buckets.is_empty());
        let relays = scanned.map(|_| Relay::default()).collect();
        Machine {
            is_spread: buckets.iter().any(Bucket::is_spread),
            set_aside: None,
            layout,
            buckets,
            budget,
            mutations: 0,
            half_written: None,
            moment,
            slots: vec![Value::Missing; layout.slots],
            locals: vec![Value::Missing; layout.locals],
            documents: layout
                .documents
                .iter()
                .map(|fields| Document::absent(fields, budget))
                .collect(),
            relays,
            lent_tables: &[],
            pace: None,
            subqueries: vec![None; layout.subqueries],
            sets: HashMap::default(),
            rows_sorted: 0,
        }
    }

    /// Blocks until all that the statement has read or written is safe in the log.
    pub fn wait_until_safe(&mut self, must_sync: bool) -> Result<()> {
        (self.buckets.iter_mut()).try_for_each(|bucket| bucket.wait_until_safe(must_sync))
    }

    pub(super) fn check_readable(&self, bucket: usize) -> Result<()> {
        if self.half_written == Some(bucket) {
            let message = "another client changed a document, and working it out again would read this statement's own writes";
            return Err(Error::new(Code::WriteFailed, message));
        }
        Ok(())
    }

    #[inline]
    pub(super) fn get(&mut self, var: Var) -> Result<Value> {
        match var {
            Var::Slot(slot) => Ok(self.slots[slot].clone()),
            Var::Local(local) => Ok(self.locals[local].clone()),
            Var::Of(document, part) => {
                let document = &mut self.documents[document];
                match part {
                    Part::Field(field) => document.field(field),
                    Part::Id => Ok(document.id()),
                    Part::Event(part) => Ok(document.event(part)),
                    Part::Meta => document.meta(),
                    Part::Whole => document.whole(),
                }
            }
        }
    }

    /// `var` must be a slot, or a field of a document that has been cleared.
    pub(super) fn set(&mut self, var: Var, value: Value) {
        match var {
            Var::Slot(slot) => self.slots[slot] = value,
            Var::Of(document, Part::Field(field)) => {
                self.documents[document].set_field(field, value)
            }
            _ => unreachable!("the other parts follow from a document's text"),
        }
    }

    pub(super) fn save(&mut self, var: Var, memory: &mut Account) -> Result<Saved> {
        if let Var::Of(document, _) = var {
            return self.documents[document].save(memory).map(Saved::Document);
        }
        let value = self.get(var)?;
        memory.charge(value.weight()).map(|()| Saved::Value(value))
    }

    pub(super) fn save_row(&mut self, row: &[Var], memory: &mut Account) -> Result<Vec<Saved>> {
        let mut saved = Vec::new();
        memory.charge(row.len() * size_of::<Saved>())?;
        saved.reserve_exact(row.len());
        for &var in row {
            saved.push(self.save(var, memory)?);
        }
        Ok(saved)
    }

    pub(super) fn restore(&mut self, var: Var, saved: &Saved) -> Result<()> {
        match (var, saved) {
            (Var::Of(document, _), Saved::Document(saved)) => {
                self.documents[document].restore(saved)?
            }
            (Var::Slot(slot), Saved::Value(value)) => self.slots[slot] = value.clone(),
            _ => unreachable!("it was saved from the same variable"),
        }
        Ok(())
    }

    pub(super) fn restore_row(&mut self, row: &[Var], saved: &[Saved]) -> Result<()> {
        self.budget.work(1 + row.len())?;
        (row.iter().zip(saved)).try_for_each(|(&var, saved)| self.restore(var, saved))
    }

    pub(super) fn clear_all(&mut self, vars: impl IntoIterator<Item = Var>) {
        vars.into_iter().for_each(|var| self.clear(var));
    }

    /// Whoever sets a variable clears it afterwards, or its value would outlive its charge.
    pub(super) fn clear(&mut self, var: Var) {
        match var {
            Var::Of(document, _) => self.documents[document].clear(),
            Var::Slot(slot) => self.slots[slot] = Value::Missing,
            Var::Local(local) => self.locals[local] = Value::Missing,
        }
    }
}
