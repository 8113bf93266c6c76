//! The statements about scopes and collections.

use super::plan::{Binder, Expr};
use super::syntax::ast::ChangeManifest;
use super::{Code, Error, Result, Source, Value};
use crate::model::{ManifestChange, MaxTtl, Refusal};

pub(super) fn plan(binder: &mut Binder, statement: &ChangeManifest) -> Result<ManifestChange> {
    let name = &statement.name;
    Ok(match (statement.is_scope, statement.creates) {
        (true, true) => ManifestChange::CreateScope(binder.scope_path(name)?),
        (true, false) => ManifestChange::DropScope(binder.scope_path(name)?),
        (false, true) => {
            let options = (statement.options.as_ref()).map(|it| binder.expr(it));
            let max_ttl = options.transpose()?.map(max_ttl).transpose()?;
            let path = binder.collection_path(name)?;
            ManifestChange::CreateCollection(path, max_ttl.unwrap_or_default())
        }
        (false, false) => ManifestChange::DropCollection(binder.collection_path(name)?),
    })
}

fn max_ttl(options: Expr) -> Result<MaxTtl> {
    let unknown = || Error::semantic(r#"a collection's only option is {"maxTTL": SECONDS}"#);
    let Expr::Constant(Value::Object(options)) = options else {
        return Err(unknown());
    };
    options
        .iter()
        .try_fold(MaxTtl::OfBucket, |_, option| match option {
            (name, Value::Int(seconds)) if name == "maxTTL" => {
                MaxTtl::try_from(*seconds).map_err(Error::semantic)
            }
            _ => Err(unknown()),
        })
}

/// With `may_be_so`, it is no error that there is nothing to do.
pub(super) fn change(source: &Source, change: &ManifestChange, may_be_so: bool) -> Result<()> {
    use Refusal::*;
    let shown = change.path().to_string().replace(':', ".");
    let (code, message) = match source.change_manifest(change) {
        Ok(()) => return Ok(()),
        Err(ScopeExists | CollectionExists) if may_be_so => return Ok(()),
        Err(NoSuchScope | NoSuchCollection) if may_be_so && change.drops() => return Ok(()),
        Err(ScopeExists) => (Code::NotCreated, format!("Scope {shown} already exists")),
        Err(CollectionExists) => (
            Code::NotCreated,
            format!("Collection {shown} already exists"),
        ),
        Err(NoSuchScope) => (Code::NoSuchScope, format!("Scope not found: {shown}")),
        Err(NoSuchBucket | NoSuchCollection) => {
            (Code::NoSuchKeyspace, format!("Keyspace not found: {shown}"))
        }
        Err(refusal) => return Err(refusal.into()),
    };
    Err(Error::new(code, message))
}
