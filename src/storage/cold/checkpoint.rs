//! Turns changed items into tree entries, in the tree's order.
//!
//! Each entry is looked up before it is replaced. That spares tombstones for what was never stored,
//! finds the note of its old expiry, and tells the tree how much has become garbage. Filters answer
//! for new keys, and sorted look-ups share their blocks.

use arrayvec::ArrayVec;
use zstd::bulk::Compressor;

use super::changes::Keys;
use super::error::{InFile, Result};
use super::expiry::ExpiryChanges;
use super::fetch::{Fetcher, MAX_FETCH_KEYS};
use super::item;
use super::layout::RunId;
use super::run::{self, MAX_EVENT_LEN, Run, Values, below, slots};
use super::tree::{Bytes, Ingestion, Snapshot};
use crate::model::Expiry;

pub struct Checkpoint<'a> {
    before: &'a dyn Snapshot,
    ingestion: &'a mut dyn Ingestion,
    expiries: ExpiryChanges,
}

/// Memory that is reused from one run to the next.
struct Scratch {
    keys: Keys,
    old: Run,
    new: Run,
    encoded: Vec<u8>,
    compressor: Compressor<'static>,
}

impl<'a> Checkpoint<'a> {
    pub fn new(before: &'a dyn Snapshot, ingestion: &'a mut dyn Ingestion) -> Self {
        Checkpoint {
            before,
            ingestion,
            expiries: ExpiryChanges::default(),
        }
    }

    pub fn write_items(&mut self, tree_keys: &[&[u8]], fetcher: &mut Fetcher) -> Result<()> {
        for tree_keys in tree_keys.chunks(MAX_FETCH_KEYS) {
            let keys: ArrayVec<_, MAX_FETCH_KEYS> = tree_keys.iter().map(|key| &key[1..]).collect();
            fetcher.each(&keys, |at, stored| self.write_item(tree_keys[at], stored))?;
        }
        Ok(())
    }

    fn write_item(&mut self, tree_key: &[u8], new: Option<&[u8]>) -> Result<()> {
        let old = self.before.get(tree_key)?;
        let expiry = |stored: Option<&[u8]>| {
            let expiry = stored.map_or(Some(Expiry::NEVER), item::expiry);
            expiry.in_file(self.before.path())
        };
        self.expiries
            .note(tree_key, expiry(old.as_deref())?, expiry(new)?);
        self.replace(tree_key, old, new)
    }

    pub fn write_runs(&mut self, runs: &[(RunId, u64)], fetcher: &mut Fetcher) -> Result<()> {
        let mut scratch = Scratch {
            keys: Keys::default(),
            old: Run::default(),
            new: Run::default(),
            encoded: Vec::new(),
            compressor: run::compressor(),
        };
        runs.iter()
            .try_for_each(|&(id, changed)| self.write_run(id, changed, fetcher, &mut scratch))
    }

    fn write_run(
        &mut self,
        id: RunId,
        changed: u64,
        fetcher: &mut Fetcher,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Scratch {
            keys,
            old,
            new,
            encoded,
            compressor,
        } = scratch;
        let tree_key = id.key();
        let stored = self.before.get(&tree_key)?;
        match &stored {
            Some(stored) => old
                .decode(stored, Values::Wanted)
                .in_file(self.before.path())?,
            None => old.clear(),
        }
        new.clear();
        new.apart = old.apart & !changed;
        let mut to_keep = old.present & !changed;

        let changed: ArrayVec<_, MAX_FETCH_KEYS> = slots(changed).collect();
        keys.clear();
        for &slot in &changed {
            keys.push_with(|out| id.put_event_key(slot, out));
        }
        let keys: ArrayVec<_, MAX_FETCH_KEYS> = keys.iter().collect();
        fetcher.each(&keys, |at, event| {
            let slot = changed[at];
            new.push_from(old, to_keep & below(slot));
            to_keep &= !below(slot);
            match event {
                Some(large) if large.len() > MAX_EVENT_LEN => {
                    new.apart |= 1 << slot;
                    return self.write_item(&id.apart_key(slot), event);
                }
                Some(small) => {
                    new.push(slot, item::decode(&[], small).expect("it was just encoded"))
                }
                None => {}
            }
            if old.apart & (1 << slot) != 0 {
                self.write_item(&id.apart_key(slot), None)?;
            }
            Ok(())
        })?;
        new.push_from(old, to_keep);

        new.encode(compressor, encoded);
        self.expiries
            .note(&tree_key, old.first_expiry(), new.first_expiry());
        let encoded = (!new.is_empty()).then_some(&encoded[..]);
        self.replace(&tree_key, stored, encoded)
    }

    fn replace(&mut self, tree_key: &[u8], old: Option<Bytes>, new: Option<&[u8]>) -> Result<()> {
        if old.as_deref() == new {
            return Ok(());
        }
        // The old value may be large, so it is freed before the new one is copied.
        let old_len = old.map(|old| old.len());
        self.ingestion.write(tree_key, new, old_len)
    }

    /// Takes the store's first expiry before the checkpoint, and returns the first after it.
    pub fn write_expiries(self, first: Expiry) -> Result<Expiry> {
        self.expiries.write(self.before, self.ingestion, first)
    }
}
