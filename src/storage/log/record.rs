//! A record: one change, as `docs/format.md` lays it out.
//!
//! A fixed header says which optional fields follow, so a record pays only for what it has.

use arrayvec::ArrayVec;
use bytes::{Buf, BufMut};
use strum::FromRepr;

use crate::model::totals::Since;
use crate::model::{
    Addition, Attributes, Expiry, ItemChange, ItemView, Key, KeyspaceChange, Manifests, Mutation,
    Retention, Stamp, is_named_collection,
};

pub const RECORD_HEADER_LEN: usize = 23;
const CHECKSUM_LEN: usize = 4;
const SIZE_END: usize = CHECKSUM_LEN + 4;
/// With every optional field of a fixed length.
pub(super) const LONGEST_HEADER: usize = RECORD_HEADER_LEN + 28;

// Set in the kind's byte.
const DELETED: u8 = 0x40;
const STALE: u8 = 0x80;

// Which optional fields there are, in their order.
const CAS: u8 = 1 << 0;
const FLAGS: u8 = 1 << 1;
const EXPIRY: u8 = 1 << 2;
const BASE: u8 = 1 << 3;
const XATTRS: u8 = 1 << 5;
const KNOWN_FIELDS: u8 = CAS | FLAGS | EXPIRY | BASE | XATTRS;

#[derive(Clone, Copy, PartialEq, Eq, FromRepr)]
#[repr(u8)]
enum Kind {
    Put = 1,
    Delete = 2,
    Flush = 3,
    FlushAt = 4,
    Define = 5,
    Drop = 6,
    DefineIndex = 7,
    DropIndex = 8,
    Amend = 9,
    Append = 10,
    Prepend = 11,
    Quota = 12,
    Stored = 13,
    Retention = 14,
    Create = 15,
    DefineView = 16,
    DropView = 17,
    Keep = 18,
    DefineCollection = 19,
    Manifests = 20,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub keyspace: u32,
    pub stamp: Stamp,
    pub mutation: Mutation<'a>,
}

