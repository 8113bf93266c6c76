//! Evaluating expressions.
//!
//! A value is charged for as long as it is in hand. Constants and variables are paid for by their
//! owners. A computed value costs what was charged while making it, or its weight if that is less.

use foldhash::HashSet;

use super::machine::KnownArray;
use super::{Flow, Machine};
use crate::query::budget::table_entry;
use crate::query::op::{Op, like};
use crate::query::plan::{Expr, Part, Subquery, Var};
use crate::query::value::{check_weight, total_weight};
use crate::query::{Account, Result, Value};

/// Below this, going through an array is as fast as a set.
const SET_FROM: usize = 16;

impl<'p> Machine<'p> {
    /// For a value that is charged by the caller, or dropped before anything else is evaluated.
    #[inline]
    pub fn eval(&mut self, expr: &Expr) -> Result<Value> {
        self.eval_held(expr, &mut self.budget.account())
    }

    /// Charges `held` for the memory that only the result keeps alive.
    #[inline]
    pub(super) fn eval_held(&mut self, expr: &Expr, held: &mut Account<'p>) -> Result<Value> {
        match expr {
            Expr::Constant(value) => Ok(value.clone()),
            Expr::Var(var) => self.get(*var),
            other => {
                let mut made = self.budget.account();
                let value = self.compute(other, &mut made)?;
                made.shrink_to(value.weight());
                held.absorb(made);
                Ok(value)
            }
        }
    }

