//! `tallyd cluster secret`: makes a cluster's secret where there is no shell, as in the image.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{self, Path};

use anyhow::{Context, Result, anyhow};
use ring::rand::{SystemRandom, generate};
use tempfile::NamedTempFile;

use crate::cli::streams::say;

pub fn run(file: &Path) -> Result<()> {
    let name = file.display();
    match !file.exists() && create(file).with_context(|| format!("cannot write {name}"))? {
        true => say(format_args!("wrote a new secret to {name}")),
        false => say(format_args!("{name} exists, and is left as it is")),
    }
}

/// The file appears whole, and only its owner can read it. Returns false if another came first.
fn create(file: &Path) -> Result<bool> {
    let random = generate::<[u8; 32]>(&SystemRandom::new());
    let random = random.map_err(|_| anyhow!("the system gives no random numbers"))?;
    let secret = random.expose().map(|byte| format!("{byte:02x}")).concat();
    let file = path::absolute(file)?;
    let folder = file.parent().context("it has no folder")?;
    let mut temporary = NamedTempFile::new_in(folder)?;
    writeln!(temporary, "{secret}")?;
    temporary.as_file().sync_all()?;
    match temporary.persist_noclobber(&file) {
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => return Ok(false),
        outcome => outcome?,
    };
    File::open(folder)?.sync_all()?;
    Ok(true)
}
