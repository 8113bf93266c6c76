//! Which rows of a partition a window function sees from each of them.

use std::cmp::Ordering;
use std::ops::Range;

use super::sort::compare;
use crate::query::plan::Window;
use crate::query::syntax::ast::{Edge, Exclusion, Unit};
use crate::query::{Error, Result, Value};

/// What one call needs of one row.
pub struct Input {
    /// The row's place among all that were gathered.
    pub row: usize,
    pub partition: Vec<Value>,
    pub order: Vec<Value>,
    /// All MISSING if FILTER leaves the row out.
    pub arguments: Vec<Value>,
    /// Of the frame's start and end.
    pub distances: [Value; 2],
}

pub struct Partition<'a> {
    window: &'a Window,
    /// In the window's order.
    pub rows: &'a [Input],
    /// Where each group of rows that tie starts, and then where the last ends.
    groups: Vec<usize>,
}

impl<'a> Partition<'a> {
    pub fn new(window: &'a Window, rows: &'a [Input]) -> Partition<'a> {
        let is_boundary =
            |&at: &usize| at == 0 || at == rows.len() || rows[at - 1].order != rows[at].order;
        let groups = (0..=rows.len()).filter(is_boundary).collect();
        Partition {
            window,
            rows,
            groups,
        }
    }

    /// The number of the row's group.
    pub fn group(&self, at: usize) -> usize {
        self.groups.partition_point(|&start| start <= at) - 1
    }

    pub fn peers(&self, at: usize) -> Range<usize> {
        let group = self.group(at);
        self.groups[group]..self.groups[group + 1]
    }

    /// In order. With nothing excluded, all of it is in the first part.
    pub fn frame(&self, at: usize) -> Result<[Range<usize>; 3]> {
        let (start, end) = self.edge(at, 0)?.zip(self.edge(at, 1)?).unwrap_or_default();
        let (gap, kept) = match self.window.frame().exclusion {
            Exclusion::Nothing => (end..end, 0..0),
            Exclusion::Current => (at..at + 1, 0..0),
            Exclusion::Group => (self.peers(at), 0..0),
            Exclusion::Ties => (self.peers(at), at..at + 1),
        };
        let parts = [start..gap.start, kept, gap.end..end];
        Ok(parts.map(|part| part.start.max(start)..part.end.min(end)))
    }

    /// The frame's start (side 0) or end (side 1). `None` leaves the frame empty.
    fn edge(&self, at: usize, side: usize) -> Result<Option<usize>> {
        let (frame, row) = (self.window.frame(), &self.rows[at]);
        let (distance, is_ahead) = match frame.edges[side] {
            Edge::Unbounded => return Ok(Some(side * self.rows.len())),
            Edge::Current if frame.unit == Unit::Rows => return Ok(Some(at + side)),
            Edge::Current => return Ok(Some(self.groups[self.group(at) + side])),
            // No distance leads from an unknown to any other value.
            Edge::Away { .. } if frame.unit == Unit::Range && row.order[0].is_unknown() => {
                return Ok(Some(self.groups[self.group(at) + side]));
            }
            Edge::Away { is_ahead, .. } => (&row.distances[side], is_ahead),
        };
        let step = |from: usize, count: i64| match is_ahead {
            true => (from + side).saturating_add(count as usize),
            false => (from + side).saturating_sub(count as usize),
        };
        Ok(match (frame.unit, distance) {
            (Unit::Rows, &Value::Int(count @ 0..)) => Some(step(at, count).min(self.rows.len())),
            (Unit::Groups, &Value::Int(count @ 0..)) => {
                Some(self.groups[step(self.group(at), count).min(self.groups.len() - 1)])
            }
            (Unit::Range, _) if distance.as_f64().is_some_and(|number| number >= 0.0) => {
                let bound = match is_ahead == self.window.order[0].direction.descending {
                    true => row.order[0].arithmetic(distance, i128::checked_sub, |a, b| a - b),
                    false => row.order[0].arithmetic(distance, i128::checked_add, |a, b| a + b),
                };
                let last_before = [Ordering::Less, Ordering::Equal][side];
                let is_before = |other: &Input| {
                    compare(
                        &self.window.order,
                        &other.order,
                        std::slice::from_ref(&bound),
                    ) <= last_before
                };
                (!bound.is_unknown()).then(|| self.rows.partition_point(is_before))
            }
            _ => {
                return Err(Error::evaluation(
                    "a window frame's distance must be a number from 0 up, and whole unless for RANGE",
                ));
            }
        })
    }
}
