//! `tallyd restore`: loads a dump into a running server.
//!
//! A file is read three times: to check it, for its counters, and for the rest. A pipe is loaded
//! as it arrives. Quotas and indexes come last, so that neither can cost any items.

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
use crate::backup::{
    self, Catalog, IndexReport, Item, QuotaNotSet, Restorer, Totals, restore_indexes,
    restore_quotas,
};
use crate::cli::options::bucket_name;
use crate::cli::options::connect::{ConnectArgs, address, servers};
use crate::cli::streams::{decoded, note};
use crate::client::display::printable;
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

    /// The servers' HTTP ports, to create indexes on [default: those that the servers name]
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = address)]
    query_server: Vec<String>,

    #[command(flatten)]
    connect: ConnectArgs,
}

/// The dump's buckets that are to be loaded, each with the bucket that it goes into.
type Targets = BTreeMap<String, String>;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let input = Input::open(&args.file)?;
    let progress = input.progress.clone();
    let options = args.connect.options()?;
    let mut restorer = Restorer::connect(&options, move |error| {
        progress.suspend(|| note(error));
    })?;
    let evictions_before = restorer.server_evictions()?;
    let outcome = load(&args, &input, &mut restorer);
    input.progress.finish_and_clear();
    let totals = restorer.totals();
    summarize(totals, started);
    let (catalog, targets) = match outcome {
        Ok(loaded) => loaded,
        Err(error) if restorer.has_sent() && totals.restored == 0 && is_server_failure(&error) => {
            bail!(
                "{error:#}. The server may hold part of the dump; restore a whole one with --merge before using it"
            )
        }
        Err(error) if totals.restored + totals.raised_for_events == 0 => {
            bail!("{error:#}. Nothing was loaded")
        }
        Err(error) => bail!(
            "{error:#}. The server now holds only part of the dump; restore a whole one with --merge before using it"
        ),
    };
    let quotas_not_set = restore_quotas(&options, &catalog, &targets)
        .context("the items were loaded, but not the quotas and indexes")?;
    quotas_not_set.iter().for_each(report_quota);
    let query_options = match args.query_server.is_empty() {
        true => options.clone(),
        false => options.with_servers(servers(args.query_server)),
    };
    let indexes = restore_indexes(&options, &query_options, &catalog, &targets)
        .context("the items were loaded, but not all the indexes")?;
    summarize_indexes(&indexes);
    let evicted = restorer
        .server_evictions()?
        .saturating_sub(evictions_before);
    ensure!(
        evicted == 0,
        "the server is a cache and evicted {evicted} items meanwhile; give it more memory (-m)"
    );
    let lacks_quota = quotas_not_set.iter().any(|quota| quota.kept.is_none());
    let is_incomplete = totals.too_large > 0 || lacks_quota || !indexes.missing.is_empty();
    Ok(ExitCode::from(u8::from(is_incomplete)))
}

fn is_server_failure(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(backup::Error::Client(cause)) if cause.fault.is_server_failure())
}

/// Loads the buckets and their items.
fn load(args: &Args, input: &Input, restorer: &mut Restorer) -> anyhow::Result<(Catalog, Targets)> {
    let is_file = input.start.is_some();
    let mut first = input.reader(if is_file { "checking" } else { "loading" })?;
    let targets = targets(first.catalog(), args.bucket.as_deref())?;
    let (present, absent) = restorer.split_by_presence(targets.values())?;
    for bucket in present {
        ensure!(
            args.merge || !restorer.has_items(bucket)?,
            "the server already holds data in the bucket {bucket}. Give --merge to keep its keys, add the others and raise each ::counter to the dumped value"
        );
    }
    let load_if = |restorer: &mut Restorer, reader: &mut _, is_wanted: fn(&[u8]) -> bool| {
        input.read(reader, |bucket, item| match targets.get(bucket) {
            Some(target) if is_wanted(&item.key) => Ok(restorer.push(target, item)?),
            _ => Ok(()),
        })?;
        anyhow::Ok(restorer.flush()?)
    };
    if is_file {
        input.read(&mut first, |_, _| Ok(()))?;
        restorer.create_buckets(&absent)?;
        load_if(
            restorer,
            &mut input.reader("loading counters")?,
            is_counter_key,
        )?;
        load_if(restorer, &mut input.reader("loading")?, |key| {
            !is_counter_key(key)
        })?;
    } else {
        restorer.create_buckets(&absent)?;
        load_if(restorer, &mut first, |_| true)?;
    }
    Ok((first.into_catalog(), targets))
}

fn targets(catalog: &Catalog, chosen: Option<&str>) -> anyhow::Result<Targets> {
    let dumped: Vec<&str> = catalog.buckets().collect();
    let pair = |from: &str, to: &str| (from.to_owned(), to.to_owned());
    Ok(match (&dumped[..], chosen) {
        (_, None) => dumped.iter().map(|name| pair(name, name)).collect(),
        ([only], Some(chosen)) => [pair(only, chosen)].into(),
        (_, Some(chosen)) if dumped.contains(&chosen) => [pair(chosen, chosen)].into(),
        (_, Some(chosen)) => bail!(
            "the dump has no bucket {chosen}, only {}",
            dumped.join(", ")
        ),
    })
}

fn summarize(totals: Totals, started: Instant) {
    let mut summary = format!("{} restored", totals.restored);
    for count in nonzero([
        (totals.kept, "already there"),
        (totals.expired, "expired"),
        (totals.too_large, "too large"),
        (totals.raised_for_events, "counter updates to cover events"),
    ]) {
        summary += &format!(", {count}");
    }
    note(format_args!(
        "{summary} in {:.2} s",
        started.elapsed().as_secs_f64()
    ));
}

fn report_quota(
    QuotaNotSet {
        bucket,
        dumped,
        kept,
    }: &QuotaNotSet,
) {
    note(match kept {
        Some(kept) => format!("{bucket} keeps its quota of {kept} bytes; the dump's is {dumped}"),
        None => {
            format!("cannot give {bucket} its quota of {dumped} bytes: the server has no quotas")
        }
    });
}

fn summarize_indexes(report: &IndexReport) {
    for index in &report.missing {
        let (name, bucket, cause) = (&index.name, &index.bucket, &index.cause);
        note(printable(&format!(
            "cannot create the index {name} on {bucket}: {cause}"
        )));
        for line in index.statement.lines() {
            note(format_args!("  {}", printable(&line.replace('\t', " "))));
        }
    }
    let counts = [
        (report.created, "created"),
        (report.kept, "already there"),
        (report.missing.len() as u64, "not created"),
    ];
    let counts: Vec<String> = nonzero(counts).collect();
    if !counts.is_empty() {
        note(format_args!("indexes: {}", counts.join(", ")));
    }
}

/// Each count that is not zero, followed by what it counts.
fn nonzero<const N: usize>(counts: [(u64, &str); N]) -> impl Iterator<Item = String> {
    let counts = counts.into_iter().filter(|&(count, _)| count > 0);
    counts.map(|(count, what)| format!("{count} {what}"))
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
        reader: &mut Reader<impl BufRead>,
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
