//! A disk in memory that keeps no promise it has not made.
//!
//! Until a sync, each piece of each write, each change of length and each change of name may or
//! may not survive a power cut, whatever became of those before it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use fastrand::Rng;
use tallyd::engine::Storage;
use tallyd::storage::log::{Disk, File, Fsync};

use crate::cold::fake_trees::{FakeTrees, Operation, TreesState};

/// Far below a real sector, so that small records tear too.
const PIECE: usize = 32;

#[derive(Clone)]
enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Change {
    fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Change::Resize(len) => bytes.resize(*len, 0),
            Change::Write(offset, data) => {
                bytes.resize(bytes.len().max(offset + data.len()), 0);
                bytes[*offset..][..data.len()].copy_from_slice(data);
            }
        }
    }
}

#[derive(Clone, Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

/// Everything that the operating system and the disk hold.
#[derive(Clone, Default)]
pub struct Image {
    inodes: Vec<Arc<Inode>>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    /// Each is atomic, and gives names to inodes or takes them away.
    unsynced_names: Vec<Vec<(String, Option<usize>)>>,
    /// Each change to these is atomic and durable.
    trees: TreesState,
}

fn relink(names: &mut BTreeMap<String, usize>, links: &[(String, Option<usize>)]) {
    for (name, inode) in links {
        match inode {
            Some(inode) => names.insert(name.clone(), *inode),
            None => names.remove(name),
        };
    }
}

impl Image {
    pub fn after_power_cut(&self, random: &mut Rng) -> Image {
        let survival = [0.0, 0.5, 0.9, 1.0][random.usize(..4)];
        let mut names = self.durable_names.clone();
        for links in self.unsynced_names.iter().filter(|_| random.bool()) {
            relink(&mut names, links);
        }
        let mut inodes = Vec::new();
        for number in names.values_mut() {
            let mut bytes = self.inodes[*number].durable.clone();
            for change in &self.inodes[*number].unsynced {
                let pieces = match change {
                    Change::Resize(_) => vec![change.clone()],
                    Change::Write(offset, data) => (data.chunks(PIECE).enumerate())
                        .map(|(n, piece)| Change::Write(offset + n * PIECE, piece.to_vec()))
                        .collect(),
                };
                for piece in pieces.iter().filter(|_| random.f64() < survival) {
                    piece.apply(&mut bytes);
                }
            }
            *number = inodes.len();
            inodes.push(Arc::new(Inode {
                cached: bytes.clone(),
                durable: bytes,
                unsynced: Vec::new(),
            }));
        }
        Image {
            inodes,
            durable_names: names.clone(),
            names,
            unsynced_names: Vec::new(),
            trees: self.trees.clone(),
        }
    }

    pub fn used(&self) -> usize {
        let size = |&inode: &usize| self.inodes[inode].cached.len();
        self.names.values().map(size).sum::<usize>() + self.trees.size()
    }

