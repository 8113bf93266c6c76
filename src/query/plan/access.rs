//! Choosing how a bucket is read: by keys, through the index that narrows it most, by a range of
//! keys or of events, or whole.

use super::index::{IndexKey, IndexShape};
use super::{
    Access, Binder, EventPart, EventScan, Expr, IndexScan, Join, Part, RowSource, SortKey, Test,
    Var,
};
use crate::query::op::{Op, like_escape};
use crate::query::source::IndexInfo;
use crate::query::syntax::ast::LoopKind;
use crate::query::{Account, Result, Value};

impl Test {
    /// Whether any of its expressions `is_wanted`.
    pub fn any_bound(&self, is_wanted: &impl Fn(&Expr) -> bool) -> bool {
        match self {
            Test::Equal(bound) | Test::OneOf(bound) | Test::Like(bound, _) => is_wanted(bound),
            Test::Above { bound, .. } | Test::Below { bound, .. } => is_wanted(bound),
            Test::Is(_) | Test::Beyond(_) => false,
            Test::Either(choices) => choices
                .iter()
                .flatten()
                .any(|test| test.any_bound(is_wanted)),
        }
    }

    /// How many tests it is made of.
    fn count(&self) -> usize {
        match self {
            Test::Either(choices) => 1 + choices.iter().flatten().map(Test::count).sum::<usize>(),
            _ => 1,
        }
    }

    fn footprint(tests: &[Test]) -> usize {
        2 * size_of::<Test>() * tests.iter().map(Test::count).sum::<usize>()
    }

    fn is_one_value(&self) -> bool {
        matches!(self, Test::Equal(_) | Test::Is(_))
    }

    /// Whether it allows only particular values, so that the next key can narrow it further.
    fn is_exact(&self) -> bool {
        match self {
            Test::Either(choices) => choices.iter().all(|tests| tests.iter().any(Test::is_exact)),
            other => other.is_one_value() || matches!(other, Test::OneOf(_)),
        }
    }

    /// Whether every value that passes this passes `other`. It may miss a case, but a yes is certain.
    fn implies(&self, other: &Test) -> bool {
        let constant = |bound: &Expr| match bound {
            Expr::Constant(
                value @ (Value::Bool(_)
                | Value::Int(_)
                | Value::Uint(_)
                | Value::Float(..)
                | Value::Text(_)),
            ) => Some(value.clone()),
            _ => None,
        };
        let passes = |value: &Value, is_included: bool| match other {
            Test::Equal(bound) => constant(bound).as_ref() == Some(value),
            Test::OneOf(Expr::Constant(Value::Array(items))) => items.contains(value),
            Test::Above { bound, inclusive } => constant(bound)
                .is_some_and(|b| *value > b || *value == b && (*inclusive || !is_included)),
            Test::Below { bound, inclusive } => constant(bound)
                .is_some_and(|b| *value < b || *value == b && (*inclusive || !is_included)),
            _ => false,
        };
        match (self, other) {
            (Test::Is(value), Test::Beyond(floor)) => value > floor,
            (Test::Beyond(ours), Test::Beyond(floor)) => ours >= floor,
            (Test::Either(choices), _) => choices
                .iter()
                .all(|tests| tests.iter().any(|test| test.implies(other))),
            (_, Test::Beyond(_)) => true,
            (Test::Equal(bound), _) => constant(bound).is_some_and(|value| passes(&value, true)),
            (Test::Above { bound, inclusive }, Test::Above { .. })
            | (Test::Below { bound, inclusive }, Test::Below { .. }) => {
                constant(bound).is_some_and(|value| passes(&value, *inclusive))
            }
            _ => false,
        }
    }
}

impl IndexScan {
    /// If so it may be run for each of many rows, which must not each read the whole bucket.
    fn has_variable_bound(&self) -> bool {
        let mut tests = self.keys.iter().flat_map(|(_, tests)| tests);
        tests.any(|test| test.any_bound(&|bound| bound.uses(&|_| true)))
    }
}

impl EventScan {
    /// On the scale of an index's score. Hours are worth as much as an exact key, as without them the
    /// cost grows with all that has ever been stored.
    fn score(&self) -> usize {
        2 * usize::from(!self.types.is_empty()) + 4 * usize::from(!self.hours.is_empty())
    }
}

