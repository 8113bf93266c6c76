//! Dumps a running server. It holds the catalog, one read's worth of keys and one value at a time.

use std::io::Write;

use super::catalog::Catalog;
use super::error::Error;
use super::format::Writer;
use super::item::Item;
use super::spool::Spool;
use super::xattrs;
use crate::client::{
    self, BinaryClient, Buckets, ConnectOptions, ItemReader, ListedKey, Listing, with_failover,
};
use crate::model::totals::Groups;
use crate::model::{DEFAULT_NAME, KeyspacePath, is_counter_key};
use crate::protocol::catalog::{CatalogEntry, ScopeEntry};

pub struct Dumper {
    options: ConnectOptions,
    reader: ItemReader,
    /// Opened for a bucket's first key with extended attributes.
    xattr_reader: Option<BinaryClient>,
    buckets: Vec<String>,
    catalog: Vec<CatalogEntry>,
    lacks_indexes: bool,
}

impl Dumper {
    /// Dumps everything, unless `only` is the path of a bucket, a scope or a collection.
    pub fn connect(options: &ConnectOptions, only: Option<String>) -> Result<Dumper, Error> {
        let mut server = Buckets::connect(options)?;
        let only = only.as_deref().map(KeyspacePath::split);
        let (mut buckets, mut scopes) = (server.keyspaces()?, server.scopes()?);
        if let Some(only) = only {
            buckets.retain(|name| only.covers(name));
            scopes.retain(|path| only.contains(KeyspacePath::split(path)));
            if buckets.is_empty() && scopes.is_empty() {
                // Asking for it has the server say what is wrong.
                buckets.push(only.keyspace_name());
            }
        }
        scopes.retain(|path| KeyspacePath::split(path).scope != Some(DEFAULT_NAME));
        let (mut catalog, mut lacks_indexes) = (Vec::new(), false);
        for name in buckets.iter().cloned() {
            let entries = server.catalog(&name)?;
            lacks_indexes |= entries.is_none();
            catalog.extend(entries.unwrap_or(vec![CatalogEntry::plain_bucket(name)]));
        }
        catalog.extend((scopes.into_iter()).map(|path| CatalogEntry::Scope(ScopeEntry { path })));
        Ok(Dumper {
            reader: ItemReader::connect(options)?,
            xattr_reader: None,
            options: options.clone(),
            buckets,
            catalog,
            lacks_indexes,
        })
    }

    /// Whether the server may have indexes that it cannot list.
    pub fn lacks_indexes(&self) -> bool {
        self.lacks_indexes
    }

    pub fn index_count(&self) -> u64 {
        let is_index = |entry: &&CatalogEntry| matches!(entry, CatalogEntry::Index(_));
        self.catalog.iter().filter(is_index).count() as u64
    }

    /// Roughly how many items a dump will hold.
    pub fn expected_items(&mut self) -> Result<u64, Error> {
        Ok(self.reader.item_count()?)
    }

    /// Writes a whole dump, and returns the number of items. `progress` gets the number so far.
    pub fn dump(&mut self, out: impl Write, progress: impl Fn(u64)) -> Result<u64, Error> {
        let mut writer = Writer::start(out, self.reader.now(), &self.catalog)?;
        for bucket in self.buckets.clone() {
            if bucket != self.options.bucket {
                self.options = self.options.in_bucket(&bucket);
                self.reader.select(&bucket)?;
                self.xattr_reader = None;
            }
            self.copy_items(|key| !is_counter_key(key), &mut writer, &progress)?;
            // The keys are listed again, because the first listing may have missed a counter that
            // was created meanwhile and yet have found its events.
            self.copy_items(is_counter_key, &mut writer, &progress)?;
            self.copy_kept_rows(&mut writer)?;
        }
        Ok(writer.finish()?)
    }

    /// They follow the items, so that one which lapses meanwhile is in either or in both.
    fn copy_kept_rows(&self, writer: &mut Writer<impl Write>) -> Result<(), Error> {
        let bucket = &self.options.bucket;
        for view in Catalog::of(self.catalog.iter().cloned())?.views(bucket) {
            let (mut client, mut rest) = (BinaryClient::connect(&self.options)?, Groups::all());
            while !rest.is_empty() {
                let page = client.read_kept(view.name(), &rest.start)?;
                page.groups.take_off(&mut rest);
                if !page.groups.totals.is_empty() {
                    writer.write_kept(bucket, view.name(), &page)?;
                }
            }
        }
        Ok(())
    }

    fn copy_items(
        &mut self,
        is_wanted: fn(&[u8]) -> bool,
        writer: &mut Writer<impl Write>,
        progress: impl Fn(u64),
    ) -> Result<(), Error> {
        if self.options.servers.are_several() {
            let spool = with_failover(&self.options, || {
                match spool_keys(self.start_listing()?, is_wanted) {
                    Err(Error::Client(error)) => Err(error),
                    outcome => Ok(outcome),
                }
            })??;
            for keys in spool.into_values()? {
                self.copy(keys?, writer)?;
                progress(writer.items());
            }
            return Ok(());
        }
        let mut listing = self.start_listing()?;
        while let Some(mut keys) = listing.next_keys()? {
            keys.retain(|listed| is_wanted(&listed.key));
            self.copy(keys, writer)?;
            progress(writer.items());
        }
        Ok(())
    }

    fn start_listing(&self) -> Result<Listing, client::Error> {
        Listing::start(&self.options).map(Listing::with_xattrs)
    }

    fn copy(
        &mut self,
        mut keys: Vec<ListedKey>,
        writer: &mut Writer<impl Write>,
    ) -> Result<(), Error> {
        let with_xattrs = Vec::from_iter(keys.extract_if(.., |listed| listed.has_xattrs));
        if !with_xattrs.is_empty() {
            let client = match &mut self.xattr_reader {
                Some(client) => client,
                None => (self.xattr_reader).insert(BinaryClient::connect(&self.options)?),
            };
            xattrs::read(client, &with_xattrs, |item| {
                Ok(writer.write(&self.options.bucket, item)?)
            })?;
        }
        let mut written = Ok(());
        self.reader.read(&keys, |index, found| {
            if written.is_ok() {
                written = writer.write(
                    &self.options.bucket,
                    &Item {
                        key: keys[index].key.clone(),
                        value: found.value.into(),
                        flags: found.flags,
                        expires: found.expires,
                        ..Item::default()
                    },
                );
            }
        })?;
        Ok(written?)
    }
}

/// Servers list in different orders, so another cannot take up a listing that broke off. A listing
/// that is spooled before any item is written can simply start again.
fn spool_keys(
    mut listing: Listing,
    is_wanted: fn(&[u8]) -> bool,
) -> Result<Spool<Vec<ListedKey>>, Error> {
    let mut spool = Spool::new()?;
    while let Some(mut keys) = listing.next_keys()? {
        keys.retain(|listed| is_wanted(&listed.key));
        spool.push(&keys)?;
    }
    Ok(spool)
}
