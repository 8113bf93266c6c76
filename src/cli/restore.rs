//! `tallyd restore`: loads a dump into a running server.
//!
//! A file is read three times: to check it, for its counters, and for the rest. A pipe is loaded
//! as it arrives.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressStyle};

use super::connect::{ConnectArgs, note};
use crate::backup::format::Reader;
use crate::backup::{Item, Restorer, Totals, is_counter_key};

const BUFFER_LEN: usize = 256 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// What `tallyd dump` wrote; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    file: PathBuf,

    /// Load into a server that holds data: keep its keys, and raise each ::counter to the dump's
    #[arg(long)]
    merge: bool,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let input = Input::open(&args.file)?;
    let progress = input.progress.clone();
    let mut restorer = Restorer::connect(&args.connect.options()?, move |error| {
        progress.suspend(|| note(error));
    })?;
    ensure!(
        args.merge || !restorer.server_has_items()?,
        "the server already holds data. Give --merge to keep its keys, add the others and raise each ::counter to the dumped value"
    );
    let evictions_before = restorer.server_evictions()?;
    let outcome = load(&input, &mut restorer);
    input.progress.finish_and_clear();
    let totals = restorer.totals();
    summarize(totals, started);
    if let Err(error) = outcome {
        bail!(
            "{error:#}. {}",
            if totals.restored + totals.raised_for_events == 0 {
                "Nothing was loaded"
            } else {
                "The server now holds only part of the dump; restore a whole one with --merge before using it"
            }
        );
    }
    let evicted = restorer
        .server_evictions()?
        .saturating_sub(evictions_before);
    ensure!(
        evicted == 0,
        "the server is a cache and evicted {evicted} items meanwhile; give it more memory (-m)"
    );
    Ok(ExitCode::from(u8::from(totals.too_large > 0)))
}

fn load(input: &Input, restorer: &mut Restorer) -> anyhow::Result<()> {
    let mut load_if = |stage, is_wanted: fn(&[u8]) -> bool| {
        input.read(stage, |item| {
            if is_wanted(&item.key) {
                restorer.push(item)?;
            }
            Ok(())
        })?;
        Ok(restorer.flush()?)
    };
    if input.start.is_none() {
        return load_if("loading", |_| true);
    }
    load_if("checking", |_| false)?;
    load_if("loading counters", is_counter_key)?;
    load_if("loading", |key| !is_counter_key(key))
}

fn summarize(totals: Totals, started: Instant) {
    let mut summary = format!("{} restored", totals.restored);
    for (count, what) in [
        (totals.kept, "already there"),
        (totals.expired, "expired"),
        (totals.too_large, "too large"),
        (totals.raised_for_events, "counter updates to cover events"),
    ] {
        if count > 0 {
            summary += &format!(", {count} {what}");
        }
    }
    note(format_args!(
        "{summary} in {:.2} s",
        started.elapsed().as_secs_f64()
    ));
}

struct Input {
    name: String,
    file: File,
    /// Where the dump begins, if it can be read more than once.
    start: Option<u64>,
    progress: ProgressBar,
}

impl Input {
    fn open(path: &Path) -> anyhow::Result<Input> {
        let (name, file) = if path == Path::new("-") {
            ensure!(
                !io::stdin().is_terminal(),
                "name a dump file, or pipe one in"
            );
            (
                "stdin".into(),
                io::stdin().as_fd().try_clone_to_owned().map(File::from),
            )
        } else {
            (format!("{path:?}"), File::open(path))
        };
        let mut file = file.with_context(|| format!("cannot read {name}"))?;
        let metadata = file.metadata()?;
        let (start, progress, template) = if metadata.is_file() {
            (
                Some(file.stream_position()?),
                ProgressBar::new(metadata.len()),
                "{msg} {wide_bar} {bytes}/{total_bytes}",
            )
        } else {
            (None, ProgressBar::new_spinner(), "{msg} {spinner} {bytes}")
        };
        let progress = progress.with_style(ProgressStyle::with_template(template)?);
        Ok(Input {
            name,
            file,
            start,
            progress,
        })
    }

    /// Goes through the whole dump.
    fn read(
        &self,
        stage: &'static str,
        mut on_item: impl FnMut(Item) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.progress.set_message(stage);
        let name = || self.name.clone();
        let mut reader = Reader::start(self.text()?).with_context(name)?;
        while let Some(item) = reader.next_item().with_context(name)? {
            on_item(item)?;
        }
        Ok(())
    }

    fn text(&self) -> io::Result<impl BufRead> {
        if let Some(start) = self.start {
            self.progress
                .set_position((&self.file).seek(SeekFrom::Start(start))?);
        }
        let decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(self.progress.wrap_read(&self.file));
        Ok(BufReader::with_capacity(BUFFER_LEN, decoded))
    }
}
