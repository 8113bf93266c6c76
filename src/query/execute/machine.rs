//! The state of a running statement: its variables, its buckets and its limits.

use foldhash::{HashMap, HashSet};

use super::budget::{Account, Budget};
use super::document::Document;
use crate::engine::Handle;
use crate::query::functions::Moment;
use crate::query::plan::{Layout, Part, Var};
use crate::query::value::Identity;
use crate::query::{Result, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Go,
    /// Enough rows have been seen.
    Stop,
}

/// Takes each result of a query.
pub type Sink<'s, 'p> = &'s mut dyn FnMut(&mut Machine<'p>, Value) -> Result<Flow>;
/// Is called when the variables hold a row.
pub(super) type Next<'s, 'p> = &'s mut dyn FnMut(&mut Machine<'p>) -> Result<Flow>;

pub struct Machine<'p> {
    pub(super) layout: &'p Layout,
    pub handles: Vec<Handle>,
    pub budget: Budget,
    /// How many documents have been written or deleted.
    pub mutations: u64,
    /// A bucket that must not be read, since it would show the statement its own writes.
    pub(super) half_written: Option<usize>,
    pub(super) moment: Moment,
    pub(super) slots: Vec<Value>,
    pub(super) locals: Vec<Value>,
    pub(super) documents: Vec<Document>,
    /// The results of the subqueries that need run only once.
    pub(super) subqueries: Vec<Option<Value>>,
    /// For each IN, by its address.
    pub(super) sets: HashMap<usize, KnownArray>,
}

/// The last array that one IN was given and, once it has been given that twice, its items.
#[derive(Default)]
pub(super) struct KnownArray {
    pub array: Identity,
    pub set: HashSet<Value>,
    pub account: Account,
}

/// The value of a variable, kept to be put back.
#[derive(Clone)]
pub(super) enum Saved {
    Value(Value),
    Document(Box<Document>),
}

impl<'p> Machine<'p> {
    pub fn new(
        layout: &'p Layout,
        handles: Vec<Handle>,
        budget: Budget,
        moment: Moment,
    ) -> Machine<'p> {
        Machine {
            layout,
            handles,
            budget,
            mutations: 0,
            half_written: None,
            moment,
            slots: vec![Value::Missing; layout.slots],
            locals: vec![Value::Missing; layout.locals],
            documents: layout
                .documents
                .iter()
                .map(|fields| Document::absent(fields.len()))
                .collect(),
            subqueries: vec![None; layout.subqueries],
            sets: HashMap::default(),
        }
    }

    /// Blocks until all that the statement has read or written is safe in the log.
    pub fn settle(&self) -> Result<()> {
        Ok(self.handles.iter().try_for_each(Handle::settle)?)
    }

    #[inline]
    pub(super) fn get(&mut self, var: Var) -> Value {
        match var {
            Var::Slot(slot) => self.slots[slot].clone(),
            Var::Local(local) => self.locals[local].clone(),
            Var::Of(document, Part::Field(field)) => self.documents[document].fields[field].clone(),
            Var::Of(document, Part::Whole) => self.documents[document].whole(),
            Var::Of(document, Part::Id) => self.documents[document].id(),
            Var::Of(document, Part::Meta) => self.documents[document].meta(),
        }
    }

    pub(super) fn save(&mut self, var: Var, account: &mut Account) -> Result<Saved> {
        let (saved, weight) = match var {
            Var::Of(document, _) => {
                let document = self.documents[document].clone();
                let weight = document.weight();
                (Saved::Document(Box::new(document)), weight)
            }
            other => {
                let value = self.get(other);
                let weight = value.weight();
                (Saved::Value(value), weight)
            }
        };
        account.charge(&mut self.budget, weight).map(|()| saved)
    }

    pub(super) fn restore(&mut self, var: Var, saved: &Saved) {
        match (var, saved) {
            (Var::Of(document, _), Saved::Document(saved)) => {
                self.documents[document] = (**saved).clone()
            }
            (Var::Slot(slot), Saved::Value(value)) => self.slots[slot] = value.clone(),
            _ => unreachable!("it was saved from the same variable"),
        }
    }

    pub(super) fn clear(&mut self, var: Var) {
        match var {
            Var::Of(document, _) => self.documents[document].clear(),
            Var::Slot(slot) => self.slots[slot] = Value::Missing,
            Var::Local(local) => self.locals[local] = Value::Missing,
        }
    }
}

/// Calls `visit` on each item until it says to stop.
#[inline]
pub(super) fn each<T>(
    items: impl IntoIterator<Item = T>,
    mut visit: impl FnMut(T) -> Result<Flow>,
) -> Result<Flow> {
    for item in items {
        if visit(item)? == Flow::Stop {
            return Ok(Flow::Stop);
        }
    }
    Ok(Flow::Go)
}
