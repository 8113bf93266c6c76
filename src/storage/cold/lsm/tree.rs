//! An open tree. Readers take the current layers and never wait for a write to the disk.

use std::collections::HashSet;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard, RwLock};

use super::folder::{self, Folder};
use super::layers::{Layer, Layers};
use super::output::Output;
use super::table::Entry;
use super::{manifest, merge};
use crate::storage::cold::error::{InFile, Result};
use crate::storage::cold::tree::{Bytes, Ingestion, KeyRange, Progress, Room, Snapshot, Tree};

/// A read may look in every layer, so changes wait for merges at this many.
const MAX_LAYERS: usize = 32;

pub struct LsmTree {
    folder: Arc<Folder>,
    current: RwLock<Arc<Layers>>,
    discarded: Mutex<Vec<KeyRange>>,
    /// Held for a merge step. Meanwhile layers are only added, so their positions hold.
    merging: Mutex<()>,
}

impl LsmTree {
    pub fn new(layers: Layers) -> LsmTree {
        LsmTree {
            folder: layers.folder.clone(),
            current: RwLock::new(Arc::new(layers)),
            discarded: Mutex::default(),
            merging: Mutex::default(),
        }
    }

    /// Reads no table, but notices one that is missing or cut short.
    pub fn open(folder: &Arc<Folder>) -> Result<LsmTree> {
        let layers = manifest::read(folder)?;
        layers
            .files()
            .try_for_each(|file| file.check_length(fs::metadata(&file.path)))?;
        // A killed process may have left the manifest visible but not yet durable.
        folder::sync(&folder.path)?;
        let named: HashSet<_> = layers.files().map(|file| file.name).collect();
        for left_over in folder
            .tables()?
            .into_iter()
            .filter(|name| !named.contains(name))
        {
            let path = folder.table_path(left_over);
            fs::remove_file(&path).in_file(&path)?;
        }
        Ok(LsmTree::new(layers))
    }

    fn layers(&self) -> Arc<Layers> {
        self.current.read().clone()
    }

    /// Makes a change durable, and then visible.
    pub fn publish(&self, change: impl FnOnce(&mut Layers)) -> Result<()> {
        let is_removed = self.folder.is_removed.lock();
        let old = self.layers();
        let mut new = Layers::clone(&old);
        change(&mut new);
        new.tidy();
        if !*is_removed {
            manifest::replace(&new)?;
            // If the sync fails, a restart may find either manifest, so the tables of both stay.
            new.files()
                .for_each(|file| file.is_kept.store(true, Relaxed));
            folder::sync(&self.folder.path)?;
        }
        old.files()
            .for_each(|file| file.is_kept.store(false, Relaxed));
        new.files()
            .for_each(|file| file.is_kept.store(true, Relaxed));
        *self.current.write() = Arc::new(new);
        Ok(())
    }

    /// Does one step, if any is due.
    fn merge_once(&self) -> Result<()> {
        let merging = self.merging.lock();
        // In this order, so that the ranges are no older than any entry that they are applied to.
        let tree = self.layers();
        let discarded = self.discarded.lock().clone();
        let is_wanted = |part: &_| !merge::is_discarded(part, &discarded);
        if !tree
            .layers
            .iter()
            .flat_map(|layer| &layer.parts)
            .all(is_wanted)
        {
            self.publish(|new| {
                for layer in &mut new.layers[..tree.layers.len()] {
                    layer.parts.retain(is_wanted);
                }
            })?;
        } else if let Some(group) = merge::due(&tree) {
            let room = tree.room_to_rewrite();
            let (layers, freed) = merge::step(&tree, group.clone(), &discarded)?;
            drop(room);
            self.publish(|new| {
                new.layers.splice(group, layers);
                new.garbage = new.garbage.saturating_sub(freed);
            })?;
        }
        MutexGuard::unlock_fair(merging);
        Ok(())
    }

    /// What is still to sink into the oldest layer.
    fn bytes_sinking(&self) -> u64 {
        let tree = self.layers();
        let sinking = tree
            .layers
            .iter()
            .skip(1)
            .take_while(|layer| layer.is_sinking);
        sinking
            .flat_map(|layer| &layer.parts)
            .map(|part| part.file.disk_bytes)
            .sum()
    }
}

impl Tree for LsmTree {
    fn snapshot(&self) -> Arc<dyn Snapshot> {
        self.layers()
    }

    fn ingest(&self) -> Box<dyn Ingestion + '_> {
        let recency = self.folder.next_table.fetch_add(1, Relaxed);
        Box::new(NewLayer {
            tree: self,
            output: Output::new(&self.folder, recency),
            garbage: 0,
            room: self.layers().room_to_rewrite(),
        })
    }

    fn discard(&self, ranges: Vec<KeyRange>) {
        *self.discarded.lock() = ranges;
    }

    fn merge_step(&self) -> Result<bool> {
        self.merge_once()?;
        Ok(merge::due(&self.layers()).is_some())
    }

    fn is_behind(&self) -> bool {
        self.current.read().layers.len() >= MAX_LAYERS
    }

    fn merge_all(&self, progress: &mut Progress) -> Result<()> {
        let merging = self.merging.lock();
        self.publish(|new| {
            new.layers
                .iter_mut()
                .for_each(|layer| layer.is_sinking = true);
            new.layers.insert(0, Layer::default());
        })?;
        let total = self.bytes_sinking();
        drop(merging);
        let mut left = total;
        while progress(total - left, total).is_continue() && left > 0 {
            self.merge_once()?;
            left = left.min(self.bytes_sinking());
        }
        Ok(())
    }

    fn disk_bytes(&self) -> u64 {
        self.layers().files().map(|file| file.disk_bytes).sum()
    }

    /// A step can overshoot by one entry that sinks, and by one of those beneath.
    fn room_for_large_entries(&self) -> u64 {
        let largest = self.layers().files().map(|file| file.largest_entry).max();
        2 * largest.unwrap_or(0)
    }

    fn bytes_written(&self) -> u64 {
        self.folder.bytes_written.load(Relaxed)
    }
}

struct NewLayer<'a> {
    tree: &'a LsmTree,
    output: Output,
    garbage: u64,
    room: Option<Room>,
}

impl Ingestion for NewLayer<'_> {
    fn write(&mut self, key: &[u8], value: Option<&[u8]>, old_len: Option<usize>) -> Result<()> {
        let entry = Entry {
            key: key.into(),
            value: value.map(Bytes::from),
        };
        self.garbage += old_len.map_or(0, |len| Entry::bytes_for(key, len));
        if value.is_none() {
            self.garbage += entry.bytes();
        }
        self.output.push(entry)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        let layer = Layer::of(self.output.finish()?);
        drop(self.room);
        self.tree.publish(|new| {
            new.layers.push(layer);
            new.garbage += self.garbage;
        })
    }
}
