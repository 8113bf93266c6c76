//! `tallyd restore`: loads a dump into a running server.
//!
//! A file is read three times: to check it, for its counters, and for the rest. A pipe is loaded
//! as it arrives.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::backup::format::Reader;
use crate::backup::{Item, Restorer, Totals};
use crate::cli::options::bucket_name;
use crate::cli::options::connect::ConnectArgs;
use crate::cli::streams::{decoded, note};
use crate::model::is_counter_key;

const BUFFER_LEN: usize = 256 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// What `tallyd dump` wrote; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    file: PathBuf,

    /// Load into a server that holds data: keep its keys, and raise each ::counter to the dump's
    #[arg(long)]
    merge: bool,

    /// Load a dump of one bucket into this one; from a dump of several, load only this one
    #[arg(long, value_name = "NAME", value_parser = bucket_name)]
    bucket: Option<String>,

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
    let evictions_before = restorer.server_evictions()?;
    let outcome = load(&args, &input, &mut restorer);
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

fn load(args: &Args, input: &Input, restorer: &mut Restorer) -> anyhow::Result<()> {
    let first = input.reader(if input.start.is_some() {
        "checking"
    } else {
        "loading"
    })?;
    let targets = targets(first.buckets(), args.bucket.as_deref())?;
    let (present, absent) = restorer.split_by_presence(targets.values())?;
    for bucket in present {
        ensure!(
            args.merge || !restorer.has_items(bucket)?,
            "the server already holds data in the bucket {bucket}. Give --merge to keep its keys, add the others and raise each ::counter to the dumped value"
        );
    }
    let load_if = |restorer: &mut Restorer, reader, is_wanted: fn(&[u8]) -> bool| {
        input.read(reader, |bucket, item| match targets.get(bucket) {
            Some(target) if is_wanted(&item.key) => Ok(restorer.push(target, item)?),
            _ => Ok(()),
        })?;
        Ok(restorer.flush()?)
    };
    if input.start.is_none() {
        restorer.create_buckets(&absent)?;
        return load_if(restorer, first, |_| true);
    }
    load_if(restorer, first, |_| false)?;
    restorer.create_buckets(&absent)?;
    load_if(restorer, input.reader("loading counters")?, is_counter_key)?;
    load_if(restorer, input.reader("loading")?, |key| {
        !is_counter_key(key)
    })
}

/// The dump's buckets that are to be loaded, each with the bucket that it goes into.
fn targets(dumped: &[String], chosen: Option<&str>) -> anyhow::Result<BTreeMap<String, String>> {
    let pair = |from: &str, to: &str| (from.to_owned(), to.to_owned());
    Ok(match (dumped, chosen) {
        (_, None) => dumped.iter().map(|name| pair(name, name)).collect(),
        ([only], Some(chosen)) => [pair(only, chosen)].into(),
        (_, Some(chosen)) if dumped.iter().any(|name| name == chosen) => {
            [pair(chosen, chosen)].into()
        }
        (_, Some(chosen)) => bail!(
            "the dump has no bucket {chosen}, only {}",
            dumped.join(", ")
        ),
    })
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

    /// Starts at the top of the dump.
    fn reader(&self, stage: &'static str) -> anyhow::Result<Reader<impl BufRead>> {
        self.progress.set_message(stage);
        Reader::start(self.text()?).with_context(|| self.name.clone())
    }

    /// Hands over each item with the name of its bucket.
    fn read(
        &self,
        mut reader: Reader<impl BufRead>,
        mut on_item: impl FnMut(&str, Item) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        while let Some((bucket, item)) = reader.next_item().with_context(|| self.name.clone())? {
            on_item(bucket, item)?;
        }
        Ok(())
    }

    fn text(&self) -> io::Result<impl BufRead> {
        if let Some(start) = self.start {
            self.progress
                .set_position((&self.file).seek(SeekFrom::Start(start))?);
        }
        let text = decoded(self.progress.wrap_read(&self.file));
        Ok(BufReader::with_capacity(BUFFER_LEN, text))
    }
}
