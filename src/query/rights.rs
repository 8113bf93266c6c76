//! The rights that a statement needs. They are checked on its plan, which has every keyspace that
//! it can reach: through a join, a subquery, a view or a parameter alike.

use super::source::{Bucket, Source};
use super::syntax::ast::Statement;
use super::{Error, Result};
use crate::model::access::Right;

/// `target` is the place among `keyspaces` of the one that the statement changes.
pub(super) fn check(
    source: &Source,
    statement: &Statement,
    keyspaces: &[Bucket],
    target: Option<usize>,
) -> Result<()> {
    let right = right_for(statement);
    if right == Right::Admin {
        return Ok(source.database().require(right, None)?);
    }
    keyspaces.iter().enumerate().try_for_each(|(place, it)| {
        let right = if target == Some(place) {
            right
        } else {
            Right::Read
        };
        (source.database().require(right, Some(it.name())))
            .map_err(|refusal| Error::forbidden(refusal, it.name()))
    })
}

/// In the keyspace that it changes.
fn right_for(statement: &Statement) -> Right {
    match statement {
        Statement::Select(_) => Right::Read,
        Statement::Insert(_) | Statement::Change(_) | Statement::Merge(_) => Right::Write,
        Statement::CreateIndex(_)
        | Statement::DropIndex { .. }
        | Statement::BuildIndexes { .. } => Right::Index,
        Statement::CreateView(_) | Statement::DropView { .. } | Statement::ChangeManifest(_) => {
            Right::Admin
        }
        Statement::Explain(statement) => right_for(statement),
    }
}
