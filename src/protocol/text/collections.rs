//! The text commands about scopes and collections.

use super::reply::{self, Failure};
use super::words::Words;
use crate::model::{KeyspacePath, ManifestChange, MaxTtl};
use crate::protocol::client_state::ClientState;

const BAD_MAX_TTL: &str =
    "CLIENT_ERROR a collection's max TTL is a number of seconds above zero, none, or bucket";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ManifestCommand {
    CreateScope,
    DropScope,
    CreateCollection,
    DropCollection,
    SetCollectionTtl,
}

impl ManifestCommand {
    /// `rest` is what follows the path.
    pub fn change(self, path: &[u8], mut rest: Words) -> Result<ManifestChange, Failure> {
        let path = String::from_utf8_lossy(path).into_owned();
        let parse = |word| str::from_utf8(word).ok()?.parse().ok();
        let max_ttl = (rest.next().map_or(Some(MaxTtl::OfBucket), parse)).ok_or(BAD_MAX_TTL)?;
        Ok(match self {
            ManifestCommand::CreateScope => ManifestChange::CreateScope(path),
            ManifestCommand::DropScope => ManifestChange::DropScope(path),
            ManifestCommand::CreateCollection => ManifestChange::CreateCollection(path, max_ttl),
            ManifestCommand::DropCollection => ManifestChange::DropCollection(path),
            ManifestCommand::SetCollectionTtl => ManifestChange::SetCollectionTtl(path, max_ttl),
        })
    }
}

/// Of all buckets.
pub fn list_scopes(client: &mut ClientState, out: &mut Vec<u8>) -> Result<(), Failure> {
    let (all, actor) = (client.handle.manifests()?, client.handle.actor());
    for bucket in client.handle.database().bucket_names() {
        for path in all
            .of(&bucket)
            .scope_paths(&bucket)
            .filter(|&it| actor.knows_of(it))
        {
            reply::line(&format!("SCOPE {path}"), out);
        }
    }
    Ok(())
}

/// Of all buckets.
pub fn list_collections(client: &mut ClientState, out: &mut Vec<u8>) -> Result<(), Failure> {
    let (all, actor) = (client.handle.manifests()?, client.handle.actor());
    let selected = KeyspacePath::of_keyspace(client.handle.bucket_name());
    for bucket in client.handle.database().bucket_names() {
        for (path, _) in all
            .of(&bucket)
            .collections(&bucket)
            .filter(|it| actor.knows_of(it.0))
        {
            let mark = if path == selected { " selected" } else { "" };
            reply::line(&format!("COLLECTION {path}{mark}"), out);
        }
    }
    Ok(())
}
