//! Resolving calls: aggregates, META, operators spelt as functions, and the scalar functions.

use std::ops::RangeInclusive;
use std::slice;

use super::{AggregateCall, Binder, Expr, Part, Var};
use crate::query::aggregate::Aggregate;
use crate::query::functions::{Function, MANY, Moment};
use crate::query::op::Op;
use crate::query::syntax::ast::{Call, Kind};
use crate::query::{Code, Error, Result, Value, cells};

/// How a function is written with an operator.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Negated,
    Swapped,
}

fn operator_named(name: &str) -> Option<(Op, RangeInclusive<usize>, Form)> {
    use Form::*;
    Some(match name.replace('_', "").as_str() {
        "add" => (Op::Add, 2..=64, Plain),
        "mult" => (Op::Multiply, 2..=64, Plain),
        "sub" => (Op::Subtract, 2..=2, Plain),
        "div" => (Op::Divide, 2..=2, Plain),
        "mod" => (Op::Remainder, 2..=2, Plain),
        "neg" => (Op::Negate, 1..=1, Plain),
        "eq" => (Op::Equal, 2..=2, Plain),
        "ne" => (Op::Equal, 2..=2, Negated),
        "lt" => (Op::Less, 2..=2, Plain),
        "le" => (Op::LessOrEqual, 2..=2, Plain),
        "gt" => (Op::Less, 2..=2, Swapped),
        "ge" => (Op::LessOrEqual, 2..=2, Swapped),
        "like" => (Op::Like, 2..=3, Plain),
        "between" => (Op::Between, 3..=3, Plain),
        "and" => (Op::And, 2..=MANY, Plain),
        "or" => (Op::Or, 2..=MANY, Plain),
        "not" => (Op::Not, 1..=1, Plain),
        "exists" => (Op::Exists, 1..=1, Plain),
        "field" => (Op::MemberNamed, 2..=2, Plain),
        "element" => (Op::Element, 2..=2, Plain),
        "slice" => (Op::Slice, 2..=3, Plain),
        "isnull" => (Op::IsNull, 1..=1, Plain),
        "isnotnull" => (Op::IsNull, 1..=1, Negated),
        "ismissing" => (Op::IsMissing, 1..=1, Plain),
        "isnotmissing" => (Op::IsMissing, 1..=1, Negated),
        "isvalued" | "isknown" | "isnotunknown" => (Op::IsValued, 1..=1, Plain),
        "isnotvalued" | "isnotknown" | "isunknown" => (Op::IsValued, 1..=1, Negated),
        _ => return None,
    })
}

pub(super) fn check_arity(call: &Call, arity: &RangeInclusive<usize>) -> Result<()> {
    let allowed = match (*arity.start(), *arity.end()) {
        _ if arity.contains(&call.arguments.len()) => return Ok(()),
        (least, MANY) => format!("at least {least}"),
        (least, most) if least == most => least.to_string(),
        (least, most) => format!("{least} to {most}"),
    };
    let message = format!(
        "the number of arguments to {} must be {allowed}",
        call.name.to_uppercase()
    );
    Err(Error::new(Code::Syntax, message))
}

pub(super) fn check_constants(function: &Function, arguments: &[Expr]) -> Result<()> {
    for (position, check) in function.constant_checks {
        if let Some(Expr::Constant(value)) = arguments.get(*position) {
            check(value)?;
        }
    }
    Ok(())
}

