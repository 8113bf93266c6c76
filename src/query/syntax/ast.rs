//! Statements as they were written.

use serde::{Deserialize, Serialize};

use crate::model::KeyspacePath;
use crate::query::Value;
use crate::query::op::Op;
use crate::query::value::Text;

pub enum Statement {
    Select(Query),
    Insert(Box<Insert>),
    Change(Box<Change>),
    Merge(Box<Merge>),
    CreateIndex(CreateIndex),
    DropIndex {
        name: Text,
        on: Keyspace,
        if_exists: bool,
    },
    BuildIndexes {
        on: Keyspace,
        names: Vec<Text>,
    },
    CreateView(Box<CreateView>),
    DropView {
        name: Text,
        if_exists: bool,
    },
    ChangeManifest(Box<ChangeManifest>),
    Explain(Box<Statement>),
}

/// CREATE or DROP of a SCOPE or a COLLECTION.
pub struct ChangeManifest {
    pub creates: bool,
    pub is_scope: bool,
    pub name: Keyspace,
    /// IF EXISTS, or IF NOT EXISTS.
    pub may_be_so: bool,
    pub options: Option<Expr>,
}

impl Statement {
    /// Whether a parameter names the bucket that it writes.
    pub fn has_open_target(&self) -> bool {
        let target = match self {
            Statement::Insert(insert) => &insert.into,
            Statement::Change(change) => &change.target,
            Statement::Merge(merge) => &merge.target,
            Statement::Explain(statement) => return statement.has_open_target(),
            _ => return false,
        };
        matches!(target.name, TargetName::Parameter(_))
    }
}

pub struct Execute {
    pub name: Text,
    pub using: Option<Expr>,
}

#[derive(Clone)]
pub struct Expr {
    pub kind: Kind,
    /// The longest path down from here, which bounds every recursion over the tree.
    pub(super) height: usize,
}

#[derive(Clone)]
pub enum Kind {
    Literal(Value),
    Name(Text),
    /// `SELF`: the value that bare names are fields of.
    Current,
    NamedParameter(Text),
    /// Counting from 1.
    PositionalParameter(usize),
    Apply(Op, Vec<Expr>),
    Call(Box<Call>),
    /// Then what each binding ranges over, the condition, and the outputs.
    Loop(LoopKind, Vec<Variable>, Vec<Expr>),
    Subquery(Box<Query>),
}

impl Expr {
    /// The name that it gives to a result or a FROM term that has no alias.
    pub fn implied_name(&self) -> Option<&Text> {
        match &self.kind {
            Kind::Name(name) | Kind::Apply(Op::Member(name) | Op::MemberIgnoringCase(name), _) => {
                Some(name)
            }
            Kind::Apply(Op::MemberNamed, operands) => operands[1].implied_name(),
            _ => None,
        }
    }
}

/// An expression with its text, for EXPLAIN and the list of indexes.
#[derive(Clone)]
pub struct Written {
    pub expr: Expr,
    pub text: Text,
}

#[derive(Clone)]
pub struct Call {
    /// In lower case.
    pub name: String,
    /// `COUNT(*)` has TRUE.
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub over: Option<Over>,
}

#[derive(Clone)]
pub struct Over {
    pub window: Window,
    pub is_from_last: bool,
    pub ignores_nulls: bool,
}

#[derive(Clone, Default)]
pub struct Window {
    /// The named window that it adds to.
    pub base: Option<Text>,
    pub partition: Vec<Expr>,
    pub order: Vec<SortTerm>,
    pub frame: Option<Frame<Expr>>,
}

impl Window {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        (self
            .partition
            .iter()
            .chain(self.order.iter().map(|term| &term.key.expr)))
        .chain(self.frame.iter().flat_map(Frame::distances))
    }
}

#[derive(Clone)]
pub struct Frame<E> {
    pub unit: Unit,
    /// Its start and its end.
    pub edges: [Edge<E>; 2],
    pub exclusion: Exclusion,
}