/// A mutation spread over the fields that all kinds share.
struct Fields<'a> {
    kind: Kind,
    content: ItemView<'a>,
    base: Option<u64>,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    fn of(mutation: Mutation<'a>, stamp: Stamp) -> Fields<'a> {
        let plain = Attributes {
            cas: stamp.0,
            ..Attributes::default()
        };
        let fields = |kind, key, value, attributes, base| {
            let content = ItemView {
                key,
                value,
                xattrs: b"",
                attributes,
            };
            Fields {
                kind,
                content,
                base,
            }
        };
        let named = |kind, name: &'a str| fields(kind, name.as_bytes(), b"", plain, None);
        match mutation {
            Mutation::Item(ItemChange::Put(content)) => Fields {
                kind: Kind::Put,
                content,
                base: None,
            },
            Mutation::Item(ItemChange::Create(content)) => Fields {
                kind: Kind::Create,
                content,
                base: None,
            },
            Mutation::Item(ItemChange::Delete { key }) => {
                fields(Kind::Delete, key, b"", plain, None)
            }
            Mutation::Item(ItemChange::Amend {
                key,
                base,
                attributes,
                addition,
            }) => {
                let (kind, value) = match addition {
                    Addition::Nothing => (Kind::Amend, &b""[..]),
                    Addition::Before(bytes) => (Kind::Prepend, bytes),
                    Addition::After(bytes) => (Kind::Append, bytes),
                };
                fields(kind, key, value, attributes, Some(base))
            }
            Mutation::Keyspace(change) => match change {
                // A path can be longer than a key.
                KeyspaceChange::Define { bucket } if is_named_collection(bucket) => {
                    fields(Kind::DefineCollection, b"", bucket.as_bytes(), plain, None)
                }
                KeyspaceChange::Define { bucket } => named(Kind::Define, bucket),
                KeyspaceChange::Manifests(all) => fields(Kind::Manifests, b"", all, plain, None),
                KeyspaceChange::Quota(bytes) => fields(Kind::Quota, b"", b"", plain, bytes),
                KeyspaceChange::Retention(retention) => {
                    fields(Kind::Retention, b"", b"", plain, Some(retention.to_bits()))
                }
                KeyspaceChange::Stored { segment } => {
                    fields(Kind::Stored, b"", b"", plain, Some(segment))
                }
                KeyspaceChange::Drop => named(Kind::Drop, ""),
                KeyspaceChange::Flush => named(Kind::Flush, ""),
                KeyspaceChange::FlushAt(expiry) => fields(
                    Kind::FlushAt,
                    b"",
                    b"",
                    Attributes { expiry, ..plain },
                    None,
                ),
                KeyspaceChange::DefineIndex {
                    id,
                    name,
                    definition,
                } => {
                    let (name, definition) = (name.as_bytes(), definition.as_bytes());
                    fields(Kind::DefineIndex, name, definition, plain, Some(id))
                }
                KeyspaceChange::DropIndex { name } => named(Kind::DropIndex, name),
                KeyspaceChange::DefineView {
                    id,
                    name,
                    definition,
                    since,
                } => {
                    let (expiry, flags) = (Expiry(since.time), since.horizon);
                    let since = Attributes {
                        expiry,
                        flags,
                        ..plain
                    };
                    fields(
                        Kind::DefineView,
                        name.as_bytes(),
                        definition.as_bytes(),
                        since,
                        Some(id),
                    )
                }
                KeyspaceChange::DropView { id } => {
                    fields(Kind::DropView, b"", b"", plain, Some(id))
                }
                KeyspaceChange::Keep { id, groups } => {
                    fields(Kind::Keep, b"", groups, plain, Some(id))
                }
            },
        }
    }

    /// `None` if they are not what this release would have written.
    #[inline(always)]
    fn mutation(self) -> Option<Mutation<'a>> {
        let ItemView {
            key,
            value,
            attributes,
            ..
        } = self.content;
        let item = |change| (!key.is_empty()).then_some(Mutation::Item(change));
        let amend = |addition| {
            item(ItemChange::Amend {
                key,
                base: self.base?,
                attributes,
                addition,
            })
        };
        let text = |bytes| str::from_utf8(bytes).ok();
        Some(Mutation::Keyspace(match self.kind {
            Kind::Put => return item(ItemChange::Put(self.content)),
            Kind::Create => return item(ItemChange::Create(self.content)),
            Kind::Delete => return item(ItemChange::Delete { key }),
            Kind::Amend => return amend(Addition::Nothing),
            Kind::Append => return amend(Addition::After(value)),
            Kind::Prepend => return amend(Addition::Before(value)),
            // A value is reserved, such as for naming only some of the partitions.
            Kind::Define | Kind::Flush if !value.is_empty() => return None,
            Kind::Define => KeyspaceChange::Define { bucket: text(key)? },
            Kind::DefineCollection => KeyspaceChange::Define {
                bucket: text(value).filter(|it| is_named_collection(it))?,
            },
            Kind::Manifests => {
                Manifests::decode(value).map(|_| KeyspaceChange::Manifests(value))?
            }
            Kind::Quota => KeyspaceChange::Quota(self.base),
            Kind::Retention => KeyspaceChange::Retention(Retention::from_bits(self.base?)),
            Kind::Stored => KeyspaceChange::Stored {
                segment: self.base?,
            },
            Kind::Drop => KeyspaceChange::Drop,
            Kind::Flush => KeyspaceChange::Flush,
            Kind::FlushAt => KeyspaceChange::FlushAt(attributes.expiry),
            Kind::DefineIndex => KeyspaceChange::DefineIndex {
                id: self.base?,
                name: text(key)?,
                definition: text(value)?,
            },
            Kind::DropIndex => KeyspaceChange::DropIndex { name: text(key)? },
            Kind::DefineView => KeyspaceChange::DefineView {
                id: self.base?,
                name: text(key)?,
                definition: text(value)?,
                since: Since {
                    time: attributes.expiry.0,
                    horizon: attributes.flags,
                },
            },
            Kind::DropView => KeyspaceChange::DropView { id: self.base? },
            Kind::Keep => KeyspaceChange::Keep {
                id: self.base?,
                groups: value,
            },
        }))
    }
}

