//! From tests on an index's keys to the ranges of its entries that can pass them.

use std::ops::Range;

use super::Machine;
use super::extract::{IRREGULAR, invert};
use crate::query::functions::like_prefix;
use crate::query::plan::{Expr, Test};
use crate::query::{Account, Result, Value};

/// With more combinations of exact values than this, further keys are left to the filter.
const MAX_SPANS: usize = 10_000;
/// They are also left to it if the combinations would take more memory than this.
const MAX_SPAN_BYTES: usize = 4 << 20;
/// The least that the allocator gives for the two ends of a span.
const SPAN_OVERHEAD: usize = size_of::<Span>() + 32;

/// A range of one key's bytes.
#[derive(Clone)]
struct Span {
    range: Range<Vec<u8>>,
    /// Whether it holds a single value, whose sort key is then the start of the range.
    is_exact: bool,
}

/// One end of a range: a prefix of sort keys, and whether keys that start with it are included.
type End = (Vec<u8>, bool);

impl<'p> Machine<'p> {
    /// In order of their starts. `memory` is charged for them.
    pub(super) fn spans(
        &mut self,
        keys: &[(bool, Vec<Test>)],
        memory: &mut Account<'p>,
    ) -> Result<Vec<Range<Vec<u8>>>> {
        let mut spans = vec![Span {
            is_exact: true,
            ..everything()
        }];
        for (descending, tests) in keys {
            let next = self.passing_all(tests, *descending, memory)?;
            let is_too_many = spans.len() > 1 && spans.len().saturating_mul(next.len()) > MAX_SPANS;
            if is_too_many || !spans.iter().all(|span| span.is_exact) {
                break;
            }
            let (outer, inner) = (bytes_in(&spans), bytes_in(&next));
            let combined = outer.saturating_mul(next.len()) + inner.saturating_mul(spans.len());
            // The first key has nothing before it to be combined with.
            if spans.len() == 1 && spans[0].range.start.is_empty() {
                spans = next;
                continue;
            }
            if combined > MAX_SPAN_BYTES {
                break;
            }
            memory.charge(combined)?;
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
        self.budget
            .sort(&mut spans, |a, b| a.range.start.cmp(&b.range.start))?;
        Ok(spans.into_iter().map(|span| span.range).collect())
    }

    /// In no order, and perhaps overlapping.
    pub(super) fn spans_of_one_key(
        &mut self,
        tests: &[Test],
        memory: &mut Account<'p>,
    ) -> Result<impl Iterator<Item = Range<Vec<u8>>> + use<>> {
        let spans = self.passing_all(tests, false, memory)?;
        Ok(spans.into_iter().map(|span| span.range))
    }

    fn passing_all(
        &mut self,
        tests: &[Test],
        descending: bool,
        memory: &mut Account<'p>,
    ) -> Result<Vec<Span>> {
        let mut spans = vec![everything()];
        for (number, test) in tests.iter().enumerate() {
            let others = self.passing(test, descending, memory)?;
            if number == 0 {
                spans = others;
                continue;
            }
            if spans.len().min(others.len()) > 1 && spans.len() * others.len() > MAX_SPANS {
                continue;
            }
            let most = (bytes_in(&spans).saturating_mul(others.len()))
                .saturating_add(bytes_in(&others).saturating_mul(spans.len()));
            if most > MAX_SPAN_BYTES {
                // The filter checks this test anyway. The fewer spans are likely the narrower.
                spans = std::cmp::min_by_key(spans, others, Vec::len);
                continue;
            }
            self.budget.work_on(most)?;
            self.budget.make_room(most)?;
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
            memory.charge(bytes_in(&spans))?;
        }
        Ok(spans)
    }

    fn passing(
        &mut self,
        test: &Test,
        descending: bool,
        memory: &mut Account<'p>,
    ) -> Result<Vec<Span>> {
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
            Test::Equal(value) => vec![exactly(&self.bound(value, memory)?)],
            Test::OneOf(values) => {
                let values = self.bound(values, memory)?;
                values
                    .as_array()
                    .unwrap_or_default()
                    .iter()
                    .map(exactly)
                    .collect()
            }
            Test::Above { bound, inclusive } => between(
                Some((sort_key(&self.bound(bound, memory)?), *inclusive)),
                None,
            ),
            Test::Below { bound, inclusive } => between(
                above_null(),
                Some((sort_key(&self.bound(bound, memory)?), *inclusive)),
            ),
            Test::Like(pattern, escape) => {
                let mut prefix = Vec::new();
                let pattern = self.bound(pattern, memory)?;
                Value::write_prefix_key(
                    &like_prefix(pattern.as_str().unwrap_or_default(), *escape).0,
                    &mut prefix,
                );
                between(Some((prefix.clone(), true)), Some((prefix, true)))
            }
            Test::Either(choices) => {
                let spans = choices
                    .iter()
                    .map(|tests| self.passing_all(tests, descending, memory));
                spans
                    .collect::<Result<Vec<_>>>()?
                    .into_iter()
                    .flatten()
                    .collect()
            }
        })
    }

    /// Evaluates a test's operand, and charges for the spans that will be made of it: a sort key
    /// at each end, and perhaps a span for each element.
    fn bound(&mut self, expr: &Expr, memory: &mut Account<'p>) -> Result<Value> {
        let value = self.eval(expr)?;
        let spans = value.as_array().map_or(1, <[Value]>::len);
        self.budget.work_on(value.weight())?;
        memory.charge(2 * value.weight() + spans * SPAN_OVERHEAD)?;
        Ok(value)
    }
}

fn bytes_in(spans: &[Span]) -> usize {
    spans
        .iter()
        .map(|span| SPAN_OVERHEAD + span.range.start.len() + span.range.end.len())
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
