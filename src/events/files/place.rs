//! How far each file has been stored, kept in a folder between runs.

use std::fs::{self, DirBuilder, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::fingerprint::Fingerprint;
use super::name::name_of;
use crate::events::input::Bookmark;
use crate::model::Source;

/// Belongs to one text, wherever rotation takes it. A file that starts anew gets a new one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub source: Source,
    /// The path under which the text was found, from [`full_path`].
    pub(super) path: String,
    pub(super) stamp: Stamp,
    /// Whether the file was read to its end when it had that stamp.
    pub(super) is_finished: bool,
    pub(super) fingerprint: Fingerprint,
    pub(super) bookmark: Bookmark,
}

/// Changes when a file does. It has no device, whose number can change with each boot.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub inode: u64,
    pub len: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Stamp {
        Stamp {
            inode: metadata.ino(),
            len: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
        }
    }
}

impl Place {
    pub(super) fn new(path: String) -> Place {
        Place {
            source: uuid::Uuid::new_v4().into_bytes(),
            path,
            stamp: Stamp::default(),
            is_finished: false,
            fingerprint: Fingerprint::default(),
            bookmark: Bookmark::default(),
        }
    }
}

/// The same however the path is spelled. A last link is not followed, since rotation may move it.
pub(super) fn full_path(path: &Path) -> String {
    let mut full = std::path::absolute(path).unwrap_or(path.into());
    let mut existing = full.ancestors().skip(1);
    if let Some((folder, real)) = existing.find_map(|it| Some((it, it.canonicalize().ok()?))) {
        full = real.join(full.strip_prefix(folder).unwrap_or(&full));
    }
    full.to_string_lossy().into()
}

#[derive(Serialize, Deserialize)]
struct Saved {
    servers: Vec<String>,
    bucket: String,
    place: Place,
}

/// The places for one bucket of one server or cluster, each in a file named after its source.
pub struct SavedPlaces {
    folder: PathBuf,
    servers: Vec<String>,
    bucket: String,
    locks: Vec<File>,
}

impl SavedPlaces {
    pub fn open(folder: PathBuf, servers: &[String], bucket: &str) -> io::Result<SavedPlaces> {
        (DirBuilder::new().recursive(true).mode(0o700)).create(&folder)?;
        let mut servers: Vec<_> = (servers.iter())
            .map(|server| server.to_lowercase().replace("localhost:", "127.0.0.1:"))
            .collect();
        servers.sort();
        Ok(SavedPlaces {
            folder,
            servers,
            bucket: bucket.into(),
            locks: Vec::new(),
        })
    }

    /// Keeps other processes from reading the file into the same bucket, until this one ends.
    pub fn lock(&mut self, path: &Path) -> io::Result<()> {
        let what = format!("{:?}", (&self.servers, &self.bucket, full_path(path)));
        let name = hex::encode(&Sha256::digest(what)[..16]);
        let lock = File::create(self.folder.join(name).with_extension("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => error,
            TryLockError::WouldBlock => io::Error::other(format!(
                "{} is named twice, or another tallyd ingest is reading it",
                name_of(path)
            )),
        })?;
        self.locks.push(lock);
        Ok(())
    }

    /// One server in common is enough, so that a cluster's list of them can change.
    pub fn load(&self) -> io::Result<Vec<Place>> {
        let mut places = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if path
                .extension()
                .is_none_or(|extension| extension != "place")
            {
                continue;
            }
            let json = match fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                json => json?,
            };
            let saved: Saved = serde_json::from_slice(&json).map_err(|error| {
                io::Error::other(format!(
                    "{} is damaged ({error}); remove it, and its file is read again from the start",
                    name_of(&path)
                ))
            })?;
            let is_ours = |server| self.servers.contains(server);
            if saved.bucket == self.bucket && saved.servers.iter().any(is_ours) {
                places.push(saved.place);
            }
        }
        Ok(places)
    }

    /// Atomic and synced.
    pub fn save(&self, place: Place) -> io::Result<()> {
        let path = self.path_of(place.source);
        let saved = Saved {
            servers: self.servers.clone(),
            bucket: self.bucket.clone(),
            place,
        };
        let partial = path.with_extension("partial");
        let mut file = File::create(&partial)?;
        file.write_all(&serde_json::to_vec(&saved)?)?;
        file.sync_data()?;
        fs::rename(partial, path)?;
        File::open(&self.folder)?.sync_all()
    }

    pub fn remove(&self, source: Source) -> io::Result<()> {
        match fs::remove_file(self.path_of(source)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    fn path_of(&self, source: Source) -> PathBuf {
        (self.folder.join(hex::encode(source))).with_extension("place")
    }
}
