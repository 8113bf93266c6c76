//! `tallyd check`: verifying and repairing a data folder.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, HumanCount};

use crate::cli::options::DEFAULT_DATA_DIR;
use crate::storage::log::{self, Folder, Loss, OpenError, Repair};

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
    let folder = Folder::open(&path, args.repair).with_context(in_folder)?;
    let mut verdict = verify(&folder);
    if args.repair
        && let Err(OpenError::Damaged { .. } | OpenError::Missing { .. }) = verdict
    {
        report(&log::repair(&folder).with_context(in_folder)?);
        verdict = verify(&folder);
    }
    let has_log = verdict.with_context(in_folder)?;
    ensure!(has_log, "{} holds no tallyd data", path.display());
    Ok(ExitCode::SUCCESS)
}

/// Returns whether there is a log at all.
fn verify(folder: &Folder) -> Result<bool, OpenError> {
    let mut records = 0;
    let survey = log::survey(folder, |batch, _| {
        records += batch.count() as u64;
        Ok(())
    })?;
    if survey.is_new() {
        return Ok(false);
    }
    if let Some((file, tail)) = survey.torn_tail() {
        let (len, start) = (tail.end - tail.start, tail.start);
        println!("{file} has a torn tail of {len} bytes at offset {start}, as a crash can leave.");
        println!("The next start sets it aside.");
    }
    let sizes = survey.segment_sizes();
    println!(
        "{} is sound. Records: {}. Segments: {}. Size: {}.",
        folder.location().display(),
        HumanCount(records),
        sizes.len(),
        HumanBytes(sizes.iter().sum()),
    );
    Ok(true)
}

fn report(repair: &Repair) {
    for loss in &repair.losses {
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
    if repair.losses.is_empty() {
        println!("Repaired. No record was lost.");
    } else {
        println!(
            "A key whose last write was lost is absent or has an older value, and one whose \
             delete was lost is back. The next start raises each counter to its highest event."
        );
    }
    for original in &repair.originals {
        println!("Original kept as {}.", original.display());
    }
}
