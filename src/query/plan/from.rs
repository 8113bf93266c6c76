//! Planning FROM, LET and WHERE: each condition is checked as early as it can be, and may choose
//! how a bucket is read and how it is joined.

use std::collections::BTreeSet;

use super::{Access, Binder, Expr, Hash, Join, Part, RowSource, SortKey, Step, Var};
use crate::query::op::Op;
use crate::query::syntax::ast::{self, FromTerm, Joining, Keyspace, Kind};
use crate::query::value::Text;
use crate::query::{Code, Error, Result, system};

impl Binder<'_> {
    /// Brings a FROM term into scope.
    pub(super) fn join(&mut self, term: &FromTerm, is_first: bool) -> Result<Join> {
        self.budget.check_clock()?;
        let source = &term.source.expr;
        let Some(alias) = term.alias.as_ref().or(source.implied_name()).cloned() else {
            return Err(Error::new(
                Code::Syntax,
                format!("{} needs an alias", term.source.text),
            ));
        };
        self.check_unused(&alias)?;
        let keys = self.optional(term.keys.as_ref().map(|keys| &keys.expr))?;
        let source = match (self.keyspace_in(term), keys) {
            (Some(keyspace), None) if keyspace.namespace.as_deref() == Some("system") => {
                let rows = system::rows(self.source, &keyspace.path.join("."))?;
                self.budget.charge(rows.weight())?;
                let of = Expr::Constant(rows);
                RowSource::Elements { of, wraps: false }
            }
            (Some(keyspace), keys) => self.stored_source(&keyspace, keys)?,
            (None, Some(_)) => return Err(Error::semantic("USE KEYS and ON KEYS need a bucket")),
            (None, None) => match &source.kind {
                Kind::Subquery(query) if is_first => RowSource::Rows(self.query(query)?),
                _ => RowSource::Elements {
                    of: self.expr(source)?,
                    wraps: term.joining != Joining::Unnest,
                },
            },
        };
        let target = match source {
            RowSource::Bucket(..) => Var::Of(self.new_document(), Part::Whole),
            _ => Var::Slot(self.new_slot()),
        };
        self.add_term(&alias, target);
        let on = self.optional(term.on.as_ref().map(|on| &on.expr))?;
        let nest = (term.joining == Joining::Nest).then(|| self.new_slot());
        if let Some(slot) = nest {
            self.names.pop();
            self.block.terms.pop();
            self.add_term(&alias, Var::Slot(slot));
        }
        let conditions = on.iter().flat_map(Expr::conjuncts).cloned().collect();
        Ok(Join {
            alias,
            source,
            target,
            conditions,
            hash: None,
            is_outer: term.is_outer,
            nest,
        })
    }

    pub(super) fn check_unused(&self, alias: &Text) -> Result<()> {
        match self.variable(alias) {
            Some(known) if self.block.terms.contains(&known) => Err(Error::new(
                Code::Syntax,
                format!("the alias {alias} is used twice"),
            )),
            _ => Ok(()),
        }
    }

    /// A bucket or a view.
    fn stored_source(&mut self, keyspace: &Keyspace, keys: Option<Expr>) -> Result<RowSource> {
        let absent = match self.bucket(keyspace) {
            Ok(bucket) => {
                return Ok(RowSource::Bucket(
                    bucket,
                    keys.map_or(Access::Scan, Access::Keys),
                ));
            }
            Err(error) => error,
        };
        match (self.view_named(keyspace).ok_or(absent)?, keys) {
            (view, None) => Ok(RowSource::View(self.view_scan(view)?.into())),
            (_, Some(_)) => Err(Error::semantic("a view's rows have no keys; use WHERE")),
        }
    }

    pub(super) fn add_term(&mut self, alias: &Text, var: Var) {
        self.names.push((alias.clone(), var));
        self.block.terms.push(var);
    }

    /// A dotted name is a keyspace unless it starts with a variable.
    pub(super) fn keyspace_in(&self, term: &FromTerm) -> Option<Keyspace> {
        let (mut path, mut part) = (Vec::new(), &term.source.expr);
        while let Kind::Apply(Op::Member(name), operands) = &part.kind {
            path.insert(0, name.clone());
            part = &operands[0];
        }
        let Kind::Name(first) = &part.kind else {
            return None;
        };
        // `FROM a JOIN a b` names the bucket twice.
        let is_variable = match self.variable(first) {
            Some(Var::Of(..)) => {
                let alone = Keyspace {
                    namespace: None,
                    path: vec![first.clone()],
                };
                !path.is_empty() || !self.is_keyspace(&alone)
            }
            known => known.is_some(),
        };
        path.insert(0, first.clone());
        let namespace = term.namespace.clone();
        let is_keyspace = namespace.is_some() || !is_variable && term.joining != Joining::Unnest;
        is_keyspace.then_some(Keyspace { namespace, path })
    }

    /// Adds WHERE's conditions to `steps`, each after the last step that it depends on.
    pub(super) fn filter(
        &mut self,
        steps: &mut Vec<Step>,
        filter: Option<&ast::Written>,
    ) -> Result<()> {
        let filter = self.optional(filter.map(|filter| &filter.expr))?;
        for condition in filter.iter().flat_map(Expr::conjuncts).cloned() {
            let mut after = None;
            for (number, step) in steps.iter().enumerate().rev() {
                self.budget.check_clock()?;
                let defined = step.defines();
                if condition.is_volatile() || condition.uses(&|var| defined.contains(&var.whole()))
                {
                    after = Some(number);
                    break;
                }
            }
            let place = after.map_or(0, |after| after + 1);
            if let Some(Step::Join(join)) = after.map(|after| &mut steps[after])
                && !join.is_outer
                && join.nest.is_none()
            {
                join.conditions.push(condition);
            } else if let Some(Step::Filter(conditions)) = steps.get_mut(place) {
                conditions.push(condition);
            } else {
                steps.insert(place, Step::Filter(vec![condition]));
            }
        }
        Ok(())
    }

    /// Chooses how each bucket is read. `order` is the one in which the first term's documents
    /// would let the query stop early.
    pub(super) fn choose_ways(&mut self, steps: &mut [Step], mut order: &[SortKey]) -> Result<()> {
        let mut earlier = BTreeSet::new();
        for step in steps {
            if let Step::Join(join) = step {
                self.choose_way(join, std::mem::take(&mut order), &earlier)?;
            }
            earlier.extend(step.defines());
        }
        Ok(())
    }

    /// `earlier` are the variables of the row that it is joined to.
    pub(super) fn choose_way(
        &mut self,
        join: &mut Join,
        order: &[SortKey],
        earlier: &BTreeSet<Var>,
    ) -> Result<()> {
        self.budget.check_clock()?;
        self.narrow_view(join)?;
        self.choose_access(join, order)?;
        if !earlier.is_empty() {
            choose_hash(join, earlier);
        }
        Ok(())
    }
}

