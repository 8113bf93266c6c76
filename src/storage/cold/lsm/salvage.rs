//! Saves what can be read of a damaged tree.
//!
//! | Damage | What is done |
//! | --- | --- |
//! | A table's index, filter or trailer | The table is rewritten, and nothing is lost |
//! | A block of entries | The table is rewritten without it |
//! | A table is missing or cut short | Its keys from there on are lost |
//! | The manifest | Every table in the folder is rewritten, and ordered by its name |

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, io};

use lsm_tree::coding::Decode;
use lsm_tree::file::MAGIC_BYTES;
use lsm_tree::table::block::decoder::ParsedItem;
use lsm_tree::table::block::{BlockType, Header};
use lsm_tree::table::{Block, DataBlock};

use super::folder::{self, Folder, MANIFEST, TableName};
use super::layers::{Layer, Layers, Part};
use super::manifest;
use super::output::{COMPRESSION, Output};
use super::table::Entry;
use crate::storage::cold::error::{InFile, Result};
use crate::storage::cold::layout::describe;
use crate::storage::cold::tree::Bytes;

#[derive(Debug, Default)]
pub struct Repair {
    pub losses: Vec<Loss>,
    /// Copies of the files that were replaced.
    pub originals: Vec<PathBuf>,
}

#[derive(Debug)]
pub enum Loss {
    /// What the file held from one tree key to another.
    Entries {
        file: PathBuf,
        from: Bytes,
        to: Bytes,
    },
    Manifest(PathBuf),
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Loss::Entries { file, from, to } => {
                let (file, from, to) = (file.display(), describe(from), describe(to));
                write!(f, "{file}: lost what it held between {from} and {to}")?;
            }
            Loss::Manifest(file) => {
                write!(
                    f,
                    "{}: lost, so a missing table would not be noticed",
                    file.display()
                )?;
            }
        }
        f.write_str(". An older value or a deleted item may be back in place of what was lost")
    }
}

/// Returns sound layers, which are yet to be published.
pub fn salvage(folder: &Arc<Folder>) -> Result<(Layers, Repair)> {
    let (tables, mut repair) = (folder.tables()?, Repair::default());
    let mut tree = match manifest::read(folder) {
        Ok(tree) => tree,
        Err(error) if error.is_damage() => {
            return Ok((without_manifest(folder, tables, &mut repair)?, repair));
        }
        Err(error) => return Err(error),
    };
    for layer in &mut tree.layers {
        for part in std::mem::take(&mut layer.parts) {
            match part.file.verify() {
                Ok(()) => layer.parts.push(part),
                Err(error) if error.is_damage() => {
                    keep_original(&part.file.path, &mut repair)?;
                    layer
                        .parts
                        .extend(rewrite(folder, part.file.name, Some(&part), &mut repair)?);
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok((tree, repair))
}

fn without_manifest(
    folder: &Arc<Folder>,
    tables: Vec<TableName>,
    repair: &mut Repair,
) -> Result<Layers> {
    let path = folder.path.join(MANIFEST);
    keep_original(&path, repair)?;
    repair.losses.push(Loss::Manifest(path));
    let mut tree = Layers::empty(folder.clone());
    for name in tables {
        let parts = rewrite(folder, name, None, repair)?;
        let Some(first) = parts.first() else {
            continue;
        };
        let ends_before = |layer: &&mut Layer| layer.position(&first.start) == layer.parts.len();
        match tree.layers.last_mut().filter(ends_before) {
            Some(layer) => layer.parts.extend(parts),
            None => tree.layers.push(Layer::of(parts)),
        }
    }
    Ok(tree)
}

/// Copies the entries of a table's intact blocks. `part` is what the manifest says of it.
fn rewrite(
    folder: &Arc<Folder>,
    name: TableName,
    part: Option<&Part>,
    repair: &mut Repair,
) -> Result<Vec<Part>> {
    let path = folder.table_path(name);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.in_file(&path)?,
    };
    let start = part.map_or(Bytes::from([0]), |part| part.start.clone());
    let end = part.map(|part| part.file.last_key.clone());
    let mut output = Output::new(folder, name.recency);
    let (mut rest, mut last, mut has_gap) = (&bytes[..], None::<Bytes>, false);
    let mut lost = Vec::new();
    let is_whole = loop {
        let entries = match next_block(&mut rest) {
            Found::Entries(entries) => entries,
            Found::Damage => {
                has_gap = true;
                continue;
            }
            Found::Index => break !has_gap,
            Found::End => break false,
        };
        for entry in entries {
            // After damage, the search may find a block that is really part of some value.
            if last.as_ref() >= Some(&entry.key) || end.as_ref().is_some_and(|end| *end < entry.key)
            {
                continue;
            }
            if std::mem::take(&mut has_gap) && entry.key > start {
                lost.push((last.clone(), entry.key.clone()));
            }
            last = Some(entry.key.clone());
            if entry.key >= start {
                output.push(entry)?;
            }
        }
    };
    if end
        .as_ref()
        .map_or(!is_whole, |end| last.as_ref() != Some(end))
    {
        lost.push((last, end.unwrap_or(Bytes::from([u8::MAX]))));
    }
    if part.is_none() && !lost.is_empty() {
        keep_original(&path, repair)?;
    }
    repair
        .losses
        .extend(lost.into_iter().map(|(from, to)| Loss::Entries {
            file: path.clone(),
            from: from.filter(|from| *from > start).unwrap_or(start.clone()),
            to,
        }));
    output.finish()
}

enum Found {
    Entries(Vec<Entry>),
    Damage,
    /// It follows the last block of entries.
    Index,
    End,
}

/// Needs nothing but the blocks, each of which has a checksummed header.
fn next_block(rest: &mut &[u8]) -> Found {
    let mut block = *rest;
    if block.is_empty() {
        return Found::End;
    }
    let Ok(header) = Header::decode_from(rest) else {
        let next = memchr::memmem::find(&block[1..], &MAGIC_BYTES);
        *rest = next.map_or(&[], |at| &block[1 + at..]);
        return Found::Damage;
    };
    if header.block_type != BlockType::Data {
        return Found::Index;
    }
    if rest.split_off(..header.data_length as usize).is_none() {
        return Found::End;
    }
    Block::from_reader(&mut block, COMPRESSION).map_or(Found::Damage, |block| {
        let block = DataBlock::new(block);
        let entries = block
            .iter()
            .map(|entry| entry.materialize(block.as_slice()).into());
        Found::Entries(entries.collect())
    })
}

/// Copies the file, if there is one, to a name that is not yet taken.
fn keep_original(path: &Path, repair: &mut Repair) -> Result<()> {
    if path.exists() {
        let mut copies =
            (1..).map(|number| PathBuf::from(format!("{}.{number}.damaged", path.display())));
        let copy = copies
            .find(|copy| !copy.exists())
            .expect("the numbers do not run out");
        fs::copy(path, &copy).in_file(&copy)?;
        folder::sync(&copy)?;
        repair.originals.push(copy);
    }
    Ok(())
}
