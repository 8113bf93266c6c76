//! Which bucket, scope or collection a statement means by a name.

use super::Binder;
use crate::model::access::Right;
use crate::model::{DEFAULT_NAME, KeyspacePath, is_named_collection, parse_keyspace_name};
use crate::query::syntax::ast::Keyspace;
use crate::query::{Code, Error, Result};

impl Binder<'_> {
    /// The keyspace's place among the statement's.
    pub fn bucket(&mut self, keyspace: &Keyspace) -> Result<usize> {
        let name = self.keyspace_name(keyspace)?;
        if let Some(known) = self.buckets.iter().position(|bucket| bucket.name() == name) {
            self.named_again.insert(known);
            return Ok(known);
        }
        let found = self.source.bucket(&name)?;
        (self.buckets).push(found.ok_or_else(|| self.absence(keyspace, &name))?);
        Ok(self.buckets.len() - 1)
    }

    pub(super) fn is_keyspace(&self, keyspace: &Keyspace) -> bool {
        (self.keyspace_name(keyspace)).is_ok_and(|it| self.source.keyspace_names().contains(&it))
    }

    /// A name alone is a collection of the request's scope. In the default scope it is a bucket,
    /// unless the user can see such a collection.
    fn keyspace_name(&self, keyspace: &Keyspace) -> Result<String> {
        let name = match (self.context_for(keyspace)?, &keyspace.path[..]) {
            (Some((bucket, scope)), [name]) if !is_named_collection(name) => {
                let path = KeyspacePath::of_collection(bucket, scope, name).keyspace_name();
                let may_know = self.source.database().actor.has_in(Right::List, &path);
                match scope != DEFAULT_NAME
                    || may_know && self.source.manifests()?.collection(&path).is_ok()
                {
                    true => Some(path),
                    false => Some(name.to_string()),
                }
            }
            (Some((bucket, _)), [scope, name]) => {
                Some(KeyspacePath::of_collection(bucket, scope, name).to_string())
            }
            _ => keyspace.absolute_name(),
        };
        (name.and_then(|name| parse_keyspace_name(&name).ok())).ok_or_else(|| not_found(keyspace))
    }

    /// The path of one that need not exist.
    pub fn scope_path(&self, scope: &Keyspace) -> Result<String> {
        match (self.context_for(scope)?, &scope.path[..]) {
            (Some((bucket, _)), [name]) => checked(KeyspacePath::of_scope(bucket, name)),
            (_, [bucket, name]) => checked(KeyspacePath::of_scope(bucket, name)),
            _ => Err(Error::semantic("a scope is named as bucket.scope")),
        }
    }

    /// The path of one that need not exist.
    pub fn collection_path(&self, collection: &Keyspace) -> Result<String> {
        let (bucket, scope, name) = match (self.context_for(collection)?, &collection.path[..]) {
            (Some((bucket, scope)), [name]) => (bucket, scope, name),
            (Some((bucket, _)), [scope, name]) => (bucket, scope.as_str(), name),
            (_, [bucket, scope, name]) => (bucket.as_str(), scope.as_str(), name),
            _ => {
                let message = "a collection is named as bucket.scope.collection";
                return Err(Error::semantic(message));
            }
        };
        checked(KeyspacePath::of_collection(bucket, scope, name))
    }

    /// The request's bucket and scope, if the name can be relative to them.
    fn context_for(&self, keyspace: &Keyspace) -> Result<Option<(&str, &str)>> {
        match keyspace.namespace.as_deref() {
            None => {
                let context = self.request.context.as_deref().map(KeyspacePath::split);
                Ok(context.map(|it| (it.bucket, it.scope.unwrap_or(DEFAULT_NAME))))
            }
            Some("default") => Ok(None),
            Some("system") => {
                let message = format!("system:{} is not supported here", keyspace.path.join("."));
                Err(Error::new(Code::NoSuchKeyspace, message))
            }
            Some(_) => Err(not_found(keyspace)),
        }
    }

    fn absence(&self, keyspace: &Keyspace, name: &str) -> Error {
        let KeyspacePath { bucket, scope, .. } = KeyspacePath::split(name);
        let lacks = |scope: &&str| {
            self.source.keyspace_names().iter().any(|it| it == bucket)
                && (self.source.manifests())
                    .is_ok_and(|it| !it.of(bucket).scopes.contains_key(*scope))
        };
        match scope.filter(lacks) {
            Some(scope) => Error::new(
                Code::NoSuchScope,
                format!("Scope not found: {bucket}.{scope}"),
            ),
            None => not_found(keyspace),
        }
    }
}

fn checked(path: KeyspacePath) -> Result<String> {
    let checked = path.check().map(|()| path.to_string());
    checked.map_err(|cause| Error::semantic(cause.to_string()))
}

fn not_found(keyspace: &Keyspace) -> Error {
    let message = format!("Keyspace not found: {}", keyspace.path.join("."));
    Error::new(Code::NoSuchKeyspace, message)
}
