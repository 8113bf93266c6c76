//! The attributes that are worked out for each read, and the macros that stand for values which only
//! the server knows.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::fault::Fault;
use super::lookup::{Document, Lookup};
use super::path::{self, Step};
use crate::model::{ItemView, Stamp, xattrs};

const DOCUMENT: &str = "$document";
const PARTITION: &str = "$vbucket";
const NAMES: &str = "$XTOC";
const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// The name of the attribute that a path leads into. `None` if it starts with no name.
pub fn attribute_name(path: &[u8]) -> Result<Option<String>, Fault> {
    Ok(match path::parse(path)?.into_iter().next() {
        Some(Step::Name(name)) => Some(name),
        _ => None,
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Virtual {
    Document {
        /// Whether it has the fields that take a pass over the value.
        describes_value: bool,
    },
    Partition,
    Names,
}

impl Virtual {
    /// The attribute of that name, with at least the fields that `path` can lead to.
    pub fn named(name: &str, path: &[u8]) -> Result<Virtual, Fault> {
        match name {
            DOCUMENT => Ok(Virtual::Document {
                // These are what an SDK's get asks for when it wants the expiry.
                describes_value: !matches!(path, b"$document.flags" | b"$document.exptime"),
            }),
            PARTITION => Ok(Virtual::Partition),
            NAMES => Ok(Virtual::Names),
            _ => Err(Fault::UnknownVirtual),
        }
    }

    /// `body` is the item's value, and `now` the Unix time of whatever gives it its CAS.
    pub fn look_up(
        self,
        (item, body, now): (ItemView, &Document, u32),
        lookup: Lookup,
        path: &[u8],
    ) -> Result<Vec<u8>, Fault> {
        let root = match self {
            Virtual::Document { describes_value } => {
                json!({ DOCUMENT: describe(item, describes_value.then_some(body)) })
            }
            Virtual::Partition => {
                json!({ PARTITION: { "HLC": { "now": now.to_string(), "mode": "real" } } })
            }
            Virtual::Names => json!({ NAMES: xattrs::names(item.xattrs) }),
        };
        let root = root.to_string();
        let answer = Document::new(root.as_bytes()).look_up(lookup, path);
        answer.map(Cow::into_owned)
    }
}

/// An item keeps no sequence number, revision or time of its own. Its CAS serves as all three.
fn describe(item: ItemView, body: Option<&Document>) -> Value {
    let attributes = item.attributes;
    // A tombstone's expiry is only the time of its purge.
    let expiry = attributes
        .expiry
        .unix_time()
        .filter(|_| !attributes.deleted);
    let mut fields = json!({ "exptime": expiry.unwrap_or(0), "flags": attributes.flags });
    if let Some(body) = body {
        let mut datatype = vec![if body.is_json() { "json" } else { "raw" }];
        if !item.xattrs.is_empty() {
            datatype.retain(|&word| word != "raw");
            datatype.push("xattr");
        }
        fields["CAS"] = hex(attributes.cas).into();
        fields["seqno"] = hex(attributes.cas).into();
        fields["revid"] = attributes.cas.to_string().into();
        fields["last_modified"] = (attributes.cas / NANOS_PER_SECOND).to_string().into();
        fields["deleted"] = attributes.deleted.into();
        fields["datatype"] = datatype.into();
        fields["value_bytes"] = item.value.len().into();
        fields["value_crc32c"] = checksum(item.value).into();
    }
    fields
}

fn hex(number: u64) -> String {
    format!("{number:#018x}")
}

fn checksum(value: &[u8]) -> String {
    format!("{:#010x}", crc32c::crc32c(value))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Macro<'a> {
    Cas,
    SequenceNumber,
    /// Of the value that the change leaves.
    Checksum,
    /// What this path into `$document` led to before the change.
    Before(&'a [u8]),
}

impl<'a> Macro<'a> {
    /// No macro expands to more.
    pub(super) const MAX_LEN: usize = 512;

    pub fn parse(value: &'a [u8]) -> Option<Macro<'a>> {
        match value.strip_prefix(b"\"${")?.strip_suffix(b"}\"")? {
            b"Mutation.CAS" => Some(Macro::Cas),
            b"Mutation.seqno" => Some(Macro::SequenceNumber),
            b"Mutation.value_crc32c" => Some(Macro::Checksum),
            path if path.starts_with(DOCUMENT.as_bytes()) => Some(Macro::Before(path)),
            _ => None,
        }
    }

    /// The JSON text that it stands for, in a change from `old` to the value `new`.
    pub(super) fn expand(self, old: ItemView, new: &[u8], stamp: Stamp) -> Result<Vec<u8>, Fault> {
        let text = match self {
            // Couchbase has always written this one with its bytes reversed, and clients undo that.
            Macro::Cas => hex(stamp.0.swap_bytes()),
            Macro::SequenceNumber => hex(stamp.0),
            Macro::Checksum => checksum(new),
            Macro::Before(path) => {
                let found = (old, &Document::new(old.value), 0);
                let answer = Virtual::named(DOCUMENT, path)?.look_up(found, Lookup::Get, path);
                return answer.map_err(|_| Fault::UnknownMacro);
            }
        };
        Ok(format!("\"{text}\"").into())
    }
}
