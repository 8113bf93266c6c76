//! An open file, whose text can be read from any offset.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;

use super::fingerprint::{Ends, HEAD_LEN, TAIL_LEN, keep_tail};
use super::place::{Place, Stamp};
use crate::events::input::{as_utf8, decompressed};

/// What a read fails with once the file has been truncated. NFS gives it too, with the same cure.
pub const STALE: ErrorKind = ErrorKind::StaleNetworkFileHandle;

/// A file's device and inode.
pub type FileId = (u64, u64);

#[derive(Clone)]
pub struct LogFile {
    pub path: PathBuf,
    pub file: Arc<File>,
    pub id: FileId,
    pub stamp: Stamp,
    /// The start of its text.
    pub head: Vec<u8>,
    /// Whether its bytes are its text, with no compression or encoding to undo.
    pub is_plain: bool,
    encoding: Option<&'static Encoding>,
}

impl LogFile {
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> io::Result<LogFile> {
        // Opening a named pipe would wait for its writer.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other(
                "--follow and --resume need a regular file",
            ));
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let mut log = LogFile {
            path: path.into(),
            file: file.into(),
            id: (metadata.dev(), metadata.ino()),
            stamp: Stamp::from(&metadata),
            head: Vec::new(),
            is_plain: false,
            encoding,
        };
        let mut text = log.text_from(0, false)?.take(HEAD_LEN as u64);
        // Damage further on is met again, once that before it has been stored.
        if let Err(error) = text.read_to_end(&mut log.head)
            && log.head.is_empty()
        {
            return Err(error);
        }
        let mut raw = vec![0; log.head.len()];
        log.is_plain =
            encoding.is_none() && log.file.read_exact_at(&mut raw, 0).is_ok() && raw == log.head;
        Ok(log)
    }

    /// If it `waits`, the file's end is [`ErrorKind::WouldBlock`].
    pub fn text_from(&self, offset: u64, waits: bool) -> io::Result<Box<dyn Read + Send>> {
        let mut raw = Watched {
            file: self.file.clone(),
            offset: 0,
            head: Vec::new(),
            tail: Vec::new(),
            waits,
        };
        if self.is_plain {
            (raw.offset, raw.head) = (offset, self.head.clone());
            raw.tail = raw.bytes_before(offset, offset.min(TAIL_LEN as u64) as usize)?;
            return Ok(Box::new(raw));
        }
        let mut text = as_utf8(decompressed(raw)?, self.encoding);
        io::copy(&mut (&mut text).take(offset), &mut io::sink())?;
        Ok(Box::new(text))
    }

    /// The ends of its first `len` bytes of text.
    pub fn ends(&self, len: u64) -> io::Result<Ends> {
        let mut tail = vec![0; len.min(TAIL_LEN as u64) as usize];
        (self.text_from(len - tail.len() as u64, false)?).read_exact(&mut tail)?;
        let head = self.head[..len.min(self.head.len() as u64) as usize].into();
        Ok(Ends { len, head, tail })
    }

    /// The place of a text that has not been seen before. It knows the file again from the start,
    /// since that can be rotated before its turn comes.
    pub fn new_place(&self, path: &str) -> Place {
        let mut ends = Ends::default();
        ends.extend(&self.head);
        Place {
            stamp: self.stamp,
            fingerprint: ends.fingerprint(),
            ..Place::new(path.into())
        }
    }

    pub fn is_finished(&self, place: &Place) -> bool {
        place.is_finished && place.stamp == self.stamp
    }

    /// Whether its text starts with that which had been read at `place`.
    pub fn holds(&self, place: &Place) -> bool {
        let known = &place.fingerprint;
        let has_tail = || (self.ends(known.len)).is_ok_and(|ends| known.has_tail(&ends.tail));
        known.has_head(&self.head) && (self.is_finished(place) || has_tail())
    }
}

/// Checks after each read that the file's start and the bytes before the read are still there. Its
/// length would not show that it was truncated and has grown again.
struct Watched {
    file: Arc<File>,
    offset: u64,
    head: Vec<u8>,
    tail: Vec<u8>,
    waits: bool,
}

impl Watched {
    fn bytes_before(&self, end: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        match self.file.read_exact_at(&mut bytes, end - len as u64) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(truncated()),
            read => read.map(|()| bytes),
        }
    }
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read_at(buffer, self.offset)?;
        for (end, known) in [
            (self.head.len() as u64, &self.head),
            (self.offset, &self.tail),
        ] {
            if self.bytes_before(end, known.len())? != *known {
                return Err(truncated());
            }
        }
        if len == 0 && self.waits && !buffer.is_empty() {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.offset += len as u64;
        keep_tail(&mut self.tail, &buffer[..len]);
        Ok(len)
    }
}

fn truncated() -> io::Error {
    io::Error::new(STALE, "it was truncated while it was being read")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_rewritten_before_its_first_read_is_another_file() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        fs::write(&path, "first\n").unwrap();
        let first = LogFile::open(&path, None).unwrap();
        let (place, mut text) = (first.new_place(""), first.text_from(0, true).unwrap());
        assert!(first.holds(&place));
        fs::write(&path, "second\n").unwrap();
        assert_eq!(text.read(&mut [0; 64]).unwrap_err().kind(), STALE);
        assert!(!LogFile::open(&path, None).unwrap().holds(&place));
    }
}
