//! `tallyd check`: verifying and repairing a data folder.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{HumanBytes, HumanCount};

use crate::cli::logging::{self, LogFormat};
use crate::cli::options::DEFAULT_DATA_DIR;
use crate::cluster::Identity;
use crate::engine::{Config, Engine, Inspection, Repairs, Storage, SystemClock};
use crate::model::access::Users;
use crate::query;
use crate::storage::cold::LsmTrees;
use crate::storage::journal::Journal;
use crate::storage::log::{self, Disk, Folder, Fsync, Loss, OpenError};
use crate::storage::twin_file::USERS_FILE;

/// Any folder opens under any limit, so this one suits a small machine.
const MEMORY_LIMIT: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The data folder [default: ./tallyd-data]
    #[arg(value_name = "FOLDER")]
    folder: Option<PathBuf>,

    /// The same, as the server takes it
    #[arg(long, env = "TALLYD_DATA_DIR", value_name = "FOLDER", default_value = DEFAULT_DATA_DIR, hide_default_value = true)]
    data_dir: PathBuf,

    /// Rebuild damaged files from their intact records, keeping the originals
    #[arg(long, env = "TALLYD_REPAIR")]
    repair: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let path = args.folder.unwrap_or(args.data_dir);
    let in_folder = || format!("data folder {}", path.display());
    let mut found = inspect(&path, args.repair).with_context(in_folder)?;
    let membership = check_membership(&path, args.repair);
    // Finishing would take away the mark by which a member knows to start as a new node.
    let is_single = matches!(membership, Ok(Membership::None));
    if args.repair && is_single && found.is_being_repaired && found.faults.is_empty() {
        finish_repair(&path).with_context(in_folder)?;
        found = inspect(&path, false).with_context(in_folder)?;
    }
    for fault in &found.faults {
        eprintln!("tallyd: {}: {fault}", in_folder());
    }
    let membership = membership.with_context(in_folder)?;
    USERS_FILE
        .read::<Users>(&Folder::open(&path, false)?)
        .with_context(in_folder)?;
    let Some(survey) = found.survey.filter(|_| found.faults.is_empty()) else {
        return Ok(ExitCode::FAILURE);
    };
    ensure!(!survey.is_new(), "{} holds no tallyd data", path.display());
    if let Some((file, tail)) = survey.torn_tail() {
        let (len, start) = (tail.end - tail.start, tail.start);
        println!("{file} has a torn tail of {len} bytes at offset {start}, as a crash can leave.");
        println!("The next start sets it aside.");
    }
    match membership {
        Membership::None if found.is_being_repaired => {
            println!("A repair is unfinished. The next start finishes it.");
        }
        Membership::None => {}
        Membership::Kept { entries } => {
            println!(
                "It belongs to a cluster. Entries in its journal: {}.",
                HumanCount(entries)
            );
        }
        Membership::Ended => println!(
            "It belongs to a cluster and has been repaired, so it starts as a new node and is \
             refilled from the others."
        ),
    }
    let sizes = survey.segment_sizes();
    println!(
        "{} is sound. Records: {}. Segments: {}. Size: {}. Cold files: {}.",
        path.display(),
        HumanCount(found.records),
        sizes.len(),
        HumanBytes(sizes.iter().sum()),
        HumanBytes(found.cold_bytes),
    );
    Ok(ExitCode::SUCCESS)
}

enum Membership {
    None,
    Kept {
        entries: u64,
    },
    /// The folder may have lost what it voted for, so its next start discards the journal.
    Ended,
}

