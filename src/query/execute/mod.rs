//! Running a plan. Rows are pushed from step to step through one set of variables, so a row that
//! is filtered out costs no allocation.

mod budget;
mod document;
mod eval;
mod extract;
mod frame;
mod group;
mod join;
mod read;
mod select;
mod sort;
mod spans;
mod update;
mod window;
mod write;

use foldhash::HashMap;

use super::functions::Moment;
use super::plan::{Layout, Part, Var};
use super::{Result, Value};
use crate::engine::Handle;
use budget::Account;
pub use budget::Budget;
use document::Document;
use eval::KnownArray;
pub use extract::IndexExtractor;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Go,
    /// Enough rows have been seen.
    Stop,
}

/// Takes each result of a query.
pub type Sink<'s, 'p> = &'s mut dyn FnMut(&mut Machine<'p>, Value) -> Result<Flow>;
/// Is called when the variables hold a row.
type Next<'s, 'p> = &'s mut dyn FnMut(&mut Machine<'p>) -> Result<Flow>;

pub struct Machine<'p> {
    layout: &'p Layout,
    pub handles: Vec<Handle>,
    pub budget: Budget,
    /// How many documents have been written or deleted.
    pub mutations: u64,
    /// A bucket that must not be read, since it would show the statement its own writes.
    half_written: Option<usize>,
    moment: Moment,
    slots: Vec<Value>,
    locals: Vec<Value>,
    documents: Vec<Document>,
    /// The results of the subqueries that need run only once.
    subqueries: Vec<Option<Value>>,
    /// For each IN, by its address.
    sets: HashMap<usize, KnownArray>,
}

/// The value of a variable, kept to be put back.
#[derive(Clone)]
enum Saved {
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
    fn get(&mut self, var: Var) -> Value {
        match var {
            Var::Slot(slot) => self.slots[slot].clone(),
            Var::Local(local) => self.locals[local].clone(),
            Var::Of(document, Part::Field(field)) => self.documents[document].fields[field].clone(),
            Var::Of(document, Part::Whole) => self.documents[document].whole(),
            Var::Of(document, Part::Id) => self.documents[document].id(),
            Var::Of(document, Part::Meta) => self.documents[document].meta(),
        }
    }

    fn save(&mut self, var: Var, account: &mut Account) -> Result<Saved> {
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

    fn restore(&mut self, var: Var, saved: &Saved) {
        match (var, saved) {
            (Var::Of(document, _), Saved::Document(saved)) => {
                self.documents[document] = (**saved).clone()
            }
            (Var::Slot(slot), Saved::Value(value)) => self.slots[slot] = value.clone(),
            _ => unreachable!("it was saved from the same variable"),
        }
    }

    fn clear(&mut self, var: Var) {
        match var {
            Var::Of(document, _) => self.documents[document].clear(),
            Var::Slot(slot) => self.slots[slot] = Value::Missing,
            Var::Local(local) => self.locals[local] = Value::Missing,
        }
    }
}

/// Calls `visit` on each item until it says to stop.
#[inline]
fn each<T>(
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
