//! What a plan is made of. The other files here build it, and `execute` runs it.
//!
//! Nodes send each other the parts that can be serialized, so a new kind goes after the others
//! that can, and before those that are skipped.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ViewScan;
use crate::query::Value;
use crate::query::aggregate::Aggregate;
use crate::query::functions::Function;
use crate::query::op::Op;
use crate::query::source::IndexInfo;
use crate::query::syntax::ast::{Direction, Edge, Exclusion, Frame, LoopKind, SetOp, Unit};
use crate::query::value::Text;

/// How many variables of each kind the plan uses.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    pub slots: usize,
    pub locals: usize,
    pub subqueries: usize,
    pub sort_keys: usize,
    /// For each document variable, the top-level fields that are used. No others are parsed,
    /// unless the document is used whole.
    pub documents: Vec<Vec<Text>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Var {
    Slot(usize),
    /// A loop's variable, numbered by depth so that equal loops have equal trees.
    Local(usize),
    Of(usize, Part),
}

/// A part of a document variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    Whole,
    Field(usize),
    Id,
    Meta,
    Event(EventPart),
}

/// `META().event`, or one of its members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EventPart {
    Whole,
    Type,
    Hour,
    Number,
}

impl EventPart {
    pub const MEMBERS: [(&str, EventPart); 3] = [
        ("type", EventPart::Type),
        ("hour", EventPart::Hour),
        ("number", EventPart::Number),
    ];
}

impl Var {
    /// The variable that this is, or is part of.
    pub fn whole(self) -> Var {
        if let Var::Of(document, _) = self {
            Var::Of(document, Part::Whole)
        } else {
            self
        }
    }
}

/// Under this name, `serde` does not take it for a borrow from its input.
type Callee = &'static Function;

/// Operands are shared, so that the planner can copy an expression at no cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expr {
    Constant(Value),
    Var(Var),
    Apply(Op, Arc<[Expr]>),
    Call(Callee, Arc<[Expr]>),
    /// Its operands are what each binding ranges over, then the condition, then the outputs.
    Loop(LoopKind, Arc<[Binding]>, Arc<[Expr]>),
    #[serde(skip)]
    Subquery(Arc<Subquery>),
}

/// Sets `Local(level)` to each position or name, and the next local to the value there.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub level: usize,
    pub has_position: bool,
    pub descends: bool,
}

impl Expr {
    pub fn apply(op: Op, operands: impl Into<Arc<[Expr]>>) -> Expr {
        Expr::Apply(op, operands.into())
    }

    pub fn operands(&self) -> &[Expr] {
        match self {
            Expr::Apply(_, operands) | Expr::Call(_, operands) | Expr::Loop(_, _, operands) => {
                operands
            }
            _ => &[],
        }
    }

    /// Whether it reads any variable that `is_wanted`.
    pub fn uses(&self, is_wanted: &impl Fn(Var) -> bool) -> bool {
        match self {
            Expr::Var(var) => is_wanted(*var),
            Expr::Subquery(subquery) => subquery.free.iter().any(|&var| is_wanted(var)),
            other => other
                .operands()
                .iter()
                .any(|operand| operand.uses(is_wanted)),
        }
    }

    pub fn is_volatile(&self) -> bool {
        match self {
            Expr::Call(function, _) if function.is_volatile => true,
            Expr::Subquery(subquery) => subquery.is_volatile && !subquery.free.is_empty(),
            other => other.operands().iter().any(Expr::is_volatile),
        }
    }

    /// Whether it is known to give no error but a limit's, so that leaving it out hides none.
    pub fn cannot_fail(&self) -> bool {
        use Op::*;
        let is_harmless = match self {
            Expr::Constant(_) | Expr::Var(_) => true,
            Expr::Apply(Like, operands) => operands.len() == 2,
            Expr::Apply(Member(_) | Element | Equal | Less | LessOrEqual | Between | In, _) => true,
            Expr::Apply(IsNull | IsMissing | IsValued | Not | And | Or | Array, _) => true,
            Expr::Loop(LoopKind::Any | LoopKind::AnyAndEvery, ..) => true,
            Expr::Call(function, _) => matches!(
                function.name(),
                "contains"
                    | "position"
                    | "lower"
                    | "upper"
                    | "to_string"
                    | "to_array"
                    | "ifmissing"
            ),
            _ => false,
        };
        is_harmless && self.operands().iter().all(Expr::cannot_fail)
    }

