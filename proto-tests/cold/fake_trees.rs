//! Trees in memory. Every change is durable at once, so a crash is a copy of the state.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tallyd::storage::cold::{
    Bytes, ColdError, Entries, Ingestion, KeyRange, Progress, Snapshot, Tree, Trees, Walk,
};

type Result<T> = std::result::Result<T, ColdError>;
type Map = BTreeMap<Vec<u8>, Bytes>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    List,
    Open,
    Create,
    Remove,
    Read,
    Write,
    Commit,
    Merge,
}

/// Runs before each operation, with no lock held. An error makes the operation fail and do nothing.
pub type Hook = Arc<dyn Fn(Operation) -> io::Result<()> + Send + Sync>;

/// What a restart would find.
#[derive(Clone, Default)]
pub struct TreesState(BTreeMap<String, Arc<Map>>);

impl TreesState {
    pub fn size(&self) -> usize {
        let entries = self.0.values().flat_map(|map| map.iter());
        entries.map(|(key, value)| key.len() + value.len()).sum()
    }
}

/// Its clones share their trees.
#[derive(Clone)]
pub struct FakeTrees {
    trees: Arc<Mutex<BTreeMap<String, Arc<FakeTree>>>>,
    hook: Hook,
}

impl FakeTrees {
    pub fn new(state: TreesState, hook: Hook) -> FakeTrees {
        let tree = |(name, map): (String, _)| (name.clone(), FakeTree::new(&name, map, &hook));
        let trees = Arc::new(Mutex::new(state.0.into_iter().map(tree).collect()));
        FakeTrees { trees, hook }
    }

    pub fn state(&self) -> TreesState {
        let trees = self.trees.lock();
        let maps = trees
            .iter()
            .map(|(name, tree)| (name.clone(), tree.now().map));
        TreesState(maps.collect())
    }
}

fn allow(hook: &Hook, operation: Operation, path: impl AsRef<Path>) -> Result<()> {
    hook(operation).map_err(|error| ColdError::io(path.as_ref(), error))
}

impl Trees for FakeTrees {
    fn list(&self) -> Result<Vec<String>> {
        allow(&self.hook, Operation::List, "")?;
        Ok(self.trees.lock().keys().cloned().collect())
    }

    fn open(&self, name: &str) -> Result<Arc<dyn Tree>> {
        allow(&self.hook, Operation::Open, name)?;
        let tree = self.trees.lock().get(name).cloned();
        Ok(tree.ok_or(ColdError::Missing { file: name.into() })?)
    }

    fn create(&self, name: &str) -> Result<Arc<dyn Tree>> {
        allow(&self.hook, Operation::Create, name)?;
        let mut trees = self.trees.lock();
        if trees.contains_key(name) {
            return Err(ColdError::io(
                name.as_ref(),
                io::ErrorKind::AlreadyExists.into(),
            ));
        }
        let tree = FakeTree::new(name, Arc::default(), &self.hook);
        trees.insert(name.into(), tree.clone());
        Ok(tree)
    }

    fn remove(&self, name: &str) -> Result<()> {
        allow(&self.hook, Operation::Remove, name)?;
        self.trees.lock().remove(name);
        Ok(())
    }

    fn cache_bytes(&self) -> u64 {
        0
    }

    fn room_needed(&self) -> u64 {
        0
    }
}

struct FakeTree {
    current: Mutex<FakeSnapshot>,
    discarded: Mutex<Vec<KeyRange>>,
    bytes_written: Mutex<u64>,
}

impl FakeTree {
    fn new(name: &str, map: Arc<Map>, hook: &Hook) -> Arc<FakeTree> {
        let (path, hook) = (name.into(), hook.clone());
        Arc::new(FakeTree {
            current: Mutex::new(FakeSnapshot { path, map, hook }),
            discarded: Mutex::default(),
            bytes_written: Mutex::default(),
        })
    }

    fn now(&self) -> FakeSnapshot {
        self.current.lock().clone()
    }
}

impl Tree for FakeTree {
    fn snapshot(&self) -> Arc<dyn Snapshot> {
        Arc::new(self.now())
    }

    fn ingest(&self) -> Box<dyn Ingestion + '_> {
        Box::new(FakeIngestion {
            tree: self,
            writes: Vec::new(),
        })
    }

    fn discard(&self, ranges: Vec<KeyRange>) {
        *self.discarded.lock() = ranges;
    }

    fn merge_step(&self) -> Result<bool> {
        let (now, discarded) = (self.now(), self.discarded.lock().clone());
        let is_discarded = |key: &Vec<u8>| discarded.iter().any(|range| range.contains(key));
        let keys: Vec<_> = now.map.keys().filter(|key| is_discarded(key)).collect();
        if !keys.is_empty() {
            now.allow(Operation::Merge)?;
            let mut current = self.current.lock();
            for key in keys {
                Arc::make_mut(&mut current.map).remove(key);
            }
        }
        Ok(false)
    }

    fn is_behind(&self) -> bool {
        false
    }

    fn merge_all(&self, progress: &mut Progress) -> Result<()> {
        self.merge_step()?;
        let _ = progress(self.disk_bytes(), self.disk_bytes());
        Ok(())
    }

    fn disk_bytes(&self) -> u64 {
        let map = self.now().map;
        map.iter()
            .map(|(key, value)| (key.len() + value.len()) as u64)
            .sum()
    }

    fn bytes_written(&self) -> u64 {
        *self.bytes_written.lock()
    }
}

#[derive(Clone)]
struct FakeSnapshot {
    path: PathBuf,
    map: Arc<Map>,
    hook: Hook,
}

impl FakeSnapshot {
    fn allow(&self, operation: Operation) -> Result<()> {
        allow(&self.hook, operation, &self.path)
    }
}

impl Snapshot for FakeSnapshot {
    fn path(&self) -> &Path {
        &self.path
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.allow(Operation::Read)?;
        Ok(self.map.get(key).cloned())
    }

    fn range(&self, mut range: KeyRange, walk: Walk) -> Entries {
        let snapshot = self.clone();
        Box::new(std::iter::from_fn(move || {
            if let Err(error) = snapshot.allow(Operation::Read) {
                return Some(Err(error));
            }
            let mut entries = (!range.is_empty()).then(|| snapshot.map.range(range.clone()))?;
            let (key, value) = match walk {
                Walk::Forwards | Walk::Once => entries.next()?,
                Walk::Backwards => entries.next_back()?,
            };
            match walk {
                Walk::Forwards | Walk::Once => range.start = [key, &[0][..]].concat(),
                Walk::Backwards => range.end = key.clone(),
            }
            Some(Ok((key[..].into(), value.clone())))
        }))
    }
}

struct FakeIngestion<'a> {
    tree: &'a FakeTree,
    writes: Vec<(Vec<u8>, Option<Bytes>)>,
}

impl Ingestion for FakeIngestion<'_> {
    fn write(&mut self, key: &[u8], value: Option<&[u8]>, _: Option<usize>) -> Result<()> {
        self.tree.now().allow(Operation::Write)?;
        assert!(self.writes.last().is_none_or(|(last, _)| **last < *key));
        self.writes.push((key.into(), value.map(Bytes::from)));
        Ok(())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.tree.now().allow(Operation::Commit)?;
        let mut current = self.tree.current.lock();
        let map = Arc::make_mut(&mut current.map);
        for (key, value) in self.writes {
            let len = key.len() + value.as_ref().map_or(0, |value| value.len());
            *self.tree.bytes_written.lock() += len as u64;
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
        }
        Ok(())
    }
}
