//! A small value that is kept in two files.
//!
//! They are overwritten in place and in turn, which works on a full disk, and leaves one intact
//! after any crash.

use std::io::{self, ErrorKind};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::log::Disk;

pub struct TwinFile {
    /// The first is trusted if it is intact.
    pub names: [&'static str; 2],
    pub magic: &'static [u8; 8],
}

impl TwinFile {
    /// `None` if it has never been written.
    pub fn read<T: DeserializeOwned>(&self, disk: &dyn Disk) -> io::Result<Option<T>> {
        let [first, spare] = self.names;
        let content = match self.content_of(disk, first)? {
            None => self.content_of(disk, spare)?,
            intact => intact,
        };
        // The spare is made first, so a crash can leave it torn and alone.
        if content.is_none() && !disk.list()?.iter().any(|name| name == first) {
            return Ok(None);
        }
        let value = content.and_then(|content| postcard::from_bytes(&content).ok());
        value.map(Some).ok_or_else(|| {
            io::Error::other(format!(
                "{} is damaged, or is from a later release",
                disk.path(first).display()
            ))
        })
    }

    pub fn write(&self, disk: &dyn Disk, value: &impl Serialize) -> io::Result<()> {
        let content = postcard::to_stdvec(value).map_err(io::Error::other)?;
        let header = [content.len() as u32, crc32fast::hash(&content)].map(u32::to_le_bytes);
        let bytes = [self.magic, header.as_flattened(), &content].concat();
        let (present, mut order) = (disk.list()?, self.names);
        let exists = |name| present.iter().any(|other| other == name);
        let is_intact = |name| self.content_of(disk, name).map(|it| it.is_some());
        if is_intact(order[0])? || !is_intact(order[1])? {
            order.reverse();
        }
        for name in order {
            let file = if exists(name) {
                disk.open(name)?
            } else {
                disk.create(name)?
            };
            file.write(0, &bytes)?;
            file.sync()?;
            if !exists(name) {
                disk.sync()?;
            }
        }
        Ok(())
    }

    pub fn erase(&self, disk: &dyn Disk) -> io::Result<()> {
        let present = disk.list()?;
        let mut names =
            (self.names.iter().rev()).filter(|name| present.iter().any(|it| it == *name));
        names.try_for_each(|name| disk.remove(name).and_then(|()| disk.sync()))
    }

    /// `None` unless the file is intact.
    fn content_of(&self, disk: &dyn Disk, name: &str) -> io::Result<Option<Vec<u8>>> {
        let file = match disk.open(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let mut bytes = vec![0; file.size()? as usize];
        file.read(0, &mut bytes)?;
        let parse = || {
            let (len, rest) = bytes.strip_prefix(self.magic)?.split_first_chunk()?;
            let (checksum, rest) = rest.split_first_chunk()?;
            let content = rest.get(..u32::from_le_bytes(*len) as usize)?;
            (crc32fast::hash(content).to_le_bytes() == *checksum).then(|| content.to_vec())
        };
        Ok(parse())
    }
}

/// Where a single node keeps its [`Users`](crate::model::access::Users).
pub const USERS_FILE: TwinFile = TwinFile {
    names: ["users", "users.spare"],
    magic: b"tallyus1",
};