    /// The parts that must all hold for it to hold.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        match self {
            Expr::Apply(Op::And, parts) => parts.iter().flat_map(Expr::conjuncts).collect(),
            Expr::Constant(Value::Bool(true)) => Vec::new(),
            other => vec![other],
        }
    }
}

pub struct Subquery {
    pub number: usize,
    pub query: Query,
    /// The variables from outside that it reads. With none, it is run only once.
    pub free: Vec<Var>,
    pub(super) is_volatile: bool,
}

impl PartialEq for Subquery {
    fn eq(&self, other: &Subquery) -> bool {
        self.number == other.number
    }
}

impl std::fmt::Debug for Subquery {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "subquery {}", self.number)
    }
}

pub enum Query {
    Select(Box<Select>),
    Combined {
        how: SetOp,
        all: bool,
        sides: Box<[Query; 2]>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Select {
    /// Run once, first.
    pub with: Vec<(usize, Expr)>,
    pub steps: Vec<Step>,
    pub grouping: Option<Grouping>,
    /// Run on each group, or on each row if there are none.
    pub final_steps: Vec<Step>,
    #[serde(skip)]
    pub windowing: Option<Windowing>,
    pub output: Expr,
    pub distinct: bool,
    /// Whether its results are the statement's, so that nothing more is done with them.
    pub is_outermost: bool,
    pub order: Vec<SortKey>,
    pub offset: Option<Expr>,
    pub limit: Option<Expr>,
}

/// Each step runs the rest once for each row that it makes.
#[derive(Serialize, Deserialize)]
pub enum Step {
    Let(usize, Expr),
    Filter(Vec<Expr>),
    Join(Box<Join>),
}

/// One FROM term. The first is joined to a single empty row.
#[derive(Serialize, Deserialize)]
pub struct Join {
    pub alias: Text,
    pub source: RowSource,
    /// What each of the source's rows is put in.
    pub target: Var,
    pub conditions: Vec<Expr>,
    pub hash: Option<Hash>,
    pub is_outer: bool,
    /// For NEST, the slot that gets all the matches.
    pub nest: Option<usize>,
}

/// The source is read once into a table.
#[derive(Serialize, Deserialize)]
pub struct Hash {
    /// Which of its rows go in.
    pub conditions: Vec<Expr>,
    pub build: Vec<Expr>,
    pub probe: Vec<Expr>,
}

#[derive(Serialize, Deserialize)]
pub enum RowSource {
    /// A bucket, by its place among the statement's.
    Bucket(usize, Access),
    /// An array's elements. If `wraps`, anything else but MISSING is one row.
    Elements { of: Expr, wraps: bool },
    #[serde(skip)]
    Rows(Query),
    #[serde(skip)]
    View(Box<ViewScan>),
}

#[derive(Serialize, Deserialize)]
pub enum Access {
    Scan,
    Keys(Expr),
    /// As `Keys`, but found in a condition, so a key that is repeated counts once.
    Ids(Expr),
    /// The range of keys that can pass all these tests on `META().id`.
    KeyRange(Vec<Test>),
    Index(IndexScan),
    Events(EventScan),
}

/// The events that can pass all these tests on their type and their hour.
#[derive(Serialize, Deserialize)]
pub struct EventScan {
    pub types: Vec<Test>,
    pub hours: Vec<Test>,
    /// Whether a bound reads a variable or a subquery, so that EXPLAIN cannot tell the ranges.
    pub is_late: bool,
}

/// It may give more documents than match, so the conditions are still checked.
#[derive(Serialize, Deserialize)]
pub struct IndexScan {
    pub index: IndexInfo,
    /// For each leading key: whether it is descending, and the tests that must all hold.
    pub keys: Vec<(bool, Vec<Test>)>,
    /// Set if documents come in the query's order, so that it can stop early. It is true if the
    /// index must be read backwards for that.
    pub ordered: Option<bool>,
}

/// A condition on an index key. Its expression does not depend on the document.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Test {
    Equal(Expr),
    OneOf(Expr),
    Above {
        bound: Expr,
        inclusive: bool,
    },
    Below {
        bound: Expr,
        inclusive: bool,
    },
    /// A pattern, and its escape character.
    Like(Expr, char),
    /// Exactly MISSING or NULL.
    Is(Value),
    /// Above MISSING or NULL in the total order.
    Beyond(Value),
    /// Any of these sets of tests.
    Either(Vec<Vec<Test>>),
}

#[derive(Serialize, Deserialize)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    pub aggregates: Vec<AggregateCall>,
    /// The variables that are set to the group's first row, for the keys to be read from.
    pub row: Vec<Var>,
}

