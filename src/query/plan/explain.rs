//! A plan as EXPLAIN shows it: a list of operators in the order that rows pass through them.

use serde_json::{Value as Json, json};

use super::{
    Access, Change, Effect, EventScan, Expr, Grouping, Insert, Join, Merge, Query, RowSource,
    Select, Share, Sharer, Step, Work,
};
use crate::model::{EventRanges, Hours, Names};
use crate::query::Value;
use crate::query::source::Bucket;

/// Of a longer list of types or of hours, only so many are shown.
const MAX_RANGES: usize = 100;

/// Works out a scan's ranges, unless that fails.
type FindRanges<'a> = &'a dyn Fn(&EventScan) -> Option<EventRanges>;

pub struct Explainer<'a> {
    buckets: &'a [Bucket],
    find_ranges: FindRanges<'a>,
    /// Whether it describes what the node that was asked does, with the data elsewhere.
    is_spread: bool,
}

pub fn sequence(children: Vec<Json>) -> Json {
    let mut sequence = operator("Sequence");
    sequence["~children"] = children.into();
    sequence
}

pub fn operator(name: &str) -> Json {
    json!({ "#operator": name })
}

fn group(name: &str, grouping: &Grouping) -> Json {
    json!({ "#operator": name, "keys": grouping.keys.len(), "aggregates": grouping.aggregates.len() })
}

fn event_scan(ranges: Option<EventRanges>) -> Json {
    fn list<T>(ranges: &[T], describe: impl Fn(&T) -> Json) -> Json {
        let left_out = ranges.len().checked_sub(MAX_RANGES + 1);
        let shown = ranges.iter().take(MAX_RANGES).map(describe);
        shown
            .chain(left_out.map(|count| json!({ "more": count + 1 })))
            .collect()
    }
    let types = |names: &Names| match EventRanges::only_name(names) {
        Some(name) => name.into(),
        None => {
            let end = Some(&names.end).filter(|&end| *end != EventRanges::all_types().end);
            let [from, before] =
                [Some(&names.start), end].map(|it| it.map(|it| String::from_utf8_lossy(it)));
            json!({ "from": from, "before": before })
        }
    };
    let hours = |it: &Hours| json!({ "first": it.first.rfc_3339(), "last": it.last.rfc_3339() });
    let mut scan = operator("EventRangeScan");
    if let Some(ranges) = ranges {
        scan["types"] = list(ranges.types(), types);
        scan["hours"] = list(ranges.hours(), hours);
    }
    scan
}