    #[inline]
    pub(super) fn all_hold(&mut self, conditions: &[Expr]) -> Result<bool> {
        self.budget.work(conditions.len())?;
        for condition in conditions {
            let holds = match self.test_in_place(condition) {
                Some(holds) => holds,
                None => self.eval(condition)?.is_truthy(),
            };
            if !holds {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn eval_all(
        &mut self,
        exprs: &[Expr],
        held: &mut Account<'p>,
    ) -> Result<Vec<Value>> {
        held.charge(exprs.len() * size_of::<Value>())?;
        let mut values = Vec::with_capacity(exprs.len());
        self.eval_into(&mut values, exprs, held).map(|()| values)
    }

    /// Replaces `values`. Stops early if together they are too large.
    #[inline]
    pub(super) fn eval_into<'e>(
        &mut self,
        values: &mut Vec<Value>,
        exprs: impl IntoIterator<Item = &'e Expr>,
        held: &mut Account<'p>,
    ) -> Result<()> {
        let mut weight = 0;
        values.clear();
        for expr in exprs {
            let value = self.eval_held(expr, held)?;
            weight += value.weight();
            check_weight(weight)?;
            values.push(value);
        }
        // They are about to be hashed, compared or copied.
        self.budget.work_on(weight)
    }

    fn compute(&mut self, expr: &Expr, made: &mut Account<'p>) -> Result<Value> {
        self.budget.work(1)?;
        if let Some(value) = self.eval_in_place(expr, made)? {
            return Ok(value);
        }
        if let Some(value) = self.eval_from_text(expr, made)? {
            return Ok(value);
        }
        if let (Expr::Apply(Op::Member(name), _), &[Expr::Var(Var::Of(document, Part::Meta))]) =
            (expr, expr.operands())
            && name == "cas"
        {
            return Ok(self.documents[document].cas());
        }
        match expr {
            Expr::Apply(Op::And, operands) => self.connect(operands, false, Ord::min),
            Expr::Apply(Op::Or, operands) => self.connect(operands, true, Ord::max),
            Expr::Apply(Op::Case, operands) => self.case(None, operands, made),
            Expr::Apply(Op::CaseOf, operands) => {
                let subject = self.eval_held(&operands[0], made)?;
                self.case(Some(subject), &operands[1..], made)
            }
            Expr::Apply(Op::In, operands) => {
                self.with_values(operands, made, |machine, sides, _| {
                    machine.is_in(expr, sides)
                })
            }
            Expr::Apply(Op::Like, operands) => {
                self.with_values(operands, made, |machine, values, _| {
                    like(values, machine.budget)
                })
            }
            // Taking a part costs the same however large the whole is.
            Expr::Apply(op @ (Op::Member(_) | Op::Element), operands) => {
                self.with_values(operands, made, |_, values, _| op.apply(values))
            }
            Expr::Apply(op, operands) => {
                self.with_values(operands, made, |machine, values, made| {
                    machine.budget.work_on(total_weight(values))?;
                    made.charge(op.memory_needed(values))?;
                    op.apply(values)
                })
            }
            Expr::Call(function, arguments) => {
                self.with_values(arguments, made, |machine, values, made| {
                    function.call(values, &machine.moment, made)
                })
            }
            Expr::Loop(kind, bindings, parts) => self.collection_loop(*kind, bindings, parts, made),
            Expr::Subquery(subquery) => self.subquery(subquery, made),
            Expr::Constant(_) | Expr::Var(_) => self.eval(expr),
        }
    }

    /// Allocates nothing for the usual one or two.
    #[inline]
    fn with_values(
        &mut self,
        exprs: &[Expr],
        made: &mut Account<'p>,
        apply: impl FnOnce(&mut Self, &[Value], &mut Account<'p>) -> Result<Value>,
    ) -> Result<Value> {
        let (one, two, many);
        let values: &[Value] = match exprs {
            [a] => {
                one = [self.eval_held(a, made)?];
                &one
            }
            [a, b] => {
                two = [self.eval_held(a, made)?, self.eval_held(b, made)?];
                &two
            }
            _ => {
                many = self.eval_all(exprs, made)?;
                &many
            }
        };
        apply(self, values, made)
    }

    /// AND or OR: an operand that is `decisive` ends it at once, and `prevailing` picks between two unknowns.
    fn connect(
        &mut self,
        operands: &[Expr],
        decisive: bool,
        prevailing: fn(Value, Value) -> Value,
    ) -> Result<Value> {
        self.budget.work(operands.len())?;
        let mut unknown = None;
        for operand in operands {
            match self.eval(operand)? {
                value if value.is_unknown() => {
                    unknown = unknown.into_iter().chain([value]).reduce(prevailing)
                }
                value if value.is_truthy() == decisive => return Ok(decisive.into()),
                _ => {}
            }
        }
        Ok(unknown.unwrap_or(Value::Bool(!decisive)))
    }

    fn case(
        &mut self,
        subject: Option<Value>,
        operands: &[Expr],
        made: &mut Account<'p>,
    ) -> Result<Value> {
        let (branches, otherwise) = operands.as_chunks();
        self.budget.work(branches.len())?;
        for [test, result] in branches {
            let test = self.eval(test)?;
            self.budget.work_on(test.weight())?;
            if subject.as_ref().map_or(test.is_truthy(), |subject| {
                subject.equals(&test).is_truthy()
            }) {
                return self.eval_held(result, made);
            }
        }
        self.eval_held(&otherwise[0], made)
    }

    /// A long array that keeps coming back is made into a set.
    fn is_in(&mut self, site: &Expr, sides: &[Value]) -> Result<Value> {
        let is_scalar = !sides[0].is_unknown() && sides[0].depth() == 0;
        if let Value::Array(items) = &sides[1]
            && is_scalar
            && items.len() >= SET_FROM
        {
            let site = std::ptr::from_ref(site).addr();
            match self.sets.get_mut(&site) {
                Some(known) if known.array.is(items) => {
                    if known.set.is_empty() {
                        // The set keeps the items alive, whatever becomes of the array.
                        known
                            .memory
                            .charge(sides[1].weight() + size_of_val(&items[..]) * 3 / 2)?;
                        self.budget.work_on(sides[1].weight())?;
                        known.set.extend(items.iter().cloned());
                    }
                    self.budget.work_on(sides[0].weight())?;
                    return Ok(is_in_set(&sides[0], &known.set));
                }
                _ => {
                    let (array, set) = (items.identity(), HashSet::default());
                    let mut memory = self.budget.account();
                    memory.charge(table_entry::<(usize, KnownArray)>())?;
                    self.sets.insert(site, KnownArray { array, set, memory });
                }
            }
        }
        self.budget.work_on(sides[1].weight())?;
        Op::In.apply(sides)
    }

    fn subquery(&mut self, subquery: &Subquery, made: &mut Account<'p>) -> Result<Value> {
        if let Some(rows) = &self.subqueries[subquery.number] {
            return Ok(rows.clone());
        }
        let (mut rows, mut memory) = (Vec::new(), self.budget.account());
        self.query(&subquery.query, &mut |_, row| {
            row.push_onto(&mut rows, &mut memory).map(|()| Flow::Go)
        })?;
        let rows = Value::from(rows).checked()?;
        if subquery.free.is_empty() {
            memory.keep();
            self.subqueries[subquery.number] = Some(rows.clone());
        } else {
            made.absorb(memory);
        }
        Ok(rows)
    }
}

/// Unknown if it is absent but the set holds an unknown.
fn is_in_set(value: &Value, set: &HashSet<Value>) -> Value {
    if set.contains(value) {
        return true.into();
    }
    let mut unknowns = [Value::Null, Value::Missing].into_iter();
    (unknowns.find(|unknown| set.contains(unknown))).unwrap_or(false.into())
}
