//! `tallyd restore`: loads a dump into a running server.
//!
//! A file is read three times: to check it, for its counters, and for the rest. A pipe is loaded
//! as it arrives. Views come first, so that they keep whatever lapses. Settings and indexes come
//! last, so that neither can cost any items.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Seek, SeekFrom};
use std::num::NonZeroU32;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::backup::format::Reader;
use crate::backup::{
    self, Catalog, Derived, Entry, IndexReport, KeptRestorer, Placement, QuotaNotSet, Restorer,
    Totals, restore_derived, restore_max_ttls, restore_quotas,
};
use crate::cli::options::any_path;
use crate::cli::options::connect::{ConnectArgs, address, servers};
use crate::cli::streams::note;
use crate::client::display::printable;
use crate::client::{Buckets, ConnectOptions};
use crate::events::input::{as_utf8, decompressed};
use crate::events::removal::Removal;
use crate::model::duration::format_duration;
use crate::model::{KeyspacePath, is_counter_key, is_named_collection};

const BUFFER_LEN: usize = 256 * 1024;

#[derive(clap::Args)]
pub struct Args {
    /// What `tallyd dump` wrote, plain or compressed with gzip or zstd; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    file: PathBuf,

    /// Load into a server that holds data: keep its keys, and raise each ::counter to the dump's
    #[arg(long)]
    merge: bool,

    /// Do not give the buckets the dump's retentions, which would remove an old dump's events
    #[arg(long)]
    no_retention: bool,

    /// Load only this bucket, BUCKET:SCOPE or BUCKET:SCOPE:COLLECTION; or load a dump of one bucket or collection into this one
    #[arg(long, value_name = "NAME", value_parser = any_path)]
    bucket: Option<String>,

    /// The servers' HTTP ports, to create indexes and views on [default: those that the servers name]
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = address)]
    query_server: Vec<String>,

    #[command(flatten)]
    connect: ConnectArgs,
}

/// The dump's keyspaces that are to be loaded, each with the one that it goes into.
type Targets = BTreeMap<String, String>;
/// For data, and for queries.
type Ports<'a> = (&'a ConnectOptions, &'a ConnectOptions);

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let input = Input::open(&args.file)?;
    let progress = input.progress.clone();
    let options = args.connect.options()?;
    let mut restorer = Restorer::connect(&options, move |error| {
        progress.suspend(|| note(error));
    })?;
    let evictions_before = restorer.server_evictions()?;
    let query_options = match args.query_server.is_empty() {
        true => options.clone(),
        false => options.with_servers(servers(args.query_server.clone())),
    };
    let ports = (&options, &query_options);
    let outcome = load(&args, ports, &input, &mut restorer);
    input.progress.finish_and_clear();
    let totals = restorer.totals();
    summarize(totals, started);
    let (catalog, targets, views) = match outcome {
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
    summarize_derived(Derived::Views, &views);
    (restorer.restore_kept_rows()).context("the items were loaded, but not all the views' kept rows. Drop those views, and restore again with --merge")?;
    let quotas_not_set = restore_quotas(&options, &catalog, &targets)
        .context("the items were loaded, but not the quotas and indexes")?;
    quotas_not_set.iter().for_each(report_quota);
    for (source, bucket) in targets.iter().filter(|_| !args.no_retention) {
        if let Some(period) = (catalog.retention(source)).filter(|_| !is_named_collection(bucket)) {
            restore_retention(&options.in_bucket(bucket), period, args.merge)
                .context("the items were loaded, but not the retentions and indexes")?;
        }
    }
    for (source, bucket) in &targets {
        if catalog.has_flushing_off(source) && !is_named_collection(bucket) {
            (Buckets::connect(&options)?.allow_flush(bucket, false))
                .context("the items were loaded, but not all the settings and indexes")?;
        }
    }
    let kept_ttls = restore_max_ttls(&options, &catalog, &targets)
        .context("the items were loaded, but not the max TTLs and indexes")?;
    for path in kept_ttls {
        note(format_args!(
            "{path} keeps its max TTL, which is not the dump's"
        ));
    }
    let indexes = restore_derived(Derived::Indexes, ports, &catalog, &targets)
        .context("the items were loaded, but not all the indexes")?;
    summarize_derived(Derived::Indexes, &indexes);
    let evicted = restorer
        .server_evictions()?
        .saturating_sub(evictions_before);
    ensure!(
        evicted == 0,
        "the server is a cache and evicted {evicted} items meanwhile; give it more memory (-m)"
    );
    let lacks_quota = quotas_not_set.iter().any(|quota| quota.kept.is_none());
    let is_incomplete =
        totals.too_large > 0 || lacks_quota || indexes.missing.len() + views.missing.len() > 0;
    Ok(ExitCode::from(u8::from(is_incomplete)))
}

fn is_server_failure(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(backup::Error::Client(cause)) if cause.fault.is_server_failure())
}

