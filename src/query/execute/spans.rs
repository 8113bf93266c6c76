//! From tests on an index's keys to the ranges of its entries that can pass them.

use std::ops::Range;

use super::Machine;
use super::extract::{IRREGULAR, invert};
use crate::query::functions::like_prefix;
use crate::query::plan::{IndexScan, Test};
use crate::query::{Result, Value};

/// With more combinations of exact values than this, further keys are left to the filter.
const MAX_SPANS: usize = 10_000;
/// The same for their length, which a long value would multiply.
const MAX_SPAN_BYTES: usize = 64 << 20;

/// A range of one key's bytes.
#[derive(Clone)]
struct Span {
    range: Range<Vec<u8>>,
    /// It is one value, whose bytes are the start.
    is_exact: bool,
}

/// One end of a range of values: a prefix of sort keys, and whether what starts with it is in.
type End = (Vec<u8>, bool);

impl Machine<'_> {
    /// In order of their starts.
    pub(super) fn spans(&mut self, scan: &IndexScan) -> Result<Vec<Range<Vec<u8>>>> {
        let mut spans = vec![Span {
            is_exact: true,
            ..everything()
        }];
        for (descending, tests) in &scan.keys {
            let next = self.passing_all(tests, *descending)?;
            let is_too_many = spans.len() > 1 && spans.len().saturating_mul(next.len()) > MAX_SPANS;
            if is_too_many || !spans.iter().all(|span| span.is_exact) {
                break;
            }
            let (outer, inner) = (bytes_in(&spans), bytes_in(&next));
            if outer.saturating_mul(next.len()) + inner.saturating_mul(spans.len()) > MAX_SPAN_BYTES
            {
                break;
            }
            let within = |outer: &Span, inner: &Span| {
                let under = |bytes: &[u8]| [&outer.range.start, bytes].concat();
                Span {
                    range: under(&inner.range.start)..under(&inner.range.end),
                    is_exact: inner.is_exact,
                }
            };
            spans = spans
                .iter()
                .flat_map(|outer| next.iter().map(|inner| within(outer, inner)))
                .collect();
        }
        spans.sort_by(|a, b| a.range.start.cmp(&b.range.start));
        Ok(spans.into_iter().map(|span| span.range).collect())
    }

    fn passing_all(&mut self, tests: &[Test], descending: bool) -> Result<Vec<Span>> {
        let mut spans = vec![everything()];
        for test in tests {
            let others = self.passing(test, descending)?;
            if spans.len().min(others.len()) > 1 && spans.len() * others.len() > MAX_SPANS {
                continue;
            }
            self.budget.work_on(bytes_in(&spans) + bytes_in(&others))?;
            let overlap = |a: &Span, b: &Span| {
                let start = (&a.range.start).max(&b.range.start);
                let end = (&a.range.end).min(&b.range.end);
                (start < end).then(|| Span {
                    range: start.clone()..end.clone(),
                    is_exact: a.is_exact || b.is_exact,
                })
            };
            spans = spans
                .iter()
                .flat_map(|a| others.iter().filter_map(|b| overlap(a, b)))
                .collect();
        }
        Ok(spans)
    }

    fn passing(&mut self, test: &Test, descending: bool) -> Result<Vec<Span>> {
        let between = |low: Option<End>, high: Option<End>| vec![span(low, high, descending)];
        let exactly = |value: &Value| Span {
            is_exact: true,
            ..span(
                Some((sort_key(value), true)),
                Some((sort_key(value), true)),
                descending,
            )
        };
        let above_null = || Some((sort_key(&Value::Null), false));
        Ok(match test {
            Test::Is(value) => vec![exactly(value)],
            Test::Beyond(floor) => between(Some((sort_key(floor), false)), None),
            Test::Equal(value) => vec![exactly(&self.eval(value)?)],
            Test::OneOf(values) => self
                .eval(values)?
                .as_array()
                .unwrap_or_default()
                .iter()
                .map(exactly)
                .collect(),
            Test::Above { bound, inclusive } => {
                between(Some((sort_key(&self.eval(bound)?), *inclusive)), None)
            }
            Test::Below { bound, inclusive } => between(
                above_null(),
                Some((sort_key(&self.eval(bound)?), *inclusive)),
            ),
            Test::Like(pattern) => {
                let mut prefix = Vec::new();
                let pattern = self.eval(pattern)?;
                Value::write_prefix_key(
                    &like_prefix(pattern.as_str().unwrap_or_default(), '\\').0,
                    &mut prefix,
                );
                between(Some((prefix.clone(), true)), Some((prefix, true)))
            }
            Test::Either(choices) => {
                let spans = choices
                    .iter()
                    .map(|tests| self.passing_all(tests, descending));
                spans.collect::<Result<Vec<_>>>()?.concat()
            }
        })
    }
}

fn bytes_in(spans: &[Span]) -> usize {
    spans
        .iter()
        .map(|span| span.range.start.len() + span.range.end.len())
        .sum()
}

fn sort_key(value: &Value) -> Vec<u8> {
    let mut key = Vec::new();
    value.write_sort_key(&mut key);
    key
}

fn everything() -> Span {
    Span {
        range: Vec::new()..vec![IRREGULAR],
        is_exact: false,
    }
}

fn span(mut low: Option<End>, mut high: Option<End>, descending: bool) -> Span {
    if descending {
        std::mem::swap(&mut low, &mut high);
        low.iter_mut()
            .chain(&mut high)
            .for_each(|(bytes, _)| invert(bytes));
    }
    let mut span = everything();
    if let Some((prefix, inclusive)) = low {
        span.range.start = if inclusive { prefix } else { past(prefix) };
    }
    if let Some((prefix, inclusive)) = high {
        span.range.end = if inclusive { past(prefix) } else { prefix };
    }
    span
}

/// The least bytes that are above everything that starts with `prefix`.
fn past(mut prefix: Vec<u8>) -> Vec<u8> {
    while prefix.pop_if(|last| *last == u8::MAX).is_some() {}
    *prefix.last_mut().expect("no sort key starts with 255") += 1;
    prefix
}
