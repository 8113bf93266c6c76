//! The share of a query that can run where a bucket's data is.
//!
//! A share is a copy of some of the plan's steps that needs nothing but one part of one bucket.
//! Whatever else they read, an outer variable or a subquery, is worked out first and goes in as a
//! constant. So whoever runs it plans nothing, and cannot plan differently.

use serde::{Deserialize, Serialize};

use super::{
    Access, AggregateCall, EventScan, Expr, Grouping, Hash, IndexScan, Join, RowSource, Select,
    SortKey, Step, Test, Var,
};
use crate::query::Value;

/// What the constants of one share may weigh. A condition that needs more is left out of it.
const MAX_WEIGHT: usize = 4 << 20;

/// Its bucket is number 0. A new kind, here or in anything that it holds, goes at the end.
#[derive(Serialize, Deserialize)]
pub enum Work {
    /// The documents that may pass the conditions, which must be checked again.
    Documents(Box<Join>),
    /// Results with their sort keys. With a limit, only the first so many.
    Results(Box<Select>, Option<usize>),
    /// Groups whose aggregates have yet to be merged.
    Groups(Vec<Step>, Grouping),
}

pub struct Share {
    /// By its place among the statement's.
    pub bucket: usize,
    pub work: Work,
    /// Of its constants.
    pub weight: usize,
}

/// Gives the value of an outer variable or a subquery, unless that cannot be had.
pub type Resolve<'a> = &'a mut dyn FnMut(&Expr) -> Option<Value>;

/// Each of its methods returns `None` if what it is given cannot be shared.
pub struct Sharer<'a> {
    resolve: Resolve<'a>,
    /// The variables that the share sets itself.
    own: Vec<Var>,
    bucket: Option<usize>,
    weight: usize,
    /// Whether whoever runs it can read the statement's tables of hash joins.
    has_tables: bool,
}

impl<'a> Sharer<'a> {
    pub fn new(resolve: Resolve<'a>) -> Sharer<'a> {
        Sharer {
            resolve,
            own: Vec::new(),
            bucket: None,
            weight: 0,
            has_tables: false,
        }
    }

    pub fn with_tables(self, has_tables: bool) -> Sharer<'a> {
        Sharer { has_tables, ..self }
    }

    /// For any term that goes through a bucket. It takes those of `conditions` that it can.
    pub fn documents(mut self, join: &Join, conditions: &[Expr]) -> Option<Share> {
        let source = self.bucket(&join.source)?;
        self.own.push(join.target);
        let steady = conditions.iter().filter(|it| !it.is_volatile());
        let join = Join {
            alias: join.alias.clone(),
            conditions: steady.filter_map(|it| self.expr(it)).collect(),
            ..Join::over(source, join.target)
        };
        self.finish(Work::Documents(join.into()))
    }

    /// `end` is the sum of the query's offset and limit.
    pub fn results(mut self, select: &Select, end: Option<usize>) -> Option<Share> {
        if select.grouping.is_some() || select.windowing.is_some() {
            return None;
        }
        let steps = self.steps(&select.steps)?;
        let final_steps = self.steps(&select.final_steps)?;
        let order = select.order.iter().map(|term| {
            Some(SortKey {
                key: self.expr(&term.key)?,
                direction: term.direction,
                text: term.text.clone(),
            })
        });
        let select = Select {
            order: order.collect::<Option<_>>()?,
            final_steps,
            distinct: select.distinct,
            ..Select::of(steps, self.expr(&select.output)?)
        };
        self.finish(Work::Results(select.into(), end))
    }

    pub fn groups(mut self, steps: &[Step], grouping: &Grouping) -> Option<Share> {
        let steps = self.steps(steps)?;
        let aggregates = grouping.aggregates.iter().map(|call| {
            Some(AggregateCall {
                argument: self.expr(&call.argument)?,
                filter: self.exprs(call.filter.as_slice())?.pop(),
                ..*call
            })
        });
        let grouping = Grouping {
            aggregates: aggregates.collect::<Option<_>>()?,
            keys: self.exprs(&grouping.keys)?,
            row: grouping.row.clone(),
        };
        self.finish(Work::Groups(steps, grouping))
    }

    fn finish(self, work: Work) -> Option<Share> {
        Some(Share {
            bucket: self.bucket?,
            work,
            weight: self.weight,
        })
    }

    fn steps(&mut self, steps: &[Step]) -> Option<Vec<Step>> {
        let share = |step: &Step| {
            self.own.extend(step.defines());
            Some(match step {
                Step::Let(slot, value) => Step::Let(*slot, self.expr(value)?),
                Step::Filter(conditions) => Step::Filter(self.exprs(conditions)?),
                Step::Join(join) => Step::Join(self.join(join)?.into()),
            })
        };
        steps.iter().map(share).collect()
    }