/// A record that is ready to be copied into a batch, so that little is done under the queue's lock.
pub struct Encoded<'a> {
    header: [u8; LONGEST_HEADER],
    header_len: usize,
    pub(super) stamp: Stamp,
    content: ItemView<'a>,
}

impl Encoded<'_> {
    #[inline]
    pub fn size(&self) -> usize {
        let ItemView {
            key, value, xattrs, ..
        } = self.content;
        self.header_len + xattrs.len() + key.len() + value.len()
    }

    /// Leaves the checksum for [`add_checksums`], which runs off the network threads.
    #[inline]
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.reserve(self.size());
        out.extend_from_slice(&self.header[..self.header_len]);
        if !self.content.xattrs.is_empty() {
            out.extend_from_slice(self.content.xattrs);
        }
        out.extend_from_slice(self.content.key);
        out.extend_from_slice(self.content.value);
    }

    /// Whether `other` is a put of the same key and shape, which this one makes needless.
    #[inline]
    pub(super) fn supersedes(&self, other: &[u8]) -> bool {
        // The size, kind, fields, key length and keyspace.
        let shape = CHECKSUM_LEN..RECORD_HEADER_LEN - size_of::<Stamp>();
        other.len() == self.size()
            && self.header[SIZE_END] == Kind::Put as u8
            && self.content.xattrs.is_empty()
            && other[shape.clone()] == self.header[shape]
            && other[self.header_len..].starts_with(self.content.key)
    }
}

impl<'a> Record<'a> {
    pub fn new(keyspace: u32, stamp: Stamp, mutation: Mutation<'a>) -> Record<'a> {
        Record {
            keyspace,
            stamp,
            mutation,
        }
    }

    #[inline(always)]
    pub fn encode(&self) -> Encoded<'a> {
        let Fields {
            kind,
            content,
            base,
        } = Fields::of(self.mutation, self.stamp);
        let attributes = content.attributes;
        let mut header = [0; LONGEST_HEADER];
        let (mut fixed, mut optional) = header.split_at_mut(RECORD_HEADER_LEN);
        let mut present = 0;
        let mut put = |field: u8, is_needed: bool, bytes: &[u8]| {
            if is_needed {
                present |= field;
                optional.put_slice(bytes);
            }
        };
        put(
            CAS,
            attributes.cas != self.stamp.0,
            &attributes.cas.to_le_bytes(),
        );
        put(
            FLAGS,
            attributes.flags != 0,
            &attributes.flags.to_le_bytes(),
        );
        put(
            EXPIRY,
            attributes.expiry != Expiry::NEVER,
            &attributes.expiry.0.to_le_bytes(),
        );
        put(BASE, base.is_some(), &base.unwrap_or(0).to_le_bytes());
        put(
            XATTRS,
            !content.xattrs.is_empty(),
            &(content.xattrs.len() as u32).to_le_bytes(),
        );
        let header_len = LONGEST_HEADER - optional.len();
        let size = header_len + content.xattrs.len() + content.key.len() + content.value.len();
        let marks = (u8::from(attributes.stale) * STALE) | (u8::from(attributes.deleted) * DELETED);
        fixed.put_u32_le(0);
        fixed.put_u32_le(size as u32);
        fixed.put_slice(&[kind as u8 | marks, present, content.key.len() as u8]);
        fixed.put_u32_le(self.keyspace);
        fixed.put_u64_le(self.stamp.0);
        Encoded {
            header,
            header_len,
            stamp: self.stamp,
            content,
        }
    }

