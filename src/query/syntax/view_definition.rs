//! A `CREATE MATERIALIZED VIEW` statement that can be repeated on another bucket, as a restore must.

use super::ast::{Body, CreateView, FromTerm};
use super::index_definition::quoted;
use super::{lexer, parse_keyspace, parse_view};
use crate::query::{Budget, Error, Result};

pub struct ViewDefinition {
    statement: String,
    pub(in crate::query) create: CreateView,
}

impl ViewDefinition {
    pub fn parse(statement: &str) -> Result<ViewDefinition> {
        let (create, statement) = (parse_view(statement)?, statement.to_owned());
        first_term(&create).ok_or_else(|| Error::semantic("a view needs a FROM"))?;
        Ok(ViewDefinition { statement, create })
    }

    pub fn name(&self) -> &str {
        &self.create.name
    }

    /// Whether both are written alike, whichever buckets they are over.
    pub fn is_like(&self, other: &ViewDefinition) -> bool {
        self.statement_for("any") == other.statement_for("any")
    }

    /// The statement that creates this view over `bucket`: the original one, if that does.
    pub fn statement_for(&self, bucket: &str) -> String {
        let (text, term) = (
            &self.statement,
            first_term(&self.create).expect("it was checked"),
        );
        let (old, name) = (term.source.text.as_str(), term.source.expr.implied_name());
        let named = parse_keyspace(old, &Budget::unlimited()).ok();
        if named.and_then(|it| it.absolute_name()).as_deref() == Some(bucket) {
            return text.clone();
        }
        // The old name may stand for the document in the rest of the query.
        let alias = name
            .filter(|_| term.alias.is_none())
            .map(|name| format!(" AS {}", quoted(name)));
        let new = quoted(bucket) + &alias.unwrap_or_default();
        let tokens =
            lexer::tokens(text, &mut Budget::unlimited().account()).expect("it has no limit");
        let starts = tokens
            .iter()
            .map(|token| token.offset)
            .filter(|&start| text[start..].starts_with(old));
        let is_over_it = |rewritten: &String| {
            let parsed = parse_view(rewritten).ok();
            parsed
                .as_ref()
                .and_then(first_term)
                .is_some_and(|term| term.source.text == quoted(bucket))
        };
        let mut rewritten =
            starts.map(|start| [&text[..start], &new, &text[start + old.len()..]].concat());
        rewritten.find(is_over_it).unwrap_or_else(|| text.clone())
    }
}

fn first_term(create: &CreateView) -> Option<&FromTerm> {
    match &create.query.body {
        Body::Select(select) => select.from.first(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_keeps_its_meaning_over_another_bucket() {
        for (from, over_b) in [
            ("b", "b"),
            ("a", "`b` AS `a`"),
            ("a a", "`b` a"),
            ("default:a._default._default", "default:`b` AS `_default`"),
        ] {
            let over = |from| {
                format!("CREATE MATERIALIZED VIEW a AS SELECT MAX(a.a) a FROM {from} WHERE a")
            };
            let view = ViewDefinition::parse(&over(from)).unwrap();
            assert_eq!(view.statement_for("b"), over(over_b));
            assert!(view.is_like(&ViewDefinition::parse(&over(over_b)).unwrap()));
        }
    }
}
