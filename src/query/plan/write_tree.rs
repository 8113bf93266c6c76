//! What the plan of a statement that writes is made of.

use super::{Binding, Expr, Join, Step, Var};

/// Where a statement's writes go, and what it returns for each.
pub struct Target {
    pub bucket: usize,
    /// The variable that holds the document that is written.
    pub document: usize,
    /// The other variables that are kept with each write until its outcome is known.
    pub row: Vec<Var>,
    pub returning: Option<Expr>,
}

pub struct Insert {
    pub target: Target,
    pub overwrites: bool,
    /// A row with no expiration keeps that of the document that it replaces.
    pub preserves_expiry: bool,
    /// An array of a key, a value and perhaps options for each document.
    pub rows: Expr,
    /// Whether `rows` reads the bucket that is written.
    pub reads_own_bucket: bool,
}

/// UPDATE or DELETE.
pub struct Change {
    pub target: Target,
    pub join: Join,
    /// LET, and the conditions that need it.
    pub steps: Vec<Step>,
    /// `None` to delete.
    pub update: Option<Update>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    /// Whether a subquery in any of those reads the bucket that is changed.
    pub reads_own_bucket: bool,
}

pub struct Update {
    pub assignments: Vec<Assignment>,
    pub expiration: Option<Expr>,
}

pub struct Assignment {
    /// Each FOR, with what its bindings range over.
    pub loops: Vec<(Vec<Binding>, Vec<Expr>)>,
    pub condition: Option<Expr>,
    /// From the top of the document.
    pub path: Vec<PathStep>,
    pub value: Expr,
}

pub enum PathStep {
    /// A name or a position.
    Exact(Expr),
    IgnoringCase(Expr),
    /// As many steps as the WITHIN that has this level has gone down.
    Descent(usize),
}

pub struct Merge {
    pub target: Target,
    pub source: Join,
    /// The slot that ON KEY's key goes in, and the key.
    pub key: Option<(usize, Expr)>,
    /// The join that finds the documents that one of the source's rows matches.
    pub matching: Step,
    /// All of ON, to check a document that has changed since.
    pub on: Vec<Expr>,
    pub lets: Vec<Step>,
    pub actions: Vec<Action>,
    /// For each action apart.
    pub limit: Option<Expr>,
}

pub struct Action {
    pub condition: Option<Expr>,
    pub effect: Effect,
}

pub enum Effect {
    Update(Update),
    Delete,
    /// An array of a key, a value and perhaps options.
    Insert(Expr),
}