/// These make a search's text ready for comparing. They are quick and cannot fail, and a scan can
/// sieve by the result.
fn is_worked_out_early(function: &Function, argument: &Value) -> bool {
    const LONGEST_TEXT: usize = 256;
    matches!(function.name(), "lower" | "upper" | "to_number")
        && argument.as_str().is_some_and(|it| it.len() <= LONGEST_TEXT)
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &Call) -> Result<Expr> {
        // A call may become several nodes, or an aggregate or window call beside its node.
        self.charge_nodes(2 + call.arguments.len())?;
        let name = call.name.to_uppercase();
        if let Some(over) = &call.over {
            return self.window_call(call, over);
        }
        if let Some(aggregate) = self.aggregate_in(call)? {
            return self.aggregate(aggregate, call);
        }
        if call.distinct || call.filter.is_some() {
            return Err(Error::semantic(format!(
                "{name} is no aggregate, so takes no DISTINCT or FILTER"
            )));
        }
        if call.name == "meta" {
            return self.meta(call);
        }
        if let Some((op, arity, form)) = operator_named(&call.name) {
            check_arity(call, &arity)?;
            let mut operands = self.exprs(&call.arguments)?;
            if form == Form::Swapped {
                operands.reverse();
            }
            let applied = match op {
                Op::Add | Op::Multiply => {
                    let pair = |a, b| Expr::apply(op.clone(), [a, b]);
                    operands.into_iter().reduce(pair).expect("at least two")
                }
                op => Expr::apply(op, operands),
            };
            return Ok(if form == Form::Negated {
                Expr::apply(Op::Not, [applied])
            } else {
                applied
            });
        }
        let unknown = || {
            Error::new(
                Code::Syntax,
                format!("the function {name} is unknown or not supported"),
            )
        };
        let function = Function::named(&call.name).ok_or_else(unknown)?;
        check_arity(call, &function.arity)?;
        self.volatile_calls += usize::from(function.is_volatile);
        let arguments = self.exprs(&call.arguments)?;
        if !self.is_in_definition {
            check_constants(function, &arguments)?;
        }
        match &arguments[..] {
            [Expr::Constant(text)] if is_worked_out_early(function, text) => {
                let (started, budget) = (self.source.now(), self.budget);
                let mut memory = budget.account();
                let value = function.call(
                    slice::from_ref(text),
                    &Moment { started, budget },
                    &mut memory,
                )?;
                memory.keep();
                Ok(Expr::Constant(value))
            }
            _ => Ok(Expr::Call(function, arguments.into())),
        }
    }

    fn meta(&mut self, call: &Call) -> Result<Expr> {
        check_arity(call, &(0..=1))?;
        let of = match call.arguments.first().map(|argument| &argument.kind) {
            None => Some(self.only_term("META()")?),
            Some(Kind::Name(name)) => self.variable(name),
            Some(_) => None,
        };
        match of {
            Some(Var::Of(document, _)) => Ok(self.read(Var::Of(document, Part::Meta))),
            _ => Err(Error::semantic(
                "META takes the alias of a bucket in FROM or JOIN",
            )),
        }
    }

    /// If it is a call of one, whose first argument is then what it aggregates.
    pub(super) fn aggregate_in(&mut self, call: &Call) -> Result<Option<Aggregate>> {
        if call.name != "approx_percentile" {
            let named = Aggregate::named(&call.name);
            return named.map_or(Ok(None), |_| check_arity(call, &(1..=1)).map(|()| named));
        }
        check_arity(call, &(2..=2))?;
        let share = match self.expr(&call.arguments[1])? {
            Expr::Constant(share) => share.as_f64().filter(|share| (0.0..=1.0).contains(share)),
            _ => None,
        };
        let bad = || {
            Error::semantic(
                "the second argument to APPROX_PERCENTILE must be a constant from 0 to 1, such as 0.99",
            )
        };
        Ok(Some(Aggregate::Percentile(
            (share.ok_or_else(bad)? * f64::from(cells::WHOLE)).round() as u32,
        )))
    }

    fn aggregate(&mut self, aggregate: Aggregate, call: &Call) -> Result<Expr> {
        let misplaced = || {
            Error::semantic(format!(
                "the aggregate {} cannot be used here",
                call.name.to_uppercase()
            ))
        };
        let mut aggregates = self.block.aggregates.take().ok_or_else(misplaced)?;
        let window_calls = self.block.window_calls.take();
        let (argument, filter) = self.without_aliases(|binder| {
            Ok((
                binder.expr(&call.arguments[0])?,
                binder.optional(call.filter.as_ref())?,
            ))
        })?;
        self.block.window_calls = window_calls;
        if std::iter::once(&argument)
            .chain(&filter)
            .any(|part| self.uses_loop_variable(part))
        {
            return Err(misplaced());
        }
        let slot = self.new_slot();
        aggregates.push(AggregateCall {
            slot,
            aggregate,
            distinct: call.distinct,
            argument,
            filter,
        });
        self.block.aggregates = Some(aggregates);
        Ok(self.read(Var::Slot(slot)))
    }

    /// Hides the results' aliases from `bind`, for what is worked out before the results are.
    pub(super) fn without_aliases<T>(
        &mut self,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let aliases = std::mem::take(&mut self.block.aliases);
        let hidden: Vec<_> = self.names.drain(aliases.clone()).collect();
        let bound = bind(self)?;
        self.names.splice(aliases.start..aliases.start, hidden);
        self.block.aliases = aliases;
        Ok(bound)
    }

    /// Whether it reads the variable of a loop that encloses it within this SELECT.
    pub(super) fn uses_loop_variable(&self, expr: &Expr) -> bool {
        let locals = self.block.level..self.level;
        expr.uses(&|var| matches!(var, Var::Local(local) if locals.contains(&local)))
    }
}
