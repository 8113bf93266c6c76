//! `tallyd dump`: writes a running server's buckets, indexes and items as JSON Lines.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Context;
use flate2::write::GzEncoder;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::backup::Dumper;
use crate::cli::options::any_path;
use crate::cli::options::connect::ConnectArgs;
use crate::cli::streams::note;

const BUFFER_LEN: usize = 256 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, replaced only once the dump is complete, and compressed if its name ends in .gz or .zst; `-` is standard output
    #[arg(value_name = "FILE", default_value = "-")]
    file: PathBuf,

    /// Dump only this bucket, BUCKET:SCOPE or BUCKET:SCOPE:COLLECTION
    #[arg(long, value_name = "NAME", value_parser = any_path)]
    bucket: Option<String>,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let mut dumper = Dumper::connect(&args.connect.options()?, args.bucket)?;
    let path = &args.file;
    let items = if path == Path::new("-") {
        let stdout = io::stdout().as_fd().try_clone_to_owned()?;
        dump_to(&stdout.into(), path, &mut dumper)?
    } else if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        // A device or a named pipe must not be replaced.
        let opened = File::options().write(true).open(path);
        dump_to(
            &opened.with_context(|| cannot_write(path))?,
            path,
            &mut dumper,
        )?
    } else {
        replace(path, &mut dumper)?
    };
    let seconds = started.elapsed().as_secs_f64();
    note(format_args!("{items} dumped in {seconds:.2} s"));
    if dumper.lacks_indexes() {
        note(
            "this server is too old to list its indexes, so the dump has none; keep their statements",
        );
    } else if dumper.index_count() > 0 {
        note(format_args!("indexes: {} dumped", dumper.index_count()));
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes beside `path` and renames, so that a failure leaves the previous backup as it was.
fn replace(path: &Path, dumper: &mut Dumper) -> anyhow::Result<u64> {
    // If the path is a symbolic link, the file that it points to is replaced.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().with_context(|| cannot_write(path))?;
    let partial = tempfile::Builder::new()
        .prefix("tallyd-dump-")
        .suffix(".partial")
        .tempfile_in(folder);
    let partial = partial.with_context(|| cannot_write(path))?;
    let items = dump_to(partial.as_file(), path, dumper)?;
    partial
        .persist(&target)
        .map_err(io::Error::from)
        .and_then(|_| File::open(folder)?.sync_all())
        .with_context(|| cannot_write(path))?;
    Ok(items)
}

fn dump_to(out: &File, name: &Path, dumper: &mut Dumper) -> anyhow::Result<u64> {
    let is_file = out.metadata()?.is_file();
    // The shell's `>` makes a file that anyone can read.
    if is_file && let Err(error) = out.set_permissions(Permissions::from_mode(0o600)) {
        note(format_args!(
            "tallyd: cannot make the dump private: {error}"
        ));
    }
    let progress = ProgressBar::new(dumper.expected_items()?)
        .with_style(ProgressStyle::with_template(
            "{wide_bar} {pos}/{len} items",
        )?)
        .with_finish(ProgressFinish::AndClear);
    if out.is_terminal() {
        progress.set_draw_target(ProgressDrawTarget::hidden());
    }
    let mut dump = |out: &mut dyn Write| {
        let buffered = BufWriter::with_capacity(BUFFER_LEN, out);
        dumper.dump(buffered, |items| progress.set_position(items))
    };
    let extension = name.extension().unwrap_or_default().to_ascii_lowercase();
    let (items, finished) = match extension.to_str() {
        Some("gz") => {
            let mut gzip = GzEncoder::new(out, flate2::Compression::default());
            (dump(&mut gzip)?, gzip.finish())
        }
        Some("zst" | "zstd") => {
            let mut zstd = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            zstd.include_checksum(true)?;
            (dump(&mut zstd)?, zstd.finish())
        }
        _ => (dump(&mut &*out)?, Ok(out)),
    };
    finished
        .and_then(|out| if is_file { out.sync_all() } else { Ok(()) })
        .context("cannot write the dump")?;
    Ok(items)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {path:?}")
}