impl<E> Frame<E> {
    pub fn distances(&self) -> impl Iterator<Item = &E> {
        self.edges.iter().filter_map(|edge| match edge {
            Edge::Away { distance, .. } => Some(distance),
            _ => None,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Rows,
    Range,
    Groups,
}

#[derive(Clone)]
pub enum Edge<E> {
    Unbounded,
    Current,
    Away { distance: E, is_ahead: bool },
}

#[derive(Clone, Copy)]
pub enum Exclusion {
    Nothing,
    Current,
    Group,
    Ties,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LoopKind {
    Any,
    Every,
    AnyAndEvery,
    Array,
    First,
    Object,
}

/// `position : name IN ...`
#[derive(Clone)]
pub struct Variable {
    pub position: Option<Text>,
    pub name: Text,
    /// WITHIN rather than IN.
    pub descends: bool,
}

#[derive(Clone)]
pub struct Query {
    pub with: Vec<(Text, Expr)>,
    pub body: Body,
    pub order: Vec<SortTerm>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
}

#[derive(Clone)]
pub enum Body {
    Select(Box<Select>),
    Nested(Box<Query>),
    Combined {
        how: SetOp,
        all: bool,
        sides: Box<[Body; 2]>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOp {
    Union,
    Intersect,
    Except,
}

#[derive(Clone)]
pub struct SortTerm {
    pub key: Written,
    pub direction: Direction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Direction {
    pub descending: bool,
    pub unknowns_last: bool,
}

#[derive(Clone, Default)]
pub struct Select {
    pub distinct: bool,
    pub projection: Projection,
    pub from: Vec<FromTerm>,
    pub lets: Vec<(Text, Expr)>,
    pub filter: Option<Written>,
    /// Each key, with its alias.
    pub group: Vec<(Expr, Option<Text>)>,
    pub group_as: Option<Text>,
    pub letting: Vec<(Text, Expr)>,
    pub having: Option<Written>,
    pub windows: Vec<(Text, Window)>,
}

#[derive(Clone)]
pub enum Projection {
    /// ORDER BY can use its alias.
    Raw(Expr, Option<Text>),
    Terms(Vec<Term>),
}

impl Default for Projection {
    fn default() -> Projection {
        Projection::Terms(Vec::new())
    }
}

#[derive(Clone)]
pub enum Term {
    Star,
    MembersOf(Expr),
    Value(Expr, Option<Text>),
}

/// The name of each term's result, or `None` for a star.
pub fn result_names(terms: &[Term]) -> impl Iterator<Item = Option<Text>> {
    let mut unnamed = 0;
    terms.iter().map(move |term| {
        let Term::Value(value, alias) = term else {
            return None;
        };
        let name = alias.as_ref().or(value.implied_name()).cloned();
        Some(name.unwrap_or_else(|| {
            unnamed += 1;
            format!("${unnamed}").into()
        }))
    })
}

#[derive(Clone)]
pub struct FromTerm {
    pub joining: Joining,
    pub is_outer: bool,
    /// `default` or `system`.
    pub namespace: Option<Text>,
    /// A keyspace's name or an expression; only the variables in scope can tell which.
    pub source: Written,
    pub alias: Option<Text>,
    /// USE KEYS or ON KEYS.
    pub keys: Option<Written>,
    pub on: Option<Written>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Joining {
    Join,
    Nest,
    Unnest,
}

#[derive(Clone)]
pub struct Keyspace {
    pub namespace: Option<Text>,
    pub path: Vec<Text>,
}

impl Keyspace {
    /// The keyspace that it names in a request with no context.
    pub fn absolute_name(&self) -> Option<String> {
        match &self.path[..] {
            [name] => Some(name.to_string()),
            [bucket, scope, name] => {
                Some(KeyspacePath::of_collection(bucket, scope, name).keyspace_name())
            }
            _ => None,
        }
    }
}

/// The bucket that a statement writes.
pub struct Target {
    pub name: TargetName,
    pub alias: Option<Text>,
    /// USE KEYS.
    pub keys: Option<Written>,
}

pub enum TargetName {
    Keyspace(Keyspace),
    Parameter(Expr),
}

pub struct Insert {
    pub overwrites: bool,
    pub into: Target,
    /// A key, a value and perhaps options for each row of VALUES, or once for a SELECT's rows.
    pub rows: Vec<Vec<Expr>>,
    pub select: Option<Query>,
    pub returning: Option<Projection>,
}

/// UPDATE or DELETE.
pub struct Change {
    pub target: Target,
    pub lets: Vec<(Text, Expr)>,
    /// `None` to delete.
    pub assignments: Option<Vec<Assignment>>,
    pub filter: Option<Written>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
    pub returning: Option<Projection>,
}

pub struct Merge {
    pub target: Target,
    pub source: FromTerm,
    /// Whether `on` is a key rather than a condition.
    pub is_lookup: bool,
    pub on: Expr,
    pub lets: Vec<(Text, Expr)>,
    /// Each with its WHERE.
    pub actions: Vec<(Action, Option<Expr>)>,
    pub limit: Option<Expr>,
    pub returning: Option<Projection>,
}

pub enum Action {
    Update(Vec<Assignment>),
    Delete,
    /// A key, unless ON gives it, then a value and perhaps options.
    Insert(Vec<Expr>),
}

pub struct Assignment {
    pub path: Expr,
    /// MISSING for UNSET.
    pub value: Expr,
    /// Each FOR, outermost first.
    pub loops: Vec<Vec<(Variable, Expr)>>,
    pub condition: Option<Expr>,
}

pub struct CreateIndex {
    pub name: Text,
    pub on: Keyspace,
    pub if_not_exists: bool,
    pub is_primary: bool,
    pub keys: Vec<IndexKey>,
    pub condition: Option<Written>,
    /// It is not to be built before `BUILD INDEX`.
    pub is_deferred: bool,
}

pub struct CreateView {
    pub name: Text,
    pub if_not_exists: bool,
    pub options: Option<Expr>,
    pub query: Query,
}

pub struct IndexKey {
    pub expr: Expr,
    /// With its ALL, DISTINCT or DESC.
    pub text: Text,
    /// Each element is indexed.
    pub is_array: bool,
    pub descending: bool,
}
