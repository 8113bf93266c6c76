//! Resolving the names in expressions.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

use super::{
    AggregateCall, Binding, EventPart, Expr, Layout, Part, Query, Subquery, Var, Window, WindowCall,
};
use crate::query::op::Op;
use crate::query::source::{Bucket, Source};
use crate::query::syntax::ast::{self, Kind, Variable};
use crate::query::value::Text;
use crate::query::{Budget, Code, Error, QueryRequest, Result, Value};

/// A name is found by a linear search, so their number is limited.
const MAX_NAMES: usize = 2000;
/// Fields are found the same way. Any more than this are taken from the whole document.
const MAX_FIELDS: usize = 128;

/// A node of the plan, its place in a list that is being built, and its entry in `Binder::read`.
const NODE_SIZE: usize = 2 * size_of::<Expr>() + size_of::<Var>();
/// Binding a node can go through every name in scope, or a whole window, so it counts as much work.
const NODE_WORK: usize = 32;

pub struct Binder<'a> {
    pub(super) source: &'a Source,
    pub(super) request: &'a QueryRequest,
    pub(super) budget: &'a Budget,
    pub layout: Layout,
    /// One for each bucket that the statement names.
    pub buckets: Vec<Bucket>,
    /// The buckets that it names more than once.
    pub(super) named_again: HashSet<usize>,
    /// Innermost last.
    pub(super) names: Vec<(Text, Var)>,
    pub(super) block: Block,
    /// The first local that no enclosing loop has.
    pub(super) level: usize,
    /// Every variable read so far, to tell which of them a subquery takes from outside.
    pub(super) read: Vec<Var>,
    pub(super) volatile_calls: usize,
    /// An index or a view that exists must go on working, even if a later release would refuse its constants.
    pub(super) is_in_definition: bool,
    /// The slots of WITH that have one value for the whole statement.
    pub(super) fixed: HashSet<usize>,
    /// What stands for every parameter in a plan that is only checked.
    placeholder: Option<Var>,
}

/// What belongs to the innermost SELECT.
#[derive(Default)]
pub(super) struct Block {
    /// Its FROM terms so far. With just one, a name that is no variable is a field of it.
    pub terms: Vec<Var>,
    /// The first local that no loop around it has.
    pub level: usize,
    /// `None` where there can be no aggregate.
    pub aggregates: Option<Vec<AggregateCall>>,
    /// `None` where there can be no window function.
    pub window_calls: Option<Vec<WindowCall>>,
    pub windows: Vec<(Text, Window)>,
    /// Its results' aliases, as a range of `names`. An aggregate's argument does not see them.
    pub aliases: std::ops::Range<usize>,
}

impl<'a> Binder<'a> {
    pub fn new(source: &'a Source, request: &'a QueryRequest, budget: &'a Budget) -> Binder<'a> {
        Binder {
            source,
            request,
            budget,
            layout: Layout::default(),
            buckets: Vec::new(),
            named_again: HashSet::new(),
            names: Vec::new(),
            block: Block::default(),
            level: 0,
            read: Vec::new(),
            volatile_calls: 0,
            is_in_definition: false,
            fixed: HashSet::new(),
            placeholder: None,
        }
    }

    /// For a plan that will not be run, and so needs no values for its parameters.
    pub fn leave_parameters_open(&mut self) {
        let slot = self.new_slot();
        self.fixed.insert(slot);
        self.placeholder = Some(Var::Slot(slot));
    }

    pub(super) fn new_slot(&mut self) -> usize {
        self.layout.slots += 1;
        self.layout.slots - 1
    }

    pub(super) fn new_document(&mut self) -> usize {
        self.layout.documents.push(Vec::new());
        self.layout.documents.len() - 1
    }

    /// Binds `value`, and then `name` to a slot for it.
    pub(super) fn define(&mut self, (name, value): &(Text, ast::Expr)) -> Result<(usize, Expr)> {
        let value = self.expr(value)?;
        Ok((self.name_a_slot(name), value))
    }

    pub(super) fn name_a_slot(&mut self, name: &Text) -> usize {
        let slot = self.new_slot();
        self.names.push((name.clone(), Var::Slot(slot)));
        slot
    }

    pub(super) fn is_fixed(&self, var: Var) -> bool {
        matches!(var, Var::Slot(slot) if self.fixed.contains(&slot))
    }

    /// Runs `bind` in a block of its own, and forgets the names that it adds.
    pub(super) fn in_block<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (outer, names) = (std::mem::take(&mut self.block), self.names.len());
        self.block.level = self.level;
        let bound = bind(self);
        self.names.truncate(names);
        self.block = outer;
        bound
    }