/// Verifies the files that only a node of a cluster has.
fn check_membership(path: &Path, may_repair: bool) -> Result<Membership> {
    const REFILL: &str = "If the other nodes are up, empty this folder, and it is refilled";
    let folder = Folder::open(path, may_repair)?;
    let journal = Journal::check(&folder);
    match Identity::is_in_cluster(&folder) {
        Ok(true) => {}
        Ok(false) if matches!(journal, Ok(None)) => return Ok(Membership::None),
        Ok(false) => bail!("it has a journal, but has lost the file `cluster`. {REFILL}"),
        Err(fault) => bail!("{fault}. {REFILL}"),
    }
    match journal {
        _ if log::is_marked_repaired(&folder)? => Ok(Membership::Ended),
        Ok(entries) => Ok(Membership::Kept {
            entries: entries.unwrap_or(0),
        }),
        Err(fault) if !matches!(fault.kind(), ErrorKind::InvalidData | ErrorKind::NotFound) => {
            Err(fault.into())
        }
        Err(fault) if may_repair => {
            log::mark_repaired(&folder)?;
            println!("Lost: the journal, as {fault}.");
            Ok(Membership::Ended)
        }
        Err(fault) => bail!("{fault}. Run `tallyd check --repair`, and it starts as a new node"),
    }
}

fn config() -> Config {
    Config {
        memory_limit: MEMORY_LIMIT,
        ..Config::store()
    }
}

/// Returns how the folder stands after any repair.
fn inspect(path: &Path, may_repair: bool) -> Result<Inspection, OpenError> {
    let folder = Folder::open(path, may_repair)?;
    let cache = config().cold_cache() as u64;
    let trees = LsmTrees::new(folder.location(), cache, folder.capacity()?);
    let found = Inspection::of(&folder, &trees)?;
    if !may_repair || found.faults.is_empty() || !found.faults.iter().all(OpenError::is_damage) {
        return Ok(found);
    }
    let repairs = found.repair(&folder, &trees)?;
    let found = Inspection::of(&folder, &trees)?;
    let is_refilled = Identity::is_in_cluster(&folder).unwrap_or(false);
    report(&repairs, &found.lost_files, is_refilled);
    Ok(found)
}

/// Opens the folder as a server would, which logs the counters that it raises and the indexes that
/// it builds.
fn finish_repair(path: &Path) -> Result<()> {
    logging::start(0, LogFormat::Text);
    let (config, clock) = (config(), Arc::new(SystemClock));
    let storage = Storage::in_folder(Folder::open(path, true)?, &config, Fsync::Always)?;
    let engine = Engine::recover(config, clock, storage, query::compile_definition)?;
    println!("Items: {}.", HumanCount(engine.usage().items as u64));
    Ok(engine.log().map_or(Ok(()), |log| log.seal())?)
}

fn report(Repairs { log, cold }: &Repairs, lost_files: &[OpenError], is_refilled: bool) {
    log.losses.iter().for_each(report_loss);
    let cold_losses: Vec<_> = cold.iter().flat_map(|repair| &repair.losses).collect();
    cold_losses.iter().for_each(|loss| println!("{loss}."));
    for fault in lost_files {
        match fault {
            OpenError::Missing { file } => println!("Lost: all of {}.", file.display()),
            OpenError::Outdated { file } => {
                println!("Lost: the latest checkpoints in {}.", file.display());
            }
            _ => {}
        }
    }
    if log.losses.is_empty() && cold_losses.is_empty() && lost_files.is_empty() {
        println!("Repaired. No record was lost.");
    } else if !is_refilled {
        println!(
            "A key whose last write was lost is absent or has an older value, and one whose \
             delete was lost is back. Each counter is raised to its highest event."
        );
    }
    let cold_originals = cold.iter().flat_map(|repair| &repair.originals);
    for original in log.originals.iter().chain(cold_originals) {
        println!("Original kept as {}.", original.display());
    }
}

fn report_loss(loss: &Loss) {
    match loss {
        Loss::Manifest => {
            println!("Lost: the manifest. It was rebuilt from the segments here.")
        }
        Loss::DelayedFlush => println!(
            "Lost: a delayed flush. It may have run already, so it was called off, and the \
                 items from before it are kept."
        ),
        Loss::Segment(file) => println!("Lost: all of {}.", file.display()),
        Loss::End(file, offset) => {
            println!(
                "Lost: whatever followed offset {offset} of {}.",
                file.display()
            );
        }
        Loss::Bytes(file, range, key) => {
            let (len, start) = (range.end - range.start, range.start);
            print!("Lost: {len} bytes at offset {start} of {}", file.display());
            match key {
                Some(key) => println!(", starting with a write to \"{}\".", key.escape_ascii()),
                None => println!("."),
            }
        }
    }
}