/// A source that does not depend on the row is read once, into a table keyed by its side of each
/// equality.
fn choose_hash(join: &mut Join, earlier: &BTreeSet<Var>) {
    let uses_row =
        |expr: &Expr| expr.is_volatile() || expr.uses(&|var| earlier.contains(&var.whole()));
    let uses_source = |expr: &Expr| expr.uses(&|var| var.whole() == join.target);
    // One pass over a wider range is cheaper than a pass for each row.
    if let RowSource::Bucket(_, access) = &mut join.source {
        access.forget_bounds(&uses_row);
    }
    if let RowSource::View(scan) = &mut join.source {
        (scan.keys.iter_mut())
            .for_each(|(_, tests)| tests.retain(|test| !test.any_bound(&uses_row)));
    }
    let is_steady = match &join.source {
        RowSource::View(_) => true,
        RowSource::Bucket(_, Access::Scan | Access::KeyRange(_) | Access::Events(_)) => true,
        RowSource::Bucket(_, Access::Keys(of) | Access::Ids(of))
        | RowSource::Elements { of, .. } => !uses_row(of),
        RowSource::Bucket(_, Access::Index(scan)) => !scan
            .keys
            .iter()
            .flat_map(|(_, tests)| tests)
            .any(|test| test.any_bound(&uses_row)),
        RowSource::Rows(_) => false,
    };
    if !is_steady {
        return;
    }
    let (conditions, rest) = std::mem::take(&mut join.conditions)
        .into_iter()
        .partition(|c| !uses_row(c));
    let mut hash = Hash {
        conditions,
        build: Vec::new(),
        probe: Vec::new(),
    };
    for condition in &rest {
        if let Expr::Apply(Op::Equal, sides) = condition {
            for (build, probe) in [(&sides[0], &sides[1]), (&sides[1], &sides[0])] {
                if !uses_row(build) && !uses_source(probe) && !probe.is_volatile() {
                    hash.build.push(build.clone());
                    hash.probe.push(probe.clone());
                }
            }
        }
    }
    (join.conditions, join.hash) = (rest, Some(hash));
}
