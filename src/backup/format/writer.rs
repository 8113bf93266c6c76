//! Writes a dump.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::lines::{FORMAT, Header, Line, VERSION};
use crate::backup::item::Item;
use crate::client::display::printable;
use crate::protocol::catalog::CatalogEntry;
use crate::protocol::kept::KeptPage;

pub struct Writer<W> {
    out: W,
    items: u64,
    kept_lines: u64,
}

impl<W: Write> Writer<W> {
    /// Writes the header and the catalog.
    pub fn start(out: W, unix_time: u32, catalog: &[CatalogEntry]) -> io::Result<Writer<W>> {
        let created = Timestamp::from_second(unix_time.into()).map_err(io::Error::other)?;
        let mut writer = Writer {
            out,
            items: 0,
            kept_lines: 0,
        };
        writer.line(&Header {
            format: FORMAT.into(),
            version: VERSION,
            created: created.to_string(),
            catalog_lines: catalog.len() as u64,
        })?;
        for entry in catalog {
            writeln!(writer.out, "{}", printable(&entry.to_string()))?;
        }
        Ok(writer)
    }

    pub fn write(&mut self, bucket: &str, item: &Item) -> io::Result<()> {
        self.items += 1;
        self.line(&Line::of_item(bucket, item))
    }

    pub fn write_kept(&mut self, bucket: &str, view: &str, page: &KeptPage) -> io::Result<()> {
        self.kept_lines += 1;
        self.line(&Line::of_kept(bucket, view, page))
    }

    pub fn items(&self) -> u64 {
        self.items
    }

    /// Marks the dump as complete, and returns the number of items.
    pub fn finish(mut self) -> io::Result<u64> {
        self.line(&Line::of_end(self.items + self.kept_lines))?;
        self.out.flush()?;
        Ok(self.items)
    }

    fn line(&mut self, line: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.out, line)?;
        self.out.write_all(b"\n")
    }
}
