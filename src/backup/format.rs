//! A dump as JSON Lines: a header, a line for each item, and a last line that counts them.

use std::borrow::Cow;
use std::io::{self, BufRead, Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::Item;
use crate::model::{DEFAULT_BUCKET, MAX_KEY_LEN, check_bucket_name};

const FORMAT: &str = "tallyd-dump";
const VERSION: u32 = 1;
/// Room for the names of all the buckets that a server can have.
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
    #[error("the dump has version {0}, and this tallyd reads version {VERSION}")]
    Version(u32),
    #[error("the dump is cut off after {0} items: its last line is missing")]
    CutOff(u64),
    #[error(
        "the dump is incomplete or edited: its last line counts {stated} items, but it holds {found}"
    )]
    Miscounted { stated: u64, found: u64 },
    #[error("line {line}: {cause}")]
    Line { line: u64, cause: String },
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
    #[serde(default)]
    created: String,
    #[serde(default = "only_default")]
    buckets: Vec<String>,
}

fn only_default() -> Vec<String> {
    vec![DEFAULT_BUCKET.into()]
}

/// Any line after the header. A field from a later version is refused, since ignoring it
/// would restore the item wrongly.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    bucket: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flags: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<End>,
}

#[derive(Serialize, Deserialize)]
struct End {
    items: u64,
}

pub struct Writer<W> {
    out: W,
    items: u64,
}

impl<W: Write> Writer<W> {
    pub fn start(out: W, unix_time: u32, buckets: &[String]) -> io::Result<Writer<W>> {
        let created = Timestamp::from_second(unix_time.into()).map_err(io::Error::other)?;
        let mut writer = Writer { out, items: 0 };
        writer.line(&Header {
            format: FORMAT.into(),
            version: VERSION,
            created: created.to_string(),
            buckets: buckets.to_vec(),
        })?;
        Ok(writer)
    }

    pub fn write(&mut self, bucket: &str, item: &Item) -> io::Result<()> {
        let (key, key_base64) = encode(&item.key);
        let (value, value_base64) = encode(&item.value);
        self.items += 1;
        self.line(&Line {
            bucket: (bucket != DEFAULT_BUCKET).then_some(bucket.into()),
            key,
            key_base64,
            value,
            value_base64,
            flags: (item.flags != 0).then_some(item.flags),
            expires: item.expires,
            end: None,
        })
    }

    pub fn items(&self) -> u64 {
        self.items
    }

    /// Marks the dump as complete, and returns the number of items.
    pub fn finish(mut self) -> io::Result<u64> {
        let end = Some(End { items: self.items });
        self.line(&Line {
            end,
            ..Line::default()
        })?;
        self.out.flush()?;
        Ok(self.items)
    }

    fn line(&mut self, line: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.out, line)?;
        self.out.write_all(b"\n")
    }
}

/// As text or else as base64. JSON leaves some control characters raw, which a terminal obeys.
fn encode(bytes: &[u8]) -> (Option<Cow<'_, str>>, Option<String>) {
    let is_unprintable = |c: char| c.is_control() && !matches!(c, '\t' | '\r' | '\n');
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(is_unprintable) => (Some(text.into()), None),
        _ => (None, Some(BASE64_STANDARD.encode(bytes))),
    }
}

fn decode(name: &str, text: Option<Cow<str>>, base64: Option<String>) -> Result<Vec<u8>, String> {
    match (text, base64) {
        (Some(text), None) => Ok(text.into_owned().into()),
        (None, Some(base64)) => BASE64_STANDARD
            .decode(base64)
            .map_err(|error| format!("{name}_base64: {error}")),
        _ => Err(format!("expected exactly one of {name} and {name}_base64")),
    }
}

impl Line<'_> {
    fn into_item(self) -> Result<Item, String> {
        let key = decode("key", self.key, self.key_base64)?;
        if !(1..=MAX_KEY_LEN).contains(&key.len()) {
            return Err(format!("a key must have 1 to {MAX_KEY_LEN} bytes"));
        }
        if self.expires == Some(0) {
            return Err("expires is a Unix time; leave it out for never".into());
        }
        Ok(Item {
            key,
            value: decode("value", self.value, self.value_base64)?,
            flags: self.flags.unwrap_or(0),
            expires: self.expires,
        })
    }
}

pub struct Reader<R> {
    source: R,
    /// Sorted.
    buckets: Vec<String>,
    line: Vec<u8>,
    line_number: u64,
    items: u64,
}

impl<R: BufRead> Reader<R> {
    pub fn start(source: R) -> Result<Reader<R>, Error> {
        let mut reader = Reader {
            source,
            buckets: Vec::new(),
            line: Vec::new(),
            line_number: 0,
            items: 0,
        };
        if !reader.advance(MAX_HEADER_LEN)? {
            return Err(Error::Empty);
        }
        match serde_json::from_slice::<Header>(&reader.line) {
            Ok(header) if header.format != FORMAT => Err(Error::NotADump),
            Ok(header) if header.version != VERSION => Err(Error::Version(header.version)),
            Ok(header) => reader.with_buckets(header.buckets),
            Err(error) if memmem::find(&reader.line, FORMAT.as_bytes()).is_some() => {
                Err(reader.bad_json(&error))
            }
            Err(_) => Err(Error::NotADump),
        }
    }

    fn with_buckets(mut self, mut buckets: Vec<String>) -> Result<Reader<R>, Error> {
        let checked = buckets.iter().try_for_each(|name| check_bucket_name(name));
        checked.map_err(|refusal| self.fault(&refusal.to_string()))?;
        buckets.sort();
        self.buckets = buckets;
        Ok(self)
    }

    pub fn buckets(&self) -> &[String] {
        &self.buckets
    }

    /// An item and its bucket. Gives `None` only once the dump has proved complete.
    pub fn next_item(&mut self) -> Result<Option<(&str, Item)>, Error> {
        if !self.advance(MAX_LINE_LEN)? {
            return Err(Error::CutOff(self.items));
        }
        let line: Line =
            serde_json::from_slice(&self.line).map_err(|error| self.bad_json(&error))?;
        let Some(End { items: stated }) = line.end else {
            self.items += 1;
            let name = line.bucket.as_deref().unwrap_or(DEFAULT_BUCKET);
            let index = self.buckets.binary_search_by_key(&name, String::as_str);
            let index =
                index.map_err(|_| self.fault("its bucket is not among the first line's"))?;
            let item = line.into_item().map_err(|cause| self.fault(&cause))?;
            return Ok(Some((&self.buckets[index], item)));
        };
        let found = self.items;
        if stated != found {
            return Err(Error::Miscounted { stated, found });
        }
        if self.advance(MAX_HEADER_LEN)? {
            return Err(self.fault("more follows the end of the dump; restore one dump at a time"));
        }
        Ok(None)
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
                return Err(self.fault("longer than any item's line"));
            }
            if len == 0 || !self.line.trim_ascii().is_empty() {
                return Ok(len > 0);
            }
        }
    }

    fn bad_json(&self, error: &serde_json::Error) -> Error {
        if error.is_eof() && !self.line.ends_with(b"\n") {
            return Error::CutOff(self.items);
        }
        self.fault(&error.to_string().replace("line 1 ", ""))
    }

    fn fault(&self, cause: &str) -> Error {
        let cause = cause.replace(char::is_control, "\u{fffd}");
        Error::Line {
            line: self.line_number,
            cause,
        }
    }
}