    /// The first term must be a bucket, and any others arrays or tables that are built.
    fn join(&mut self, join: &Join) -> Option<Join> {
        let source = match (&join.source, self.bucket) {
            (source, None) => self.bucket(source)?,
            (RowSource::Elements { of, wraps }, _) => RowSource::Elements {
                of: self.expr(of)?,
                wraps: *wraps,
            },
            _ if self.has_tables && join.hash.is_some() && join.nest.is_none() => {
                RowSource::Elements {
                    of: Expr::Constant(Value::Missing),
                    wraps: false,
                }
            }
            _ => return None,
        };
        let hash = match &join.hash {
            Some(hash) => Some(Hash {
                conditions: self.exprs(&hash.conditions)?,
                build: self.exprs(&hash.build)?,
                probe: self.exprs(&hash.probe)?,
            }),
            None => None,
        };
        Some(Join {
            alias: join.alias.clone(),
            source,
            conditions: self.exprs(&join.conditions)?,
            hash,
            ..*join
        })
    }

    /// Reading by keys is not shared, as each key has one place.
    fn bucket(&mut self, source: &RowSource) -> Option<RowSource> {
        let RowSource::Bucket(bucket, access) = source else {
            return None;
        };
        let narrowed = match access {
            Access::Keys(_) | Access::Ids(_) => return None,
            Access::Scan => None,
            Access::KeyRange(tests) => self.tests(tests).map(Access::KeyRange),
            Access::Events(scan) => self.event_scan(scan).map(Access::Events),
            Access::Index(scan) => self.index_scan(scan).map(Access::Index),
        };
        self.bucket = Some(*bucket);
        Some(RowSource::Bucket(0, narrowed.unwrap_or(Access::Scan)))
    }

    fn event_scan(&mut self, scan: &EventScan) -> Option<EventScan> {
        Some(EventScan {
            types: self.tests(&scan.types)?,
            hours: self.tests(&scan.hours)?,
            is_late: scan.is_late,
        })
    }

    fn index_scan(&mut self, scan: &IndexScan) -> Option<IndexScan> {
        let keys = scan.keys.iter();
        let keys = keys.map(|(descending, tests)| Some((*descending, self.tests(tests)?)));
        Some(IndexScan {
            index: scan.index.clone(),
            keys: keys.collect::<Option<_>>()?,
            ordered: scan.ordered,
        })
    }

    fn tests(&mut self, tests: &[Test]) -> Option<Vec<Test>> {
        let share = |test: &Test| {
            let mut test = test.clone();
            match &mut test {
                Test::Equal(bound)
                | Test::OneOf(bound)
                | Test::Like(bound, _)
                | Test::Above { bound, .. }
                | Test::Below { bound, .. } => *bound = self.expr(bound)?,
                Test::Is(_) | Test::Beyond(_) => {}
                Test::Either(choices) => {
                    for tests in choices {
                        *tests = self.tests(tests)?;
                    }
                }
            }
            Some(test)
        };
        tests.iter().map(share).collect()
    }

    fn exprs(&mut self, exprs: &[Expr]) -> Option<Vec<Expr>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn expr(&mut self, expr: &Expr) -> Option<Expr> {
        self.within_loops(expr, usize::MAX)
    }

    /// The locals from `level` on belong to loops that the share runs itself.
    fn within_loops(&mut self, expr: &Expr, level: usize) -> Option<Expr> {
        let is_own = |var: Var| match var {
            Var::Local(local) => local >= level,
            other => self.own.contains(&other.whole()),
        };
        let operands = |sharer: &mut Self, level| {
            let operands = expr.operands().iter();
            (operands.map(|it| sharer.within_loops(it, level))).collect::<Option<_>>()
        };
        let value = match expr {
            Expr::Apply(op, _) => return Some(Expr::Apply(op.clone(), operands(self, level)?)),
            Expr::Call(function, _) => return Some(Expr::Call(function, operands(self, level)?)),
            Expr::Loop(kind, bindings, _) => {
                let level = bindings.iter().map(|it| it.level).fold(level, usize::min);
                return Some(Expr::Loop(*kind, bindings.clone(), operands(self, level)?));
            }
            Expr::Var(var) if is_own(*var) => return Some(expr.clone()),
            Expr::Subquery(_) if expr.is_volatile() || expr.uses(&is_own) => return None,
            Expr::Var(_) | Expr::Subquery(_) => (self.resolve)(expr)?,
            Expr::Constant(value) => value.clone(),
        };
        self.weight = Some(self.weight + value.weight()).filter(|&sum| sum <= MAX_WEIGHT)?;
        Some(Expr::Constant(value))
    }
}

impl Work {
    /// Its way into the bucket.
    pub fn access_mut(&mut self) -> Option<&mut Access> {
        fn access(join: &mut Join) -> Option<&mut Access> {
            match &mut join.source {
                RowSource::Bucket(_, access) => Some(access),
                _ => None,
            }
        }
        let steps = match self {
            Work::Documents(join) => return access(join),
            Work::Results(select, _) => &mut select.steps,
            Work::Groups(steps, _) => steps,
        };
        steps.iter_mut().find_map(|step| match step {
            Step::Join(join) => access(join),
            _ => None,
        })
    }
}