    fn link(&mut self, links: Vec<(String, Option<usize>)>) {
        relink(&mut self.names, &links);
        self.unsynced_names.push(links);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Faults {
    /// In place of [`FakeDisk::CAPACITY`].
    pub capacity: Option<usize>,
    /// Space that other programs have taken.
    pub taken: usize,
    /// How many syncs of a file succeed before one fails.
    pub syncs_before_failure: Option<usize>,
    /// Syncs of names that start with this do nothing. The folder's name is `.`.
    pub removed_sync: Option<&'static str>,
    /// This operation on the cold files fails.
    pub failing: Option<Operation>,
}

type Observer = Box<dyn FnMut(&Image) + Send>;

pub struct State {
    pub image: Image,
    pub faults: Faults,
    /// Called after every step that changes anything.
    pub observer: Observer,
}

impl State {
    fn capacity(&self) -> usize {
        self.faults.capacity.unwrap_or(FakeDisk::CAPACITY)
    }

    fn free(&self) -> usize {
        self.capacity()
            .saturating_sub(self.image.used() + self.faults.taken)
    }

    /// The state before one operation on the cold files is also that after the last.
    fn before(&mut self, operation: Operation, trees: TreesState) -> io::Result<()> {
        if matches!(
            operation,
            Operation::Create | Operation::Remove | Operation::Commit | Operation::Merge
        ) {
            self.image.trees = trees;
            (self.observer)(&self.image);
        }
        match operation {
            _ if self.faults.failing == Some(operation) => {
                Err(io::Error::other("a failed operation"))
            }
            Operation::Create | Operation::Commit if self.free() < 1000 => {
                Err(ErrorKind::StorageFull.into())
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone)]
pub struct FakeDisk(Arc<Mutex<State>>, FakeTrees);

impl FakeDisk {
    /// Small enough for the log to need a checkpoint every 4 KiB.
    pub const CAPACITY: usize = 128 << 10;

    pub fn new(image: Image, faults: Faults) -> FakeDisk {
        let observer = Box::new(|_: &Image| {});
        let stored = image.trees.clone();
        let state = Arc::new(Mutex::new(State {
            image,
            faults,
            observer,
        }));
        let (seen, weak) = (
            Arc::new(OnceLock::<FakeTrees>::new()),
            Arc::downgrade(&state),
        );
        let trees = seen.clone();
        let hook = move |operation| match (weak.upgrade(), trees.get()) {
            (Some(state), Some(trees)) => state.lock().unwrap().before(operation, trees.state()),
            _ => Ok(()),
        };
        let trees = seen.get_or_init(|| FakeTrees::new(stored, Arc::new(hook)));
        FakeDisk(state, trees.clone())
    }

    pub fn storage(&self, fsync: Fsync) -> Storage {
        Storage {
            disk: Arc::new(self.clone()),
            trees: Arc::new(self.1.clone()),
            fsync,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.0.lock().unwrap();
        state.image.trees = self.1.state();
        state
    }

    fn step<T>(&self, change: impl FnOnce(&mut Image, &mut Faults) -> T) -> T {
        let state = &mut *self.state();
        let outcome = change(&mut state.image, &mut state.faults);
        (state.observer)(&state.image);
        outcome
    }

    fn inode(&self, name: &str) -> io::Result<usize> {
        let inode = self.state().image.names.get(name).copied();
        inode.ok_or(ErrorKind::NotFound.into())
    }
}

fn is_removed(faults: &Faults, name: &str) -> bool {
    faults
        .removed_sync
        .is_some_and(|start| name.starts_with(start))
}

impl Disk for FakeDisk {
    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn capacity(&self) -> io::Result<u64> {
        Ok(self.state().capacity() as u64)
    }

    fn free_space(&self) -> io::Result<u64> {
        Ok(self.state().free() as u64)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.state().image.names.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(FakeFile {
            disk: self.clone(),
            name: name.to_owned(),
            inode: self.inode(name)?,
        }))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.step(|image, _| {
            image.link(vec![(name.to_owned(), Some(image.inodes.len()))]);
            image.inodes.push(Arc::default());
        });
        self.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let links = vec![(from.into(), None), (to.into(), Some(self.inode(from)?))];
        self.step(|image, _| image.link(links));
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.inode(name)?;
        self.step(|image, _| image.link(vec![(name.to_owned(), None)]));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.step(|image, faults| {
            if !is_removed(faults, ".") {
                image.durable_names = image.names.clone();
                image.unsynced_names.clear();
            }
        });
        Ok(())
    }
}

struct FakeFile {
    disk: FakeDisk,
    name: String,
    inode: usize,
}

impl FakeFile {
    fn change(&self, end: usize, change: Change) -> io::Result<()> {
        // What changes nothing is no step, since each step costs two recoveries.
        let size = self.size()? as usize;
        if end > size && end > size + self.disk.state().free() {
            return Err(ErrorKind::StorageFull.into());
        }
        if matches!(change, Change::Resize(len) if len == size) {
            return Ok(());
        }
        self.disk.step(|image, _| {
            let inode = Arc::make_mut(&mut image.inodes[self.inode]);
            change.apply(&mut inode.cached);
            inode.unsynced.push(change);
            Ok(())
        })
    }
}

impl File for FakeFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().image.inodes[self.inode].cached.len() as u64)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let inode = self.disk.state().image.inodes[self.inode].clone();
        let mut rest = inode.cached.get(offset as usize..).unwrap_or_default();
        io::Read::read_exact(&mut rest, buffer)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let offset = offset as usize;
        self.change(offset + bytes.len(), Change::Write(offset, bytes.to_vec()))
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<()> {
        assert_eq!(range.start, self.size()?);
        self.truncate(range.end)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.change(size as usize, Change::Resize(size as usize))
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.step(|image, faults| {
            if is_removed(faults, &self.name) {
                return Ok(());
            }
            let inode = Arc::make_mut(&mut image.inodes[self.inode]);
            let fails = faults.syncs_before_failure == Some(0);
            faults.syncs_before_failure =
                faults.syncs_before_failure.and_then(|n| n.checked_sub(1));
            // As on Linux, a failed sync leaves the writes readable and never tries them again.
            for change in inode.unsynced.drain(..) {
                if !fails || matches!(change, Change::Resize(_)) {
                    change.apply(&mut inode.durable);
                }
            }
            if fails {
                Err(io::Error::other("a failed sync"))
            } else {
                Ok(())
            }
        })
    }
}