    /// The record at the start of `bytes`, whatever its checksum, and its size. `None` if it is
    /// cut short, or is nothing that this release knows.
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Option<(Record<'a>, usize)> {
        let size = size_at(bytes)?;
        let mut rest = bytes.get(SIZE_END..size)?;
        let (kind, present, key_len) = (rest.get_u8(), rest.get_u8(), rest.get_u8());
        let (keyspace, stamp) = (rest.get_u32_le(), Stamp(rest.get_u64_le()));
        // A field that is absent gives `Some(None)`.
        let mut take = |field: u8, len: usize| match present & field {
            0 => Some(None),
            _ => rest.try_get_uint_le(len).ok().map(Some),
        };
        let attributes = Attributes {
            cas: take(CAS, 8)?.unwrap_or(stamp.0),
            flags: take(FLAGS, 4)?.unwrap_or(0) as u32,
            expiry: take(EXPIRY, 4)?.map_or(Expiry::NEVER, |time| Expiry(time as u32)),
            stale: kind & STALE != 0,
            deleted: kind & DELETED != 0,
        };
        let base = take(BASE, 8)?;
        let xattrs_len = take(XATTRS, 4)?.unwrap_or(0);
        let (xattrs, rest) = rest.split_at_checked(xattrs_len as usize)?;
        let (key, value) = rest.split_at_checked(key_len.into())?;
        let fields = Fields {
            kind: Kind::from_repr(kind & !(STALE | DELETED))?,
            content: ItemView {
                key,
                value,
                xattrs,
                attributes,
            },
            base,
        };
        let record = Record {
            keyspace,
            stamp,
            mutation: fields.mutation()?,
        };
        (present & !KNOWN_FIELDS == 0 && record.is_understood()).then_some((record, size))
    }

    /// The default bucket is never dropped, and there must be a next keyspace and a next stamp.
    #[inline]
    pub(super) fn is_understood(&self) -> bool {
        let drops = self.mutation == Mutation::Keyspace(KeyspaceChange::Drop);
        self.keyspace < u32::MAX && self.stamp.0 < 1 << 63 && !(drops && self.keyspace == 0)
    }
}

/// The size that the record at the start of `bytes` claims.
#[inline]
fn size_at(bytes: &[u8]) -> Option<usize> {
    let size = bytes.get(CHECKSUM_LEN..SIZE_END)?.get_u32_le() as usize;
    (size >= RECORD_HEADER_LEN).then_some(size)
}

/// Seeded by the folder's secret, so that a value cannot pass for a record during a repair.
#[inline]
fn checksum(record: &[u8], marker: u64) -> [u8; CHECKSUM_LEN] {
    let mut hasher = crc32fast::Hasher::new_with_initial((marker >> 32) as u32);
    hasher.update(&record[CHECKSUM_LEN..]);
    hasher.finalize().to_le_bytes()
}

pub(super) fn add_checksums(mut records: &mut [u8], marker: u64) {
    while let Some(size) = size_at(records) {
        let record;
        (record, records) = records.split_at_mut(size);
        let checksum = checksum(record, marker);
        record[..CHECKSUM_LEN].copy_from_slice(&checksum);
    }
}

/// The size of the record at the start of `bytes`, if it is whole and its checksum holds.
#[inline]
pub(super) fn intact_size(bytes: &[u8], marker: u64) -> Option<usize> {
    let record = bytes.get(..size_at(bytes)?)?;
    (record[..CHECKSUM_LEN] == checksum(record, marker)).then_some(record.len())
}

/// The records of a batch that has been checked.
#[derive(Clone, Copy)]
pub struct Records<'a>(pub(super) &'a [u8]);

/// Records of one keyspace, each with its key if it is about an item.
pub type Window<'a, const N: usize> = ArrayVec<(Record<'a>, Option<Key<'a>>), N>;

impl<'a> Records<'a> {
    /// Takes the next few that have the same keyspace, so that their items can be prefetched.
    pub fn next_window<const N: usize>(&mut self) -> Option<(u32, Window<'a, N>)> {
        let keyspace = { *self }.next()?.keyspace;
        let (mut window, mut ahead) = (Window::new(), *self);
        while !window.is_full()
            && let Some(record) = ahead.next().filter(|record| record.keyspace == keyspace)
        {
            let key = match record.mutation {
                Mutation::Item(change) => Key::new(change.key()),
                Mutation::Keyspace(_) => None,
            };
            window.push((record, key));
            *self = ahead;
        }
        Some((keyspace, window))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let (record, size) = Record::decode(self.0)?;
        self.0 = &self.0[size..];
        Some(record)
    }
}