#[derive(Serialize, Deserialize)]
pub struct AggregateCall {
    pub slot: usize,
    pub aggregate: Aggregate,
    pub distinct: bool,
    pub argument: Expr,
    pub filter: Option<Expr>,
}

#[derive(Serialize, Deserialize)]
pub struct SortKey {
    pub key: Expr,
    pub direction: Direction,
    pub text: Text,
}

impl Join {
    /// With no name and no condition.
    pub(super) fn over(source: RowSource, target: Var) -> Join {
        Join {
            alias: Text::default(),
            source,
            target,
            conditions: Vec::new(),
            hash: None,
            is_outer: false,
            nest: None,
        }
    }
}

impl Step {
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Step::Let(_, value) => vec![value],
            Step::Filter(conditions) => conditions.iter().collect(),
            Step::Join(join) => {
                let hashed = join
                    .hash
                    .iter()
                    .flat_map(|it| [&it.conditions, &it.build, &it.probe]);
                let source = match &join.source {
                    RowSource::Elements { of, .. } => Some(of),
                    _ => None,
                };
                (hashed.flatten().chain(&join.conditions).chain(source)).collect()
            }
        }
    }

    /// The variables that it sets.
    pub fn defines(&self) -> Vec<Var> {
        match self {
            Step::Let(slot, _) => vec![Var::Slot(*slot)],
            Step::Filter(_) => Vec::new(),
            Step::Join(join) => [join.target]
                .into_iter()
                .chain(join.nest.map(Var::Slot))
                .collect(),
        }
    }
}

/// All rows are gathered, each call is worked out over them, and then they go on.
pub struct Windowing {
    /// The variables that make a row.
    pub row: Vec<Var>,
    pub calls: Vec<WindowCall>,
    /// Run on each row once the calls have their results.
    pub steps: Vec<Step>,
}

pub struct WindowCall {
    pub slot: usize,
    pub function: WindowFunction,
    pub distinct: bool,
    pub ignores_nulls: bool,
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
    pub window: Window,
}

/// Its parts are shared with the windows that build on it.
#[derive(Clone, Default)]
pub struct Window {
    pub partition: Arc<[Expr]>,
    pub order: Arc<[SortKey]>,
    pub(super) frame: Option<Arc<Frame<Expr>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WindowFunction {
    Aggregate(Aggregate),
    RatioToReport,
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumulativeDistribution,
    Tile,
    /// LEAD or LAG.
    Neighbour {
        is_ahead: bool,
    },
    /// FIRST_VALUE, LAST_VALUE or NTH_VALUE.
    Nth {
        is_from_last: bool,
    },
}

impl Window {
    pub fn frame(&self) -> &Frame<Expr> {
        static UP_TO_PEERS: Frame<Expr> = Frame {
            unit: Unit::Range,
            edges: [Edge::Unbounded, Edge::Current],
            exclusion: Exclusion::Nothing,
        };
        self.frame.as_deref().unwrap_or(&UP_TO_PEERS)
    }
}

impl WindowCall {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        (self
            .arguments
            .iter()
            .chain(&self.filter)
            .chain(&*self.window.partition))
        .chain(self.window.order.iter().map(|key| &key.key))
        .chain(self.window.frame().distances())
    }
}
