//! Planning window functions.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::call::check_arity;
use super::{Binder, Expr, Var, Window, WindowCall, WindowFunction};
use crate::query::syntax::ast::{self, Call, Edge, Frame, Over, Unit};
use crate::query::{Error, Result};

fn function_named(
    name: &str,
    is_from_last: bool,
) -> Option<(WindowFunction, RangeInclusive<usize>)> {
    use WindowFunction as F;
    Some(match name {
        "nth_value" => (F::Nth { is_from_last }, 2..=2),
        _ if is_from_last => return None,
        "first_value" | "last_value" => (
            F::Nth {
                is_from_last: name == "last_value",
            },
            1..=1,
        ),
        "lag" | "lead" => (
            F::Neighbour {
                is_ahead: name == "lead",
            },
            1..=3,
        ),
        "row_number" => (F::RowNumber, 0..=0),
        "rank" => (F::Rank, 0..=0),
        "dense_rank" => (F::DenseRank, 0..=0),
        "percent_rank" => (F::PercentRank, 0..=0),
        "cume_dist" => (F::CumulativeDistribution, 0..=0),
        "ntile" => (F::Tile, 1..=1),
        "ratio_to_report" => (F::RatioToReport, 1..=1),
        _ => return None,
    })
}

impl Binder<'_> {
    pub(super) fn window_call(&mut self, call: &Call, over: &Over) -> Result<Expr> {
        let name = call.name.to_uppercase();
        let refusal = |why: &str| Error::semantic(format!("{name} with OVER {why}"));
        let (function, arity) = match self.aggregate_in(call)? {
            Some(aggregate) => (WindowFunction::Aggregate(aggregate), 1..=2),
            None => function_named(&call.name, over.is_from_last)
                .ok_or_else(|| refusal("is not supported"))?,
        };
        check_arity(call, &arity)?;
        let is_aggregate = matches!(function, WindowFunction::Aggregate(_));
        if !is_aggregate && (call.distinct || call.filter.is_some()) {
            return Err(refusal("takes no DISTINCT or FILTER"));
        }
        let picks_a_row = matches!(
            function,
            WindowFunction::Nth { .. } | WindowFunction::Neighbour { .. }
        );
        if over.ignores_nulls && !picks_a_row {
            return Err(refusal("takes no IGNORE NULLS"));
        }
        let misplaced = || refusal("cannot be used here");
        let mut calls = self.block.window_calls.take().ok_or_else(misplaced)?;
        let bound = self.without_aliases(|binder| {
            Ok(WindowCall {
                slot: binder.new_slot(),
                function,
                distinct: call.distinct,
                ignores_nulls: over.ignores_nulls,
                arguments: binder.exprs(&call.arguments)?,
                filter: binder.optional(call.filter.as_ref())?,
                window: binder.window(&over.window)?,
            })
        })?;
        if bound.exprs().any(|expr| self.uses_loop_variable(expr)) {
            return Err(misplaced());
        }
        let frame = bound.window.frame();
        if frame.unit == Unit::Range
            && frame.distances().count() > 0
            && bound.window.order.len() != 1
        {
            return Err(refusal(
                "needs exactly one sort key for a RANGE with a distance",
            ));
        }
        let result = self.read(Var::Slot(bound.slot));
        calls.push(bound);
        self.block.window_calls = Some(calls);
        Ok(result)
    }

    pub(super) fn window(&mut self, written: &ast::Window) -> Result<Window> {
        let mut window = Window::default();
        if let Some(name) = &written.base {
            let named = self.block.windows.iter().find(|(known, _)| known == name);
            let unknown = || Error::semantic(format!("there is no window {name}"));
            window = named.ok_or_else(unknown)?.1.clone();
            if !written.partition.is_empty() && !window.partition.is_empty()
                || !written.order.is_empty() && !window.order.is_empty()
                || written.frame.is_some() && window.frame.is_some()
            {
                return Err(Error::semantic(format!(
                    "a window cannot replace a clause of {name}"
                )));
            }
        }
        if !written.partition.is_empty() {
            window.partition = self.exprs(&written.partition)?.into();
        }
        if !written.order.is_empty() {
            window.order = self.sort_keys(&written.order, &[])?.into();
        }
        if let Some(Frame {
            unit,
            edges: [start, end],
            exclusion,
        }) = &written.frame
        {
            let edges = [self.edge(start)?, self.edge(end)?];
            window.frame = Some(Arc::new(Frame {
                unit: *unit,
                edges,
                exclusion: *exclusion,
            }));
        }
        Ok(window)
    }

    fn edge(&mut self, edge: &Edge<ast::Expr>) -> Result<Edge<Expr>> {
        Ok(match edge {
            Edge::Unbounded => Edge::Unbounded,
            Edge::Current => Edge::Current,
            Edge::Away { distance, is_ahead } => Edge::Away {
                distance: self.expr(distance)?,
                is_ahead: *is_ahead,
            },
        })
    }
}
