//! Binding a view's definition, and refusing what could not be kept current.

use super::derived::{check_calls, check_maintainable};
use super::select::not_grouped;
use super::{
    Access, AggregateCall, Binder, Expr, Grouping, Join, Layout, Part, RowSource, Select, Step,
    Test, Var,
};
use crate::query::aggregate::Aggregate;
use crate::query::op::Op;
use crate::query::source::ViewInfo;
use crate::query::syntax::ast::{
    self, Body, CreateView, Joining, Keyspace, Kind, Projection, Term,
};
use crate::query::{Budget, Error, QueryRequest, Result, Source, Value, syntax};

const MAX_AGGREGATES: usize = 64;
/// Each is a level of recursion on a network thread.
const MAX_STEPS: usize = 16;
const KEEP_EXPIRED: &str = "keep_expired";

/// A view's query, in two halves: from a document to rows of groups, and from a group to a result.
pub struct ViewShape {
    pub document: usize,
    pub steps: Vec<Step>,
    pub keys: Vec<Expr>,
    pub aggregates: Vec<AggregateCall>,
    /// Where the second half finds each key.
    pub key_slots: Vec<usize>,
    pub final_steps: Vec<Step>,
    pub output: Expr,
}

/// A view's query on its own.
pub struct ViewPlan {
    pub shape: ViewShape,
    pub layout: Layout,
    /// Whether it needs more of the document than its key and some fields.
    pub reads_whole: bool,
    pub reads_key: bool,
    pub keeps_lapsed: bool,
}

/// A view as a FROM term.
pub struct ViewScan {
    pub view: ViewInfo,
    pub bucket: usize,
    pub shape: ViewShape,
    /// For each leading key, as for an index.
    pub keys: Vec<(bool, Vec<Test>)>,
    /// All of the bucket's documents, for when the stored rows will not do.
    pub documents: Join,
}

impl ViewPlan {
    pub fn new(source: &Source, create: &CreateView) -> Result<ViewPlan> {
        let (no_parameters, budget) = (QueryRequest::new(""), Budget::unlimited());
        let mut binder = Binder::new(source, &no_parameters, &budget);
        let shape = binder.view_shape(create)?;
        shape
            .exprs()
            .try_for_each(|expr| check_maintainable("a view", expr))?;
        let is_whole = |var| var == Var::Of(shape.document, Part::Whole);
        let reads_whole = shape.exprs().any(|expr| expr.uses(&is_whole));
        let is_of_key = |var| matches!(var, Var::Of(_, Part::Id | Part::Event(_) | Part::Meta));
        let reads_key = shape.exprs().any(|expr| expr.uses(&is_of_key));
        Ok(ViewPlan {
            reads_key,
            keeps_lapsed: keeps_lapsed(binder.optional(create.options.as_ref())?)?,
            reads_whole,
            shape,
            layout: binder.layout,
        })
    }

    /// What only a new view is held to.
    pub fn check_constants(&self) -> Result<()> {
        self.shape.exprs().try_for_each(check_calls)
    }
}

fn keeps_lapsed(options: Option<Expr>) -> Result<bool> {
    let members = match &options {
        None => Some(&[][..]),
        Some(Expr::Constant(Value::Object(members))) => Some(&members[..]),
        Some(_) => None,
    };
    match members {
        Some([]) => Ok(false),
        Some([(name, Value::Bool(keeps))]) if name == KEEP_EXPIRED => Ok(*keeps),
        _ => Err(Error::semantic(format!(
            "a view's one option is {{\"{KEEP_EXPIRED}\": true}}"
        ))),
    }
}

