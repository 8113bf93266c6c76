//! Loops over collections: ANY, EVERY, ARRAY, FIRST, OBJECT, and the FOR of an assignment.

use super::large::Elements;
use super::{Flow, Machine, Next};
use crate::query::op::{Op, children, descendants};
use crate::query::plan::{Binding, Expr, Var};
use crate::query::syntax::ast::LoopKind;
use crate::query::{Account, Result, Value};

/// Each position or name in a collection, with the value there.
type Parts<'v> = Box<dyn Iterator<Item = (Value, &'v Value)> + 'v>;

pub enum LoopEnd {
    Ran(Flow),
    /// A source is no collection, which makes the result this MISSING or NULL.
    Unknown(Value),
}

impl<'p> Machine<'p> {
    pub(super) fn collection_loop(
        &mut self,
        kind: LoopKind,
        bindings: &[Binding],
        parts: &[Expr],
        memory: &mut Account<'p>,
    ) -> Result<Value> {
        let (sources, rest) = parts.split_at(bindings.len());
        let (condition, outputs) = rest.split_first().expect("a condition");
        let (mut made, mut output, mut turns) = (Vec::new(), Vec::new(), 0);
        let end = self.for_each_binding(bindings, sources, &mut |machine| {
            turns += 1;
            let holds = machine.eval(condition)?.is_truthy();
            let is_decided = match kind {
                LoopKind::Any => holds,
                LoopKind::Every | LoopKind::AnyAndEvery => !holds,
                _ if !holds => false,
                _ => {
                    machine.eval_into(&mut output, outputs, &mut machine.budget.account())?;
                    if !output.iter().any(Value::is_missing) {
                        (output.drain(..))
                            .try_for_each(|value| value.push_onto(&mut made, memory))?;
                    }
                    kind == LoopKind::First && !made.is_empty()
                }
            };
            Ok(if is_decided { Flow::Stop } else { Flow::Go })
        })?;
        let flow = match end {
            LoopEnd::Ran(flow) => flow,
            LoopEnd::Unknown(unknown) => return Ok(unknown),
        };
        match kind {
            LoopKind::Any => Ok((flow == Flow::Stop).into()),
            LoopKind::Every => Ok((flow == Flow::Go).into()),
            LoopKind::AnyAndEvery => Ok((flow == Flow::Go && turns > 0).into()),
            LoopKind::First => Ok(made.pop().unwrap_or_default()),
            LoopKind::Array => Value::from(made).checked(),
            LoopKind::Object => {
                memory.charge(Op::Object.memory_needed(&made))?;
                Op::Object.apply(&made)
            }
        }
    }

    /// Steps through the sources side by side, as far as the shortest goes.
    pub(super) fn for_each_binding(
        &mut self,
        bindings: &[Binding],
        exprs: &[Expr],
        next: Next<'_, 'p>,
    ) -> Result<LoopEnd> {
        if let (
            [
                binding @ Binding {
                    descends: false, ..
                },
            ],
            [source],
        ) = (bindings, exprs)
            && let Some(elements) = self.elements_in_text(source)?
        {
            return self
                .for_each_in_text(binding, elements, next)
                .map(LoopEnd::Ran);
        }
        let mut held = self.budget.account();
        let mut sources = Vec::with_capacity(exprs.len());
        for expr in exprs {
            sources.push(self.eval_held(expr, &mut held)?);
        }
        if sources.iter().any(Value::is_missing) {
            return Ok(LoopEnd::Unknown(Value::Missing));
        }
        let columns = bindings.iter().zip(&sources).map(parts_of);
        let Some(mut columns) = columns.collect::<Option<Vec<_>>>() else {
            return Ok(LoopEnd::Unknown(Value::Null));
        };
        let mut flow = Flow::Go;
        while flow == Flow::Go && self.bind_next(bindings, &mut columns) {
            self.budget.work(bindings.len())?;
            flow = next(self)?;
        }
        self.clear_all(bindings.iter().map(|binding| Var::Local(binding.level + 1)));
        Ok(LoopEnd::Ran(flow))
    }

    fn for_each_in_text(
        &mut self,
        binding: &Binding,
        mut elements: Elements,
        next: Next<'_, 'p>,
    ) -> Result<Flow> {
        let (mut flow, mut position) = (Flow::Go, 0);
        while flow == Flow::Go
            && let Some(element) = elements.next(&self.documents)?
        {
            self.budget.work(1)?;
            self.locals[binding.level] = Value::Int(position);
            self.locals[binding.level + 1] = element;
            (flow, position) = (next(self)?, position + 1);
        }
        self.clear(Var::Local(binding.level + 1));
        Ok(flow)
    }

    /// Returns whether every column had another part.
    fn bind_next(&mut self, bindings: &[Binding], columns: &mut [Parts]) -> bool {
        bindings.iter().zip(columns).all(|(binding, column)| {
            let Some((place, value)) = column.next() else {
                return false;
            };
            self.locals[binding.level] = place;
            self.locals[binding.level + 1] = value.clone();
            true
        })
    }
}

fn parts_of<'v>((binding, source): (&Binding, &'v Value)) -> Option<Parts<'v>> {
    Some(match source {
        Value::Array(_) | Value::Object(_) if binding.descends => Box::new(descendants(source)),
        Value::Object(_) if binding.has_position => Box::new(children(source)),
        Value::Array(_) => Box::new(children(source)),
        _ => return None,
    })
}