impl Explainer<'_> {
    pub fn new<'a>(buckets: &'a [Bucket], find_ranges: FindRanges<'a>) -> Explainer<'a> {
        let is_spread = buckets.iter().any(Bucket::is_spread);
        Explainer {
            buckets,
            find_ranges,
            is_spread,
        }
    }

    /// Each set operation follows its left side, so that a long chain of them is not deep.
    pub fn query(&self, mut query: &Query) -> Json {
        let mut children = Vec::new();
        let first = loop {
            let (how, all, sides) = match query {
                Query::Select(select) => break self.select(select),
                Query::Combined { how, all, sides } => (how, all, sides),
            };
            let name = format!("{how:?}{}", if *all { "All" } else { "" });
            children.push(json!({ "#operator": name, "~child": self.query(&sides[1]) }));
            query = &sides[0];
        };
        if children.is_empty() {
            return first;
        }
        children.push(first);
        children.reverse();
        sequence(children)
    }

    pub fn insert(&self, insert: &Insert) -> Json {
        let mut children = self.subqueries([&insert.rows]);
        let name = if insert.overwrites {
            "Upsert"
        } else {
            "Insert"
        };
        children.push(
            json!({ "#operator": name, "keyspace": self.buckets[insert.target.bucket].name() }),
        );
        sequence(children)
    }

    pub fn change(&self, change: &Change) -> Json {
        let mut children = self.join(&change.join, true);
        children.extend(self.steps(&change.steps));
        children.push(operator(if change.update.is_some() {
            "Update"
        } else {
            "Delete"
        }));
        sequence(children)
    }

    pub fn merge(&self, merge: &Merge) -> Json {
        let mut children = self.join(&merge.source, true);
        if let Step::Join(matching) = &merge.matching {
            children.extend(self.join(matching, false));
        }
        children.extend(self.steps(&merge.lets));
        let actions = merge.actions.iter().map(|action| match action.effect {
            Effect::Update(_) => "update",
            Effect::Delete => "delete",
            Effect::Insert(_) => "insert",
        });
        children.push(json!({
            "#operator": "Merge",
            "keyspace": self.buckets[merge.target.bucket].name(),
            "actions": actions.collect::<Json>(),
        }));
        sequence(children)
    }

    fn select(&self, select: &Select) -> Json {
        sequence(self.select_steps(select))
    }

    fn select_steps(&self, select: &Select) -> Vec<Json> {
        let mut children = self.subqueries(select.with.iter().map(|(_, value)| value));
        // Only whether there is a limit shows.
        let end = select.limit.as_ref().map(|_| 0);
        if let Some(shared) = self.shared(|sharer| sharer.results(select, end)) {
            children.extend(shared);
        } else {
            let grouping = select.grouping.as_ref();
            let shared =
                grouping.and_then(|it| self.shared(|sharer| sharer.groups(&select.steps, it)));
            let name = if shared.is_some() {
                "MergeGroups"
            } else {
                "Group"
            };
            children.extend(shared.unwrap_or_else(|| self.steps(&select.steps)));
            children.extend(grouping.map(|grouping| group(name, grouping)));
            children.extend(self.steps(&select.final_steps));
            children.extend(select.windowing.as_ref().map(|_| operator("Window")));
            children.extend(self.subqueries([&select.output]));
            children.push(operator("Project"));
        }
        children.extend(select.distinct.then(|| operator("Distinct")));
        if !select.order.is_empty() {
            let terms = select
                .order
                .iter()
                .map(|key| json!({ "expr": key.text.as_str(), "desc": key.direction.descending }));
            children.push(json!({ "#operator": "Order", "sort_terms": terms.collect::<Json>() }));
        }
        children.extend(select.offset.as_ref().map(|_| operator("Offset")));
        children.extend(select.limit.as_ref().map(|_| operator("Limit")));
        children
    }

    /// What each group's leader runs, after the subqueries whose results it is sent.
    fn shared(&self, choose: impl FnOnce(Sharer) -> Option<Share>) -> Option<Vec<Json>> {
        let mut given = Vec::new();
        let mut resolve = |expr: &Expr| {
            if matches!(expr, Expr::Subquery(_)) && !given.contains(expr) {
                given.push(expr.clone());
            }
            Some(Value::Null)
        };
        let share = self
            .is_spread
            .then(|| choose(Sharer::new(&mut resolve)))??;
        let there = Explainer {
            buckets: &self.buckets[share.bucket..],
            is_spread: false,
            ..*self
        };
        let (sends, children) = match &share.work {
            Work::Documents(join) => ("documents", there.join(join, true)),
            Work::Results(select, end) => {
                let limit = Vec::from_iter(end.map(|_| operator("Limit")));
                ("results", [there.select_steps(select), limit].concat())
            }
            Work::Groups(steps, grouping) => {
                let partial = vec![group("PartialGroup", grouping)];
                ("groups", [there.steps(steps), partial].concat())
            }
        };
        let gather = json!({ "#operator": "OnEachLeader", "sends": sends, "~children": children });
        Some([self.subqueries(&given), vec![gather]].concat())
    }

    fn steps(&self, steps: &[Step]) -> Vec<Json> {
        let mut is_first = true;
        let describe = |step: &Step| match step {
            Step::Let(_, value) => [self.subqueries([value]), vec![operator("Let")]].concat(),
            Step::Filter(conditions) => self.filter(conditions),
            Step::Join(join) => self.join(join, std::mem::take(&mut is_first)),
        };
        steps.iter().flat_map(describe).collect()
    }

    fn filter(&self, conditions: &[Expr]) -> Vec<Json> {
        let mut children = self.subqueries(conditions);
        if !conditions.is_empty() {
            children.push(json!({ "#operator": "Filter", "conditions": conditions.len() }));
        }
        children
    }

    fn join(&self, join: &Join, is_first: bool) -> Vec<Json> {
        let own_conditions = join
            .hash
            .as_ref()
            .map_or(&join.conditions, |it| &it.conditions);
        let source = match self.shared(|sharer| sharer.documents(join, own_conditions)) {
            // Its subqueries are shown with the filter that checks the conditions again.
            Some(mut shared) => shared.pop().expect("the share comes last"),
            None => {
                let mut source = self.source(&join.source);
                if !join.alias.is_empty() {
                    source["as"] = join.alias.as_str().into();
                }
                source
            }
        };
        let way = match (&join.hash, &join.source) {
            _ if is_first => return [vec![source], self.filter(&join.conditions)].concat(),
            (_, RowSource::Elements { wraps: false, .. }) => "Unnest",
            (Some(hash), _) if !hash.build.is_empty() => "HashJoin",
            (None, RowSource::Bucket(_, Access::Keys(_) | Access::Ids(_))) => "LookupJoin",
            _ => "NestedLoopJoin",
        };
        let name = if join.nest.is_some() {
            way.replace("Join", "Nest")
        } else {
            way.to_owned()
        };
        let joined = json!({ "#operator": name, "outer": join.is_outer, "~child": source });
        [vec![joined], self.filter(&join.conditions)].concat()
    }

    fn source(&self, source: &RowSource) -> Json {
        let (bucket, access) = match source {
            RowSource::Rows(query) => return self.query(query),
            RowSource::Elements {
                of: Expr::Subquery(subquery),
                ..
            } => return self.query(&subquery.query),
            RowSource::Elements { .. } => return operator("ExpressionScan"),
            RowSource::View(scan) => {
                let keys_used = scan
                    .keys
                    .iter()
                    .filter(|(_, tests)| !tests.is_empty())
                    .count();
                return json!({ "#operator": "ViewScan", "view": scan.view.name, "keys_used": keys_used });
            }
            RowSource::Bucket(bucket, access) => (bucket, access),
        };
        let mut scan = match access {
            Access::Scan => operator("SequentialScan"),
            Access::Keys(_) | Access::Ids(_) => operator("KeyScan"),
            Access::KeyRange(_) => operator("KeyRangeScan"),
            Access::Events(scan) => {
                event_scan((!scan.is_late).then(|| (self.find_ranges)(scan)).flatten())
            }
            Access::Index(scan) => json!({
                "#operator": "IndexScan",
                "index": scan.index.name,
                "keys_used": scan.keys.iter().filter(|(_, tests)| !tests.is_empty()).count(),
                "stops_at_limit": scan.ordered.is_some(),
            }),
        };
        scan["keyspace"] = self.buckets[*bucket].name().into();
        scan
    }

    fn subqueries<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Json> {
        let describe = |expr: &Expr| match expr {
            Expr::Subquery(subquery) => vec![json!({
                "#operator": "Subquery",
                "correlated": !subquery.free.is_empty(),
                "~child": self.query(&subquery.query),
            })],
            other => self.subqueries(other.operands().iter().collect::<Vec<_>>()),
        };
        exprs.into_iter().flat_map(describe).collect()
    }
}