impl ViewShape {
    fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let in_steps = self
            .steps
            .iter()
            .chain(&self.final_steps)
            .flat_map(Step::exprs);
        let in_calls =
            (self.aggregates.iter()).flat_map(|call| call.filter.iter().chain([&call.argument]));
        in_steps
            .chain(in_calls)
            .chain(&self.keys)
            .chain([&self.output])
    }

    /// The name under which the results have each leading key as it is.
    pub(super) fn key_names(&self) -> impl Iterator<Item = &Value> {
        let pairs = match &self.output {
            Expr::Apply(Op::Object, pairs) => &pairs[..],
            _ => &[],
        };
        let is_key = |value: &Expr, slot: usize| {
            let key = Expr::Var(Var::Slot(slot));
            let is_alias = |step: &Step| matches!(step, Step::Let(alias, of) if *of == key && *value == Expr::Var(Var::Slot(*alias)));
            *value == key || self.final_steps.iter().any(is_alias)
        };
        self.key_slots.iter().map_while(move |&slot| {
            pairs.chunks(2).find_map(|pair| match pair {
                [Expr::Constant(name), value] if is_key(value, slot) => Some(name),
                _ => None,
            })
        })
    }
}

impl Binder<'_> {
    /// The bucket that the view is over.
    pub fn view_bucket(&mut self, create: &CreateView) -> Result<usize> {
        let keyspace = self.keyspace_in(&only_select(&create.query)?.from[0]);
        match keyspace.filter(|keyspace| self.view_named(keyspace).is_none()) {
            Some(keyspace) => self.bucket(&keyspace),
            None => Err(refusal("anything but a bucket as its first FROM term")),
        }
    }

    pub(super) fn view_named(&self, keyspace: &Keyspace) -> Option<ViewInfo> {
        match (keyspace.namespace.as_deref(), &keyspace.path[..]) {
            (None | Some("default"), [name]) => self.source.view(name),
            _ => None,
        }
    }

    pub(super) fn view_scan(&mut self, view: ViewInfo) -> Result<ViewScan> {
        let (namespace, path) = (Some("default".into()), vec![view.bucket.as_str().into()]);
        let bucket = self.bucket(&Keyspace { namespace, path })?;
        let shape = self.view_shape(&syntax::parse_view(&view.definition)?)?;
        let (source, target) = (
            RowSource::Bucket(bucket, Access::Scan),
            Var::Of(shape.document, Part::Whole),
        );
        Ok(ViewScan {
            view,
            bucket,
            shape,
            keys: Vec::new(),
            documents: Join::over(source, target),
        })
    }

    fn view_shape(&mut self, create: &CreateView) -> Result<ViewShape> {
        let (written, document) = (only_select(&create.query)?, self.new_document());
        let (first, from) = (&written.from[0], written.from[1..].to_vec());
        let alias = first.alias.as_ref().or(first.source.expr.implied_name());
        let select = self.in_definition(|binder| {
            binder.add_term(
                &alias.cloned().unwrap_or_default(),
                Var::Of(document, Part::Whole),
            );
            binder.select(
                &ast::Select {
                    from,
                    ..written.clone()
                },
                &[],
                false,
            )
        })?;
        let Select {
            steps,
            grouping,
            final_steps,
            output,
            windowing: None,
            ..
        } = select
        else {
            return Err(refusal("a window function"));
        };
        let Some(Grouping {
            keys,
            aggregates,
            mut row,
        }) = grouping
        else {
            return Err(Error::semantic(
                "a view needs GROUP BY or an aggregate; to find documents, use an index",
            ));
        };
        if aggregates.len() > MAX_AGGREGATES || steps.len() > MAX_STEPS {
            return Err(refusal(&format!(
                "over {MAX_AGGREGATES} aggregates, or over {MAX_STEPS} steps of LET, UNNEST and WHERE"
            )));
        }
        aggregates.iter().try_for_each(check_aggregate)?;
        let key_slots = Vec::from_iter(keys.iter().map(|_| self.new_slot()));
        row.push(Var::Of(document, Part::Whole));
        let mut keyed = Keyed {
            known: keys.iter().zip(key_slots.iter().copied()).collect(),
            row,
        };
        let mut lets = keyed.lets_among(&steps);
        for step in &final_steps {
            lets.push(match step {
                Step::Let(slot, value) => Step::Let(*slot, keyed.rewrite(value)?),
                other => Step::Filter(
                    other
                        .exprs()
                        .into_iter()
                        .map(|it| keyed.rewrite(it))
                        .collect::<Result<_>>()?,
                ),
            });
        }
        let output = keyed.rewrite(&output)?;
        Ok(ViewShape {
            document,
            steps,
            keys,
            aggregates,
            key_slots,
            final_steps: lets,
            output,
        })
    }
}

