//! The order in which a statement names its results. A row cannot tell, as an object has none.

use std::fmt;

use foldhash::HashSet;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::syntax::ast::{Body, FromTerm, Kind, Projection, Statement, Term, result_names};
use super::value::Text;
use super::{Source, syntax};

/// In JSON it is Couchbase's signature, such as `{"id": "json", "*": "*"}`.
#[derive(Clone, Debug, PartialEq)]
pub struct Columns(Vec<Column>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Column {
    Named(Text),
    /// Whatever else the rows have.
    Rest,
}

impl Default for Columns {
    fn default() -> Columns {
        Columns(vec![Column::Rest])
    }
}

impl Columns {
    pub(super) fn of(source: &Source, statement: &Statement) -> Columns {
        let returning = match statement {
            Statement::Select(query) => return Columns::of_body(source, &query.body),
            Statement::Insert(insert) => &insert.returning,
            Statement::Change(change) => &change.returning,
            Statement::Merge(merge) => &merge.returning,
            _ => &None,
        };
        let columns = returning
            .as_ref()
            .map(|it| Columns::of_projection(source, it, &[]));
        columns.unwrap_or_default()
    }

    fn of_body(source: &Source, body: &Body) -> Columns {
        match body {
            Body::Select(select) => {
                Columns::of_projection(source, &select.projection, &select.from)
            }
            Body::Nested(query) => Columns::of_body(source, &query.body),
            Body::Combined { sides, .. } => Columns::once_each(
                sides
                    .iter()
                    .flat_map(|side| Columns::of_body(source, side).0),
            ),
        }
    }

    fn of_projection(source: &Source, projection: &Projection, from: &[FromTerm]) -> Columns {
        let Projection::Terms(terms) = projection else {
            return Columns::default();
        };
        // Each is looked into once, or nested queries could multiply the work.
        let mut sources = Vec::from_iter(from);
        let mut of_term = |alias: &Text| {
            let is_named =
                |it: &&FromTerm| it.alias.as_ref().or(it.source.expr.implied_name()) == Some(alias);
            let place = sources.iter().position(is_named)?;
            match &sources.swap_remove(place).source.expr.kind {
                Kind::Subquery(query) => Some(Columns::of_body(source, &query.body)),
                Kind::Name(name) => {
                    let view = syntax::parse_view(&source.view(name)?.definition).ok()?;
                    Some(Columns::of_body(source, &view.query.body))
                }
                _ => None,
            }
        };
        let columns = terms.iter().zip(result_names(terms)).flat_map(|pair| {
            let known = match pair {
                (_, Some(name)) => Some(Columns(vec![Column::Named(name)])),
                (Term::MembersOf(object), _) => match &object.kind {
                    Kind::Name(alias) => of_term(alias),
                    _ => None,
                },
                _ => None,
            };
            known.unwrap_or_default().0
        });
        Columns::once_each(columns)
    }

    fn once_each(columns: impl Iterator<Item = Column>) -> Columns {
        let mut seen = HashSet::default();
        Columns(columns.filter(|it| seen.insert(it.clone())).collect())
    }

    pub fn as_slice(&self) -> &[Column] {
        &self.0
    }
}

impl Serialize for Columns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|column| match column {
            Column::Named(name) => (name.as_str(), "json"),
            Column::Rest => ("*", "*"),
        }))
    }
}

impl<'de> Deserialize<'de> for Columns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Columns, D::Error> {
        struct InOrder;
        impl<'de> Visitor<'de> for InOrder {
            type Value = Columns;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a signature")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Columns, A::Error> {
                let mut columns = Vec::new();
                while let Some((name, kind)) = map.next_entry::<Text, Text>()? {
                    columns.push(match &*kind {
                        "*" => Column::Rest,
                        _ => Column::Named(name),
                    });
                }
                Ok(Columns(columns))
            }
        }
        deserializer.deserialize_map(InOrder)
    }
}