impl Access {
    /// Widens a range of keys or events, so that none of its bounds `is_unwanted`.
    pub(super) fn forget_bounds(&mut self, is_unwanted: &impl Fn(&Expr) -> bool) {
        let any_left = |tests: &mut Vec<Test>| {
            tests.retain(|test| !test.any_bound(is_unwanted));
            !tests.is_empty()
        };
        let is_whole = match self {
            Access::KeyRange(tests) => !any_left(tests),
            Access::Events(scan) => [&mut scan.types, &mut scan.hours].map(any_left) == [false; 2],
            _ => false,
        };
        if is_whole {
            *self = Access::Scan;
        }
    }
}

fn reads_data(expr: &Expr) -> bool {
    matches!(expr, Expr::Var(_) | Expr::Subquery(_)) || expr.operands().iter().any(reads_data)
}

/// Finds what conditions say of one document's keys.
struct Analysis {
    document: Var,
    /// Locals from here on belong to loops inside the conditions.
    level: usize,
}

impl Analysis {
    fn is_bound(&self, expr: &Expr) -> bool {
        let is_inner = |var: Var| {
            var.whole() == self.document || matches!(var, Var::Local(n) if n >= self.level)
        };
        !expr.uses(&is_inner) && !expr.is_volatile()
    }

    fn tests<'a>(&self, conditions: impl IntoIterator<Item = &'a Expr>, key: &Expr) -> Vec<Test> {
        conditions
            .into_iter()
            .flat_map(|condition| self.tests_in(condition, key))
            .collect()
    }

    /// Tests that `key` passes if `condition` holds.
    fn tests_in(&self, condition: &Expr, key: &Expr) -> Vec<Test> {
        let Expr::Apply(op, operands) = condition else {
            return Vec::new();
        };
        let compares = |a: &Expr, b: &Expr| a == key && self.is_bound(b);
        let above = |bound: &Expr, inclusive| Test::Above {
            bound: bound.clone(),
            inclusive,
        };
        let below = |bound: &Expr, inclusive| Test::Below {
            bound: bound.clone(),
            inclusive,
        };
        vec![match (op, &operands[..]) {
            (Op::Equal, [a, b] | [b, a]) if compares(a, b) => Test::Equal(b.clone()),
            (Op::Less | Op::LessOrEqual, [a, b]) if compares(a, b) => below(b, *op != Op::Less),
            (Op::Less | Op::LessOrEqual, [b, a]) if compares(a, b) => above(b, *op != Op::Less),
            (Op::Between, [a, low, high]) if compares(a, low) && compares(a, high) => {
                return vec![above(low, true), below(high, true)];
            }
            (Op::In, [a, b]) if compares(a, b) => Test::OneOf(b.clone()),
            (Op::Like, [a, b]) if compares(a, b) => Test::Like(b.clone(), '\\'),
            (Op::Like, [a, b, Expr::Constant(escape)]) if compares(a, b) => {
                match like_escape(Some(escape)) {
                    Ok(escape) => Test::Like(b.clone(), escape),
                    Err(_) => return Vec::new(),
                }
            }
            (Op::IsMissing, [a]) if a == key => Test::Is(Value::Missing),
            (Op::IsNull, [a]) if a == key => Test::Is(Value::Null),
            (Op::IsValued, [a]) if a == key => Test::Beyond(Value::Null),
            (Op::Not, [Expr::Apply(Op::IsMissing, a)]) if a[0] == *key => {
                Test::Beyond(Value::Missing)
            }
            (Op::Not, [Expr::Apply(Op::IsNull, a)]) if a[0] == *key => Test::Beyond(Value::Null),
            (Op::Or, choices) => {
                let choices: Vec<_> = choices
                    .iter()
                    .map(|choice| self.tests(choice.conjuncts(), key))
                    .collect();
                if choices.iter().any(Vec::is_empty) {
                    return Vec::new();
                }
                Test::Either(choices)
            }
            _ => return Vec::new(),
        }]
    }

    /// It uses only tests that nothing but an event can pass.
    fn event_scan(&self, conditions: &[Expr], document: usize) -> EventScan {
        let [types, hours] = [EventPart::Type, EventPart::Hour].map(|part| {
            let mut tests =
                self.tests(conditions, &Expr::Var(Var::Of(document, Part::Event(part))));
            tests.retain(|test| {
                !matches!(test, Test::Beyond(_)) && test.implies(&Test::Beyond(Value::Missing))
            });
            tests
        });
        EventScan {
            is_late: (types.iter().chain(&hours)).any(|test| test.any_bound(&reads_data)),
            types,
            hours,
        }
    }

    /// Tests that some one element passes. Two conditions may hold for different elements, so only
    /// one is used.
    fn element_tests(&self, conditions: &[Expr], array: &Expr) -> Vec<Test> {
        let tests_in = |condition: &Expr| match (condition, array) {
            (Expr::Apply(Op::In, sides), _) if sides[1] == *array && self.is_bound(&sides[0]) => {
                vec![Test::Equal(sides[0].clone())]
            }
            (Expr::Loop(LoopKind::Any | LoopKind::AnyAndEvery, bindings, parts), _) => {
                let (satisfies, sources) = parts.split_last().expect("a condition");
                let holding = satisfies.conjuncts();
                match (array, &bindings[..]) {
                    (Expr::Loop(LoopKind::Array, same, indexed), _)
                        if same == bindings && indexed.starts_with(sources) =>
                    {
                        let (when, element) =
                            (&indexed[sources.len()], &indexed[sources.len() + 1]);
                        let is_covered = when.conjuncts().iter().all(|part| holding.contains(part));
                        if is_covered {
                            self.tests(holding, element)
                        } else {
                            Vec::new()
                        }
                    }
                    (_, [only]) if sources[0] == *array && !only.descends && !only.has_position => {
                        self.tests(holding, &Expr::Var(Var::Local(only.level + 1)))
                    }
                    _ => Vec::new(),
                }
            }
            _ => Vec::new(),
        };
        // MISSING elements are not indexed.
        let is_usable = |tests: &Vec<Test>| {
            tests
                .iter()
                .any(|test| test.implies(&Test::Beyond(Value::Missing)))
        };
        conditions
            .iter()
            .map(tests_in)
            .find(is_usable)
            .unwrap_or_default()
    }

    fn implies(&self, conditions: &[Expr], needed: &Expr) -> bool {
        // A test can stand for `needed` only if they mean the same. Those for OR and LIKE are wider.
        let subjects = match needed {
            Expr::Apply(Op::Not, inner) => inner[0].operands(),
            Expr::Apply(Op::Or | Op::Like, _) => &[],
            other => other.operands(),
        };
        conditions.contains(needed)
            || subjects
                .iter()
                .filter(|subject| !self.is_bound(subject))
                .any(|subject| {
                    let (wanted, known) = (
                        self.tests_in(needed, subject),
                        self.tests(conditions, subject),
                    );
                    !wanted.is_empty()
                        && wanted
                            .iter()
                            .all(|want| known.iter().any(|test| test.implies(want)))
                })
    }

    /// The scan, and how much it narrows; `None` if the index is of no use.
    fn scan(
        &self,
        index: IndexInfo,
        shape: &IndexShape,
        conditions: &[Expr],
        order: &[SortKey],
        memory: &mut Account,
    ) -> Result<Option<(usize, IndexScan)>> {
        let required = shape
            .condition
            .iter()
            .flat_map(Expr::conjuncts)
            .collect::<Vec<_>>();
        for needed in &required {
            memory.budget().check_clock()?;
            if !self.implies(conditions, needed) {
                return Ok(None);
            }
        }
        let (mut keys, mut score) = (Vec::new(), 2 * required.len());
        for key in &shape.keys {
            let tests = match key.is_array {
                true => self.element_tests(conditions, &key.expr),
                false => self.tests(conditions, &key.expr),
            };
            memory.budget().check_clock()?;
            memory.charge(Test::footprint(&tests))?;
            let is_exact = tests.iter().any(Test::is_exact);
            // Most documents pass `IS NOT MISSING`, and scanning is the faster way to read most.
            let narrows = tests.iter().any(|test| !matches!(test, Test::Beyond(_)));
            score += if is_exact {
                4
            } else {
                2 * usize::from(narrows)
            };
            keys.push((key.descending, tests));
            if !is_exact {
                break;
            }
        }
        let fixed = keys
            .iter()
            .take_while(|(_, tests)| tests.iter().any(Test::is_one_value))
            .count();
        let ordered = direction(&shape.keys, fixed, order);
        score += 3 * usize::from(ordered.is_some());
        let scan = IndexScan {
            index,
            keys,
            ordered,
        };
        Ok((score > 0).then_some((score, scan)))
    }
}

