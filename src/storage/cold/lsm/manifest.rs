//! The file that says which tables make up a tree. Replacing it is what publishes a change.

use std::fs;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::{Buf, BufMut};

use super::folder::{Folder, MANIFEST, TableName};
use super::layers::{Layer, Layers, Part};
use super::table::TableFile;
use crate::storage::cold::error::{ColdError, InFile, Result};
use crate::storage::cold::varint;

/// The magic, and the version of this file and of the tables.
const HEADER: &[u8] = b"tallycld\x01";
const NEXT_MANIFEST: &str = "manifest.next";

/// The new manifest is durable once the folder is synced. After an error, the old one stands.
pub fn replace(tree: &Layers) -> Result<()> {
    let (folder, bytes) = (&tree.folder, encode(tree));
    let next = folder.path.join(NEXT_MANIFEST);
    let write = || {
        let mut file = fs::File::create(&next)?;
        file.write_all(&bytes)?;
        file.sync_all()?;
        fs::rename(&next, folder.path.join(MANIFEST))
    };
    write()
        .inspect_err(|_| drop(fs::remove_file(&next)))
        .in_file(&next)?;
    folder.bytes_written.fetch_add(bytes.len() as u64, Relaxed);
    Ok(())
}

pub fn read(folder: &Arc<Folder>) -> Result<Layers> {
    let path = folder.path.join(MANIFEST);
    let bytes = fs::read(&path).in_file(&path)?;
    match bytes.split_last_chunk() {
        Some((body, sum)) if !body.is_empty() && crc32fast::hash(body).to_le_bytes() == *sum => {
            decode(folder, body).in_file(&path)
        }
        _ => Err(ColdError::damaged(&path, "it fails its checksum")),
    }
}

fn encode(tree: &Layers) -> Vec<u8> {
    let mut out = HEADER.to_vec();
    varint::put(&mut out, tree.garbage);
    for layer in &tree.layers {
        out.put_u8(layer.is_sinking.into());
        varint::put(&mut out, layer.parts.len() as u64);
        for Part { file, start } in &layer.parts {
            for number in [
                file.name.recency,
                file.name.id,
                file.disk_bytes,
                file.entry_bytes,
                file.largest_entry,
            ] {
                varint::put(&mut out, number);
            }
            out.put_u128_le(file.checksum);
            varint::put_bytes(&mut out, start);
            varint::put_bytes(&mut out, &file.last_key);
        }
    }
    out.put_u32_le(crc32fast::hash(&out));
    out
}

fn decode(folder: &Arc<Folder>, body: &[u8]) -> Option<Layers> {
    let input = &mut body.strip_prefix(HEADER)?;
    let mut tree = Layers::empty(folder.clone());
    tree.garbage = varint::take(input)?;
    while let Ok(is_sinking) = input.try_get_u8() {
        let parts = (0..varint::take(input)?).map(|_| decode_part(folder, input));
        tree.layers.push(Layer {
            parts: parts.collect::<Option<_>>()?,
            is_sinking: is_sinking != 0,
        });
    }
    Some(tree)
}

fn decode_part(folder: &Arc<Folder>, input: &mut &[u8]) -> Option<Part> {
    let (recency, id) = (varint::take(input)?, varint::take(input)?);
    let mut file = TableFile::new(folder, TableName { recency, id }, true);
    folder.number_above(file.name);
    file.disk_bytes = varint::take(input)?;
    file.entry_bytes = varint::take(input)?;
    file.largest_entry = varint::take(input)?;
    file.checksum = input.try_get_u128_le().ok()?;
    let start = varint::take_bytes(input)?.into();
    file.last_key = varint::take_bytes(input)?.into();
    Some(Part {
        file: Arc::new(file),
        start,
    })
}