    /// As `in_block`, for the definition of an index or a view, which sees no outer name.
    pub(super) fn in_definition<T>(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer_names = std::mem::take(&mut self.names);
        let was_inside = std::mem::replace(&mut self.is_in_definition, true);
        let bound = self.in_block(bind);
        (self.names, self.is_in_definition) = (outer_names, was_inside);
        bound
    }

    pub(super) fn variable(&self, name: &str) -> Option<Var> {
        self.names
            .iter()
            .rfind(|(known, _)| known == name)
            .map(|(_, var)| *var)
    }

    pub(super) fn read(&mut self, var: Var) -> Expr {
        self.read.push(var);
        Expr::Var(var)
    }

    /// The only FROM term, which `what` needs.
    pub(super) fn only_term(&self, what: &str) -> Result<Var> {
        match self.block.terms[..] {
            [only] => Ok(only),
            [] => Err(Error::new(
                Code::Syntax,
                format!("Ambiguous reference to {what}: there is no FROM"),
            )),
            _ => Err(Error::new(
                Code::Syntax,
                format!("Ambiguous reference to {what}: say which FROM term it is of"),
            )),
        }
    }

    pub fn optional(&mut self, expr: Option<&ast::Expr>) -> Result<Option<Expr>> {
        expr.map(|expr| self.expr(expr)).transpose()
    }

    pub(super) fn exprs(&mut self, exprs: &[ast::Expr]) -> Result<Vec<Expr>> {
        let mut bound = Vec::with_capacity(exprs.len());
        for expr in exprs {
            bound.push(self.expr(expr)?);
        }
        Ok(bound)
    }

    /// Counts nodes of the plan against the statement's time and memory.
    pub(super) fn charge_nodes(&self, count: usize) -> Result<()> {
        self.budget.work(count * NODE_WORK)?;
        self.budget.charge(count * NODE_SIZE)
    }