/// `Some` if the index gives `order`, holding whether it must be read backwards for that. The first
/// `fixed` keys each have a single value.
fn direction(keys: &[IndexKey], fixed: usize, order: &[SortKey]) -> Option<bool> {
    let (fixed, rest) = keys.split_at(fixed);
    let mut order = order
        .iter()
        .filter(|sort| !fixed.iter().any(|key| key.expr == sort.key))
        .peekable();
    let backwards = order.peek()?.direction.descending != rest.first()?.descending;
    let mut rest = rest.iter();
    let follows = |sort: &SortKey| {
        let (direction, key) = (sort.direction, rest.next());
        direction.unknowns_last == direction.descending
            && key.is_some_and(|key| {
                key.expr == sort.key && (key.descending != backwards) == direction.descending
            })
    };
    (order.all(follows) && !keys.iter().any(|key| key.is_array)).then_some(backwards)
}

impl Binder<'_> {
    /// A view's groups are in the order of their keys, as an index's entries are.
    pub(super) fn narrow_view(&mut self, join: &mut Join) -> Result<()> {
        let RowSource::View(scan) = &mut join.source else {
            return Ok(());
        };
        let (document, level) = (join.target, self.level);
        for name in scan.shape.key_names().filter_map(Value::as_str) {
            let column = Expr::apply(Op::Member(name.into()), [Expr::Var(document)]);
            let tests = Analysis { document, level }.tests(&join.conditions, &column);
            self.budget.check_clock()?;
            self.budget.charge(Test::footprint(&tests))?;
            let is_exact = tests.iter().any(Test::is_exact);
            scan.keys.push((false, tests));
            if !is_exact {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn choose_access(&mut self, join: &mut Join, order: &[SortKey]) -> Result<()> {
        let (RowSource::Bucket(bucket, access @ Access::Scan), Var::Of(document, _)) =
            (&mut join.source, join.target)
        else {
            return Ok(());
        };
        let analysis = Analysis {
            document: join.target,
            level: self.level,
        };
        let mut on_id = analysis.tests(&join.conditions, &Expr::Var(Var::Of(document, Part::Id)));
        for test in &on_id {
            if let Test::Equal(ids) | Test::OneOf(ids) = test {
                *access = Access::Ids(ids.clone());
                return Ok(());
            }
        }
        let (mut best, mut for_best) = (0, self.budget.account());
        on_id.retain(|test| !matches!(test, Test::Is(_) | Test::Beyond(_)));
        if !on_id.is_empty() {
            for_best.charge(Test::footprint(&on_id))?;
            *access = Access::KeyRange(on_id);
        }
        let events = analysis.event_scan(&join.conditions, document);
        if events.score() > 0 {
            for_best.charge(Test::footprint(&events.types) + Test::footprint(&events.hours))?;
            // With no sorted files every key is looked at, and any index does better.
            best = events.score() * usize::from(self.source.has_log());
            *access = Access::Events(events);
        }
        // A cluster's copy that has yet to build an index is read whole.
        let is_spread = self.buckets[*bucket].is_spread();
        let indexes = self.buckets[*bucket].indexes().into_iter();
        for index in indexes.filter(|index| index.is_ready || is_spread) {
            // The query need not read the fields that only the index uses.
            let (fields, read) = (self.layout.documents[document].len(), self.read.len());
            let (shape, mut memory) = self
                .budget
                .charged_during(|| self.index_shape(&index.definition, document))?;
            self.layout.documents[document].truncate(fields);
            self.read.truncate(read);
            if let Some((score, scan)) =
                analysis.scan(index, &shape, &join.conditions, order, &mut memory)?
                && score > best
                && (scan.index.is_ready || !scan.has_variable_bound())
            {
                (best, *access, for_best) = (score, Access::Index(scan), memory);
            }
        }
        for_best.keep();
        Ok(())
    }
}
