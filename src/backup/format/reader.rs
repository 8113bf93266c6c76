//! Reads a dump of any version, and checks that it is whole.

use std::io::{self, BufRead, Read};
use std::mem;

use memchr::memmem;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::lines::{End, FORMAT, Header, HeaderOfVersion1, Line, Signature, VERSION};
use crate::backup::catalog::Catalog;
use crate::backup::item::Entry;
use crate::client::display::printable;
use crate::model::DEFAULT_BUCKET;
use crate::protocol::catalog::CatalogEntry;

/// Room for the names of all the buckets that a server can have, which version 1 puts there.
const MAX_HEADER_LEN: u64 = 128 * 1024;
/// The largest value that a server can hold, 1 GiB, with every byte escaped.
const MAX_LINE_LEN: u64 = (2 << 30) + 4096;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read it: {0}")]
    Io(#[from] io::Error),
    #[error("it is empty, so the dump was cut off or never ran")]
    Empty,
    #[error("this is not a dump: it does not start with {{\"format\":\"{FORMAT}\"")]
    NotADump,
    #[error("the dump has version {0}, and this tallyd reads versions 1 to {VERSION}")]
    Version(u32),
    #[error("the dump is cut off after {0} items: its last line is missing")]
    CutOff(u64),
    #[error(
        "the dump is incomplete or edited: its last line counts {stated} items, but it holds {found}"
    )]
    Miscounted { stated: u64, found: u64 },
    #[error(
        "the dump is incomplete or edited: its first line counts {stated} catalog lines, but it holds {found}"
    )]
    CatalogMiscounted { stated: u64, found: u64 },
    #[error("line {line}: {cause}")]
    Line { line: u64, cause: String },
}

pub struct Reader<R> {
    source: R,
    catalog: Catalog,
    line: Vec<u8>,
    line_number: u64,
    /// `line` was read to find the catalog's end, and is the next to be parsed.
    has_read_ahead: bool,
    items: u64,
}

impl<R: BufRead> Reader<R> {
    /// Reads the header and the catalog.
    pub fn start(source: R) -> Result<Reader<R>, Error> {
        let mut reader = Reader {
            source,
            catalog: Catalog::default(),
            line: Vec::new(),
            line_number: 0,
            has_read_ahead: false,
            items: 0,
        };
        match reader.read_version()? {
            1 => {
                for name in reader.parse::<HeaderOfVersion1>()?.buckets {
                    reader.add_to_catalog(CatalogEntry::plain_bucket(name))?;
                }
            }
            VERSION => reader.read_catalog(reader.parse::<Header>()?.catalog_lines)?,
            other => return Err(Error::Version(other)),
        }
        Ok(reader)
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn into_catalog(self) -> Catalog {
        self.catalog
    }

    /// What a line holds, and its bucket. Gives `None` only once the dump has proved complete.
    pub fn next_entry(&mut self) -> Result<Option<(&str, Entry)>, Error> {
        if !mem::take(&mut self.has_read_ahead) {
            self.read_body_line()?;
        }
        let mut line = match self.parse::<Line>() {
            Err(_) if self.is_catalog_line() => {
                self.parse::<CatalogEntry>()?;
                return Err(self.bad_line("catalog lines belong before the items, in version 2"));
            }
            parsed => parsed?,
        };
        if let Some(End { items }) = line.end {
            return self.check_end(items).map(|()| None);
        }
        self.items += 1;
        let bucket = (self.catalog).bucket(line.bucket.as_deref().unwrap_or(DEFAULT_BUCKET));
        let entry = bucket.and_then(|bucket| match line.kept.take() {
            Some(kept) => {
                let (view, page) = kept.into_page()?;
                self.catalog.check_view(bucket, &view)?;
                Ok((bucket, Entry::Kept(view, page)))
            }
            None => Ok((bucket, Entry::Item(line.into_item()?))),
        });
        entry.map(Some).map_err(|cause| self.bad_line(&cause))
    }

    fn read_version(&mut self) -> Result<u32, Error> {
        if !self.advance(MAX_HEADER_LEN)? {
            return Err(Error::Empty);
        }
        match self.parse::<Signature>() {
            Ok(signature) if signature.format == FORMAT => Ok(signature.version),
            Err(error) if memmem::find(&self.line, FORMAT.as_bytes()).is_some() => Err(error),
            _ => Err(Error::NotADump),
        }
    }

    fn read_catalog(&mut self, stated: u64) -> Result<(), Error> {
        let mut found = 0;
        self.read_body_line()?;
        while self.is_catalog_line() {
            self.add_to_catalog(self.parse()?)?;
            found += 1;
            self.read_body_line()?;
        }
        self.has_read_ahead = true;
        if found != stated {
            // If a damaged line ended the catalog early, that is the cause to name.
            self.parse::<Line>()?;
            return Err(Error::CatalogMiscounted { stated, found });
        }
        Ok(())
    }

    fn is_catalog_line(&self) -> bool {
        #[derive(Deserialize)]
        struct Tagged {
            catalog: Option<IgnoredAny>,
        }
        self.parse()
            .is_ok_and(|line: Tagged| line.catalog.is_some())
    }

    fn add_to_catalog(&mut self, entry: CatalogEntry) -> Result<(), Error> {
        let added = self.catalog.add(entry);
        added.map_err(|cause| self.bad_line(&cause))
    }

    fn check_end(&mut self, stated: u64) -> Result<(), Error> {
        let found = self.items;
        if stated != found {
            return Err(Error::Miscounted { stated, found });
        }
        if self.advance(MAX_HEADER_LEN)? {
            return Err(
                self.bad_line("more follows the end of the dump; restore one dump at a time")
            );
        }
        Ok(())
    }

    /// Reads a line that must be there, as the end has not yet been seen.
    fn read_body_line(&mut self) -> Result<(), Error> {
        match self.advance(MAX_LINE_LEN)? {
            true => Ok(()),
            false => Err(Error::CutOff(self.items)),
        }
    }

    /// Reads the next line that is not blank, and returns whether there was one.
    fn advance(&mut self, limit: u64) -> Result<bool, Error> {
        loop {
            self.line.clear();
            self.line_number += 1;
            let len = (&mut self.source)
                .take(limit)
                .read_until(b'\n', &mut self.line)?;
            if len as u64 == MAX_LINE_LEN {
                return Err(self.bad_line("longer than any item's line"));
            }
            if len == 0 || !self.line.trim_ascii().is_empty() {
                return Ok(len > 0);
            }
        }
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_slice(&self.line).map_err(|error| {
            if error.is_eof() && !self.line.ends_with(b"\n") {
                return Error::CutOff(self.items);
            }
            // serde was given this line alone, so its own line number would mislead.
            self.bad_line(&error.to_string().replace("line 1 ", ""))
        })
    }

    fn bad_line(&self, cause: &str) -> Error {
        Error::Line {
            line: self.line_number,
            cause: printable(cause),
        }
    }
}