    pub fn expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        self.charge_nodes(1)?;
        if self.names.len() > MAX_NAMES {
            return Err(Error::semantic(format!(
                "over {MAX_NAMES} variables are in scope"
            )));
        }
        Ok(match &expr.kind {
            Kind::Literal(value) => Expr::Constant(value.clone()),
            Kind::NamedParameter(name) => {
                self.parameter(name, self.request.named.get(name.as_str()))?
            }
            Kind::PositionalParameter(number) => {
                self.parameter(number, self.request.positional.get(number.wrapping_sub(1)))?
            }
            Kind::Name(name) => match self.variable(name) {
                Some(var) => self.read(var),
                None => {
                    let term = self.only_term(&format!("field '{name}'"))?;
                    let term = self.read(term);
                    self.apply(Op::Member(name.clone()), vec![term])?
                }
            },
            Kind::Current => {
                let term = self.only_term("SELF")?;
                self.read(term)
            }
            Kind::Apply(op, operands) => {
                let operands = self.exprs(operands)?;
                self.apply(op.clone(), operands)?
            }
            Kind::Call(call) => self.call(call)?,
            Kind::Loop(kind, variables, parts) => {
                let (sources, rest) = parts.split_at(variables.len());
                let mut parts = self.exprs(sources)?;
                let (names, level) = (self.names.len(), self.level);
                let bindings = variables
                    .iter()
                    .map(|variable| self.enter_loop(variable))
                    .collect();
                parts.extend(self.exprs(rest)?);
                self.names.truncate(names);
                self.level = level;
                Expr::Loop(*kind, bindings, parts.into())
            }
            Kind::Subquery(query) => self.subquery(|binder| binder.query(query))?,
        })
    }

    fn parameter(&self, name: impl Display, value: Option<&Value>) -> Result<Expr> {
        match (self.placeholder, value) {
            (Some(placeholder), _) => Ok(Expr::Var(placeholder)),
            (None, Some(value)) => Ok(Expr::Constant(value.clone())),
            (None, None) => Err(Error::evaluation(format!(
                "No value for the parameter ${name}"
            ))),
        }
    }

    pub(super) fn enter_loop(&mut self, variable: &Variable) -> Binding {
        let level = self.level;
        self.level += 2;
        self.layout.locals = self.layout.locals.max(self.level);
        self.names.extend(
            variable
                .position
                .clone()
                .map(|name| (name, Var::Local(level))),
        );
        self.names
            .push((variable.name.clone(), Var::Local(level + 1)));
        Binding {
            level,
            has_position: variable.position.is_some(),
            descends: variable.descends,
        }
    }

    /// Narrows a document to the part that is used, and works out what is constant.
    pub(super) fn apply(&mut self, op: Op, mut operands: Vec<Expr>) -> Result<Expr> {
        if let (
            Op::IsValued | Op::IsMissing,
            [Expr::Var(Var::Of(_, Part::Event(part @ EventPart::Whole)))],
        ) = (&op, &mut operands[..])
        {
            // An event has all of its members, and this one costs least.
            *part = EventPart::Number;
        }
        let narrower = match (&op, &operands[..]) {
            (Op::Member(name), &[Expr::Var(Var::Of(document, Part::Whole))]) => {
                let fields = &mut self.layout.documents[document];
                let known = fields.iter().position(|field| field == name);
                let number = known.unwrap_or(fields.len());
                (number < MAX_FIELDS).then(|| {
                    fields.extend(known.is_none().then(|| name.clone()));
                    Var::Of(document, Part::Field(number))
                })
            }
            (Op::Member(name), &[Expr::Var(Var::Of(document, Part::Meta))]) if name == "id" => {
                Some(Var::Of(document, Part::Id))
            }
            (Op::Member(name), &[Expr::Var(Var::Of(_, Part::Meta))]) if name == "xattrs" => {
                let reason = "META().xattrs is not supported; read attributes with lookup_in";
                return Err(Error::semantic(reason));
            }
            (Op::Member(name), &[Expr::Var(Var::Of(document, Part::Meta))]) if name == "event" => {
                Some(Var::Of(document, Part::Event(EventPart::Whole)))
            }
            (Op::Member(name), &[Expr::Var(Var::Of(document, Part::Event(EventPart::Whole)))]) => {
                let member = EventPart::MEMBERS.iter().find(|(it, _)| it == name);
                member.map(|&(_, part)| Var::Of(document, Part::Event(part)))
            }
            _ => None,
        };
        if let Some(var) = narrower {
            self.read.pop();
            return Ok(self.read(var));
        }
        let constant = |operand: &Expr| match operand {
            Expr::Constant(value) => Some(value.clone()),
            _ => None,
        };
        // Only these are worked out now, since their results take no more memory than their operands.
        let folds = matches!(op, Op::Array | Op::Object | Op::Negate);
        match operands
            .iter()
            .map(constant)
            .collect::<Option<Vec<Value>>>()
        {
            Some(values) if folds => op.apply(&values).map(Expr::Constant),
            _ => Ok(Expr::apply(op, operands)),
        }
    }

    pub(super) fn subquery(
        &mut self,
        plan: impl FnOnce(&mut Self) -> Result<Query>,
    ) -> Result<Expr> {
        let (slots, documents, level) =
            (self.layout.slots, self.layout.documents.len(), self.level);
        let (first_read, volatile_calls) = (self.read.len(), self.volatile_calls);
        let query = plan(self)?;
        let mut free = Vec::new();
        for var in self.read.drain(first_read..) {
            let is_outside = match var {
                Var::Slot(slot) => slot < slots && !self.fixed.contains(&slot),
                Var::Local(local) => local < level,
                Var::Of(document, _) => document < documents,
            };
            free.extend(is_outside.then_some(var));
        }
        free.sort_unstable();
        free.dedup();
        self.charge_nodes(free.len())?;
        self.read.extend(&free);
        self.layout.subqueries += 1;
        Ok(Expr::Subquery(Arc::new(Subquery {
            number: self.layout.subqueries - 1,
            query,
            free,
            is_volatile: self.volatile_calls > volatile_calls,
        })))
    }
}
