//! A `CREATE INDEX` statement that can be repeated on another bucket, as a restore must.

use std::ops::Range;

use super::ast::CreateIndex;
use super::input::{Input, State, any_name, sees, sees_name, sees_second};
use super::prepare::without_prepare;
use super::{lexer, parse_index};
use crate::query::value::Text;
use crate::query::{Budget, Result};

pub struct IndexDefinition {
    statement: String,
    create: CreateIndex,
}

impl IndexDefinition {
    pub fn parse(statement: &str) -> Result<IndexDefinition> {
        let create = parse_index(statement)?;
        let statement = without_prepare(statement).to_owned();
        Ok(IndexDefinition { statement, create })
    }

    pub fn name(&self) -> &str {
        &self.create.name
    }

    /// Whether both have the same name, keys and condition, whichever buckets they are on.
    pub fn is_like(&self, other: &IndexDefinition) -> bool {
        self.rewritten_for("any") == other.rewritten_for("any")
    }

    /// The statement that creates and builds this index on `bucket`: the original one, if that does.
    pub fn statement_for(&self, bucket: &str) -> String {
        match self.create.on.absolute_name().as_deref() == Some(bucket) && !self.create.is_deferred
        {
            true => self.statement.clone(),
            false => self.rewritten_for(bucket),
        }
    }

    /// In an index's expressions, the last part of its keyspace stands for the whole document. So
    /// they must use the new name, and that name must not hide a field that they read.
    fn rewritten_for(&self, bucket: &str) -> String {
        let create = &self.create;
        let name = quoted(&create.name);
        let keys: Vec<&str> = create.keys.iter().map(|key| &*key.text).collect();
        let (kind, mut body) = match create.is_primary {
            true => ("PRIMARY INDEX", String::new()),
            false => ("INDEX", format!(" ({})", keys.join(", "))),
        };
        if let Some(condition) = &create.condition {
            body += &format!(" WHERE {}", condition.text);
        }
        let old_alias = create.on.path.last().expect("at least one part");
        let names = bare_names(&body);
        let hides_field = old_alias != bucket && names.iter().any(|(name, _)| name == bucket);
        let (keyspace, alias) = match hides_field {
            true => (quoted(bucket) + "._default._default", "_default".to_owned()),
            false => (quoted(bucket), quoted(bucket)),
        };
        for (_, span) in names
            .into_iter()
            .rev()
            .filter(|(name, _)| name == old_alias)
        {
            body.replace_range(span, &alias);
        }
        format!("CREATE {kind} {name} ON {keyspace}{body}")
    }
}

/// The names in `text` that are neither a member after a dot nor a function, and where they are.
fn bare_names(text: &str) -> Vec<(Text, Range<usize>)> {
    let budget = Budget::unlimited();
    let tokens = lexer::tokens(text, &mut budget.account()).expect("it has no limit");
    let from = |index| Input {
        input: &tokens[index..],
        state: State::new(text, &budget),
    };
    let is_bare = |&index: &usize| {
        sees_name(&from(index)) && !sees(&from(index - 1), ".") && !sees_second(&from(index), "(")
    };
    let name_at = |index: usize| {
        let token = tokens[index];
        let span = token.offset..token.offset + token.text.len();
        Some((any_name(&mut from(index)).ok()?, span))
    };
    // The text starts with a bracket or with WHERE, so the first token is no name.
    (1..tokens.len())
        .filter(is_bare)
        .filter_map(name_at)
        .collect()
}

pub(super) fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_keeps_its_meaning_on_another_bucket() {
        for (original, on_b) in [
            (
                "create index i on b(x) -- same",
                "create index i on b(x) -- same",
            ),
            (
                "CREATE PRIMARY INDEX ON a",
                "CREATE PRIMARY INDEX `#primary` ON `b`",
            ),
            (
                "CREATE INDEX `i``` ON a (a.a DESC, META(`a`).id) WHERE a.x = 'a'",
                "CREATE INDEX `i``` ON `b` (`b`.a DESC, META(`b`).id) WHERE `b`.x = 'a'",
            ),
            (
                "CREATE INDEX i ON lower (lower(lower.x))",
                "CREATE INDEX `i` ON `b` (lower(`b`.x))",
            ),
            (
                "CREATE INDEX i ON a (b, a.x)",
                "CREATE INDEX `i` ON `b`._default._default (b, _default.x)",
            ),
            (
                "CREATE INDEX i ON _default (_default.x)",
                "CREATE INDEX `i` ON `b` (`b`.x)",
            ),
        ] {
            let index = IndexDefinition::parse(original).unwrap();
            assert_eq!(index.statement_for("b"), on_b);
            assert!(index.is_like(&IndexDefinition::parse(on_b).unwrap()));
        }
    }
}
