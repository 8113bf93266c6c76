//! Lists, describes, creates and drops scopes and collections. A server that has none lists none.

use super::buckets::{Buckets, usage_in};
use super::connection::Connection;
use super::error::{Error, Fault, UNKNOWN_COMMAND};
use super::replies::take_line;
use crate::model::{KeyspacePath, ManifestChange, MaxTtl};
use crate::protocol::usage::BucketUsage;

impl Buckets {
    /// The paths of all scopes, the default ones too.
    pub fn scopes(&mut self) -> Result<Vec<String>, Error> {
        self.link.run(scopes)
    }

    /// The paths of all collections, the default ones too.
    pub fn collections(&mut self) -> Result<Vec<String>, Error> {
        self.link.run(collections)
    }

    /// The names of the keyspaces, in alphabetical order.
    pub fn keyspaces(&mut self) -> Result<Vec<String>, Error> {
        let paths = self.collections()?;
        if paths.is_empty() {
            return self.list();
        }
        let mut names = Vec::from_iter(
            paths
                .iter()
                .map(|it| KeyspacePath::split(it).keyspace_name()),
        );
        names.sort();
        Ok(names)
    }

    /// What each collection holds, under its whole path.
    pub fn usage_by_collection(&mut self) -> Result<Vec<BucketUsage>, Error> {
        (self.link).run(|connection| usage_in(connection, "stats collections"))
    }

    pub fn create_scope(&mut self, path: &str) -> Result<(), Error> {
        self.change_once("scope create", path, "")
    }

    pub fn drop_scope(&mut self, path: &str) -> Result<(), Error> {
        self.change_once("scope drop", path, "")
    }

    pub fn create_collection(&mut self, path: &str, max_ttl: MaxTtl) -> Result<(), Error> {
        self.change_once("collection create", path, &format!(" {max_ttl}"))
    }

    pub fn drop_collection(&mut self, path: &str) -> Result<(), Error> {
        self.change_once("collection drop", path, "")
    }

    pub fn set_collection_ttl(&mut self, path: &str, max_ttl: MaxTtl) -> Result<(), Error> {
        self.set("collection maxttl", path, Some(max_ttl))
    }

    /// Creates whichever of the path's bucket, scope and collection are absent.
    pub fn create_all_of(&mut self, path: &str) -> Result<(), Error> {
        let path = KeyspacePath::split(path);
        self.create_if_absent(path.bucket)?;
        ManifestChange::leading_to(path).try_for_each(|change| {
            let path = change.path().to_string();
            match change {
                ManifestChange::CreateScope(_) => {
                    self.create_unless_listed("scope create", &path, scopes)
                }
                _ => self.create_unless_listed("collection create", &path, collections),
            }
        })
    }
}

fn scopes(connection: &mut Connection) -> Result<Vec<String>, Error> {
    paths(connection, "scope")
}

fn collections(connection: &mut Connection) -> Result<Vec<String>, Error> {
    paths(connection, "collection")
}

fn paths(connection: &mut Connection, kind: &str) -> Result<Vec<String>, Error> {
    let mut paths = Vec::new();
    connection.exchange(format!("{kind}\r\n").as_bytes(), |input| {
        while let Some(line) = take_line(input)? {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["SCOPE" | "COLLECTION", path, ..] if KeyspacePath::parse(path).is_ok() => {
                    paths.push(path.to_owned());
                }
                ["END" | UNKNOWN_COMMAND] => return Ok(true),
                _ => return Err(Fault::not_meta(&line)),
            }
        }
        Ok(false)
    })?;
    Ok(paths)
}