/// Loads the buckets, their views and their items.
fn load(
    args: &Args,
    ports: Ports,
    input: &Input,
    restorer: &mut Restorer,
) -> anyhow::Result<(Catalog, Targets, IndexReport)> {
    let is_file = input.start.is_some();
    let mut first = input.reader(if is_file { "checking" } else { "loading" })?;
    let placement = Placement::new(first.catalog(), args.bucket.as_deref());
    let Placement {
        keyspaces: targets,
        scopes,
    } = placement.map_err(anyhow::Error::msg)?;
    let (present, absent) = restorer.split_by_presence(targets.values())?;
    for bucket in present {
        ensure!(
            args.merge || !restorer.has_items(bucket)?,
            "the server already holds data in the {} {bucket}. Give --merge to keep its keys, add the others and raise each ::counter to the dumped value",
            KeyspacePath::split(bucket).kind()
        );
    }
    let load_if = |restorer: &mut Restorer, reader: &mut _, is_wanted: fn(&Entry) -> bool| {
        input.read(reader, |bucket, entry| match targets.get(bucket) {
            Some(target) if is_wanted(&entry) => Ok(restorer.push(target, entry)?),
            _ => Ok(()),
        })?;
        anyhow::Ok(restorer.flush()?)
    };
    if is_file {
        input.read(&mut first, |_, _| Ok(()))?;
    }
    restorer.create(absent.into_iter().chain(&scopes))?;
    let views = begin_views(ports, first.catalog(), &targets, restorer)?;
    if is_file {
        load_if(restorer, &mut input.reader("loading counters")?, is_counter)?;
        load_if(restorer, &mut input.reader("loading")?, |entry| {
            !is_counter(entry)
        })?;
    } else {
        load_if(restorer, &mut first, |_| true)?;
    }
    Ok((first.into_catalog(), targets, views))
}

fn is_counter(entry: &Entry) -> bool {
    matches!(entry, Entry::Item(item) if is_counter_key(&item.key))
}

fn begin_views(
    ports: Ports,
    catalog: &Catalog,
    targets: &Targets,
    restorer: &mut Restorer,
) -> anyhow::Result<IndexReport> {
    let report = restore_derived(Derived::Views, ports, catalog, targets)?;
    for (source, bucket) in targets {
        if let Some(kept) =
            KeptRestorer::new(ports.0.in_bucket(bucket), (catalog, source), &report)?
        {
            for view in &kept.left_alone {
                note(printable(&format!(
                    "the view {view} has kept rows of its own, so it is not given the dump's. To replace them, drop the view and restore again with --merge"
                )));
            }
            restorer.kept.insert(bucket.clone(), kept);
        }
    }
    Ok(report)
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

/// After a merge, what it would remove may not be in the dump, so that is left to the user.
fn restore_retention(
    options: &ConnectOptions,
    period: NonZeroU32,
    is_merge: bool,
) -> anyhow::Result<()> {
    let (mut buckets, bucket) = (Buckets::connect(options)?, &options.bucket);
    let dumped = format_duration(period.get());
    let message = match buckets
        .usage_of(bucket)?
        .map(|usage| usage.retention_seconds)
    {
        None => format!("cannot give {bucket} its retention of {dumped}: the server has none"),
        Some(Some(kept)) if kept == period => return Ok(()),
        Some(Some(kept)) => format!(
            "{bucket} keeps its retention of {}; the dump's is {dumped}",
            format_duration(kept.get())
        ),
        Some(None) => match Removal::by(options, period)? {
            Some(removal) if is_merge => format!(
                "{bucket} was not given the dump's retention, which would remove {removal}. To set it: tallyd bucket set {bucket} --retention {dumped}"
            ),
            removal => {
                buckets.set_retention(bucket, Some(period))?;
                let Some(removal) = removal else {
                    return Ok(());
                };
                format!(
                    "{bucket}'s retention of {dumped} has removed {removal}. To have those, restore into an empty bucket with --no-retention"
                )
            }
        },
    };
    note(message);
    Ok(())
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

fn summarize_derived(kind: Derived, report: &IndexReport) {
    for index in &report.missing {
        let (name, bucket, cause) = (&index.name, &index.bucket, &index.cause);
        note(printable(&format!(
            "cannot create the {} {name} on {bucket}: {cause}",
            kind.noun()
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
        note(format_args!("{kind}: {}", counts.join(", ")));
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
        let text = self.text().with_context(|| self.name.clone())?;
        Reader::start(text).with_context(|| self.name.clone())
    }

    /// Hands over each entry with the name of its bucket.
    fn read(
        &self,
        reader: &mut Reader<impl BufRead>,
        mut on_entry: impl FnMut(&str, Entry) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        while let Some((bucket, entry)) = reader.next_entry().with_context(|| self.name.clone())? {
            on_entry(bucket, entry)?;
        }
        Ok(())
    }

    fn text(&self) -> io::Result<impl BufRead> {
        if let Some(start) = self.start {
            self.progress
                .set_position((&self.file).seek(SeekFrom::Start(start))?);
        }
        let text = as_utf8(decompressed(self.progress.wrap_read(&self.file))?, None);
        Ok(BufReader::with_capacity(BUFFER_LEN, text))
    }
}
