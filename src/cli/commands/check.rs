//! `tallyd check`: verifying and repairing a data folder.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, HumanCount};

use crate::cli::logging::{self, LogFormat};
use crate::cli::options::DEFAULT_DATA_DIR;
use crate::engine::{Config, Engine, Inspection, Repairs, Storage, SystemClock};
use crate::query;
use crate::storage::cold::LsmTrees;
use crate::storage::log::{Disk, Folder, Fsync, Loss, OpenError};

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
    if args.repair && found.is_being_repaired && found.faults.is_empty() {
        finish_repair(&path).with_context(in_folder)?;
        found = inspect(&path, false).with_context(in_folder)?;
    }
    for fault in &found.faults {
        eprintln!("tallyd: {}: {fault}", in_folder());
    }
    let Some(survey) = found.survey.filter(|_| found.faults.is_empty()) else {
        return Ok(ExitCode::FAILURE);
    };
    ensure!(!survey.is_new(), "{} holds no tallyd data", path.display());
    if let Some((file, tail)) = survey.torn_tail() {
        let (len, start) = (tail.end - tail.start, tail.start);
        println!("{file} has a torn tail of {len} bytes at offset {start}, as a crash can leave.");
        println!("The next start sets it aside.");
    }
    if found.is_being_repaired {
        println!("A repair is unfinished. The next start finishes it.");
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
    report(&repairs, &found.lost_files);
    Ok(found)
}

/// Opens the folder as a server would, which logs the counters that it raises and the indexes that
/// it builds.
fn finish_repair(path: &Path) -> Result<()> {
    logging::start(0, LogFormat::Text);
    let (config, clock) = (config(), Arc::new(SystemClock));
    let storage = Storage::in_folder(Folder::open(path, true)?, &config, Fsync::Always)?;
    let engine = Engine::recover(config, clock, storage, query::compile_index)?;
    println!("Items: {}.", HumanCount(engine.usage().items as u64));
    Ok(engine.log().map_or(Ok(()), |log| log.seal())?)
}

fn report(Repairs { log, cold }: &Repairs, lost_files: &[OpenError]) {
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
    } else {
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