/// A query's groups each remember a row to read their keys from. A view's have only the keys.
struct Keyed<'a> {
    /// What each key's slot stands for.
    known: Vec<(&'a Expr, usize)>,
    /// The variables that a group has no value for.
    row: Vec<Var>,
}

impl<'a> Keyed<'a> {
    /// The LETs that have one value in a group, reading the keys' slots.
    fn lets_among(&mut self, steps: &'a [Step]) -> Vec<Step> {
        let mut lets = Vec::new();
        for step in steps {
            let Step::Let(slot, value) = step else {
                continue;
            };
            if let Some(key) = self.slot_of(&Expr::Var(Var::Slot(*slot))) {
                self.known.push((value, key));
            } else if let Ok(value) = self.rewrite(value) {
                self.row.retain(|var| *var != Var::Slot(*slot));
                lets.push(Step::Let(*slot, value));
            }
        }
        lets
    }

    fn slot_of(&self, expr: &Expr) -> Option<usize> {
        self.known
            .iter()
            .find(|known| known.0 == expr)
            .map(|known| known.1)
    }

    fn rewrite(&self, expr: &Expr) -> Result<Expr> {
        let operands = || {
            expr.operands()
                .iter()
                .map(|it| self.rewrite(it))
                .collect::<Result<_>>()
        };
        Ok(match (self.slot_of(expr), expr) {
            (_, Expr::Constant(_) | Expr::Subquery(_)) => expr.clone(),
            (Some(slot), _) => Expr::Var(Var::Slot(slot)),
            (_, Expr::Var(var)) if self.row.contains(&var.whole()) => return Err(not_grouped()),
            (_, Expr::Var(_)) => expr.clone(),
            (_, Expr::Apply(op, _)) => Expr::Apply(op.clone(), operands()?),
            (_, Expr::Call(function, _)) => Expr::Call(function, operands()?),
            (_, Expr::Loop(kind, bindings, _)) => Expr::Loop(*kind, bindings.clone(), operands()?),
        })
    }
}

/// It has a FROM term.
fn only_select(query: &ast::Query) -> Result<&ast::Select> {
    let Body::Select(select) = &query.body else {
        return Err(refusal(
            "UNION, INTERSECT, EXCEPT or brackets around its query",
        ));
    };
    let Some((first, others)) = select.from.split_first() else {
        return Err(Error::semantic("a view needs a FROM"));
    };
    let has_star = matches!(&select.projection, Projection::Terms(terms) if terms.iter().any(|it| matches!(it, Term::Star)));
    let refused = [
        (!query.with.is_empty(), "WITH"),
        (
            !query.order.is_empty(),
            "ORDER BY; give that when you read it",
        ),
        (
            query.limit.is_some() || query.offset.is_some(),
            "LIMIT or OFFSET; give those when you read it",
        ),
        (select.distinct, "SELECT DISTINCT"),
        (has_star, "SELECT *"),
        (first.keys.is_some(), "USE KEYS"),
        (
            matches!(first.source.expr.kind, Kind::Subquery(_)),
            "a subquery",
        ),
        (
            others.iter().any(|term| term.joining != Joining::Unnest),
            "JOIN or NEST",
        ),
    ];
    refused
        .iter()
        .find(|it| it.0)
        .map_or(Ok(select), |it| Err(refusal(it.1)))
}

fn check_aggregate(call: &AggregateCall) -> Result<()> {
    use Aggregate::*;
    let refused = match call.aggregate {
        Min | Max => return Ok(()),
        Array => "ARRAY_AGG or GROUP AS",
        Median => "MEDIAN; use APPROX_PERCENTILE(x, 0.5)",
        Variance(_) => "VARIANCE",
        Deviation(_) => "STDDEV",
        _ if call.distinct => {
            "DISTINCT in an aggregate; group by that value too, and count the view's rows"
        }
        Count | CountNumbers | Sum | Average | Percentile(_) => return Ok(()),
    };
    Err(refusal(refused))
}

fn refusal(part: &str) -> Error {
    Error::semantic(format!("a view cannot use {part}"))
}
