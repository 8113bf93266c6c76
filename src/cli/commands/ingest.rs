//! `tallyd ingest`: stores JSON records from files or a pipe as events.
//!
//! Whatever one read returns is stored before the next read. A file therefore goes in large
//! batches, and an event on a quiet pipe goes at once.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use nix::sys::signal::{SigSet, Signal};
use parking_lot::Mutex;

use crate::cli::options::connect::BucketArgs;
use crate::cli::options::duration::parse_duration;
use crate::cli::streams::{decoded, note};
use crate::events::input::{Classifier, Position, Splitter, TypeSource, parse_zone};
use crate::events::writer::{Batch, Writer};
use crate::model::event_key::EventType;

/// The size of a read, and of the batch at which no more events join it.
const BATCH_BYTES: usize = 256 * 1024;
const STDIN: &str = "-";

#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines, pretty-printed objects or an array of objects; `-` is standard input
    #[arg(value_name = "FILE", default_value = STDIN)]
    files: Vec<PathBuf>,

    /// Give every event this type
    #[arg(long = "type", value_name = "NAME", conflicts_with = "type_field")]
    event_type: Option<EventType>,

    /// The field that holds the type; may be a dotted path
    #[arg(long, value_name = "FIELD", default_value = "type")]
    type_field: String,

    /// The field that holds the time; may be a dotted path [default: the time is now]
    #[arg(long, value_name = "FIELD")]
    time_field: Option<String>,

    /// The zone of times that have no offset: Europe/Berlin, +02:00 or local
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = parse_zone, allow_hyphen_values = true)]
    timezone: TimeZone,

    /// Expire events this long after they are stored, such as 12h or 30d [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ttl: Option<Duration>,

    #[command(flatten)]
    connect: BucketArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report = Arc::new(Mutex::new(Report::new(&args.files)?));
    summarize_on_signal(report.clone())?;
    let outcome = ingest(args, &report);
    let mut report = report.lock();
    if let Err(error) = outcome {
        report.fail(&error);
    }
    report.summarize();
    Ok(ExitCode::from(u8::from(
        report.failed || report.rejected > 0,
    )))
}

fn ingest(args: Args, report: &Mutex<Report>) -> anyhow::Result<()> {
    let mut ingest = Ingest {
        writer: Writer::connect(&args.connect.options()?, args.ttl)?,
        classifier: Classifier {
            type_source: match args.event_type {
                Some(event_type) => TypeSource::Fixed(event_type),
                None => TypeSource::Field(args.type_field),
            },
            time_field: args.time_field,
            zone: args.timezone,
        },
    };
    args.files
        .iter()
        .try_for_each(|path| ingest.store_file(path, report))
}

/// Ctrl-C is how a run on an open pipe ends. The lock lets the batch in hand finish first.
fn summarize_on_signal(report: Arc<Mutex<Report>>) -> nix::Result<()> {
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    std::thread::spawn(move || {
        if let Ok(signal) = signals.wait() {
            let report = report.lock();
            report.summarize();
            std::process::exit(128 + signal as i32);
        }
    });
    Ok(())
}

struct Ingest {
    writer: Writer,
    classifier: Classifier,
}

impl Ingest {
    /// Fails only if the server does. The run goes on after a file that cannot be read.
    fn store_file(&mut self, path: &Path, report: &Mutex<Report>) -> anyhow::Result<()> {
        let name = match path.to_string_lossy() {
            name if name == STDIN => "stdin".into(),
            name => name.replace(char::is_control, "\u{fffd}"),
        };
        let unreadable = |error: io::Error| {
            let error = anyhow::Error::new(error).context(format!("cannot read {name}"));
            report.lock().fail(&error);
            Ok(())
        };
        let progress = report.lock().progress.clone();
        let mut source = match open(path) {
            Ok(source) => decoded(progress.wrap_read(source)),
            Err(error) => return unreadable(error),
        };
        let mut splitter = Splitter::default();
        let mut piece = vec![0; BATCH_BYTES];
        loop {
            let len = match source.read(&mut piece) {
                Ok(len) => len,
                Err(error) => return unreadable(error),
            };
            splitter.feed(&piece[..len]);
            let mut report = report.lock();
            while self.store_batch(&mut splitter, &name, &mut report)? {}
            if len == 0 {
                return Ok(());
            }
        }
    }

    /// Stores one batch of the records that have arrived. Returns whether there were any.
    fn store_batch(
        &mut self,
        splitter: &mut Splitter,
        name: &str,
        report: &mut Report,
    ) -> anyhow::Result<bool> {
        let now = Timestamp::now();
        let mut batch = Batch::default();
        let mut rejected = Vec::new();
        let mut span: Option<(Position, Position)> = None;
        while batch.bytes() < BATCH_BYTES
            && let Some((position, record)) = splitter.next_record()
        {
            span = Some((span.map_or(position, |(first, _)| first), position));
            match record.map(|json| (json, self.classifier.series(json, now))) {
                Ok((json, Ok(series))) => batch.push(series, json, position),
                Ok((_, Err(cause))) => rejected.push((position, cause.to_string())),
                Err(cause) => rejected.push((position, cause.to_string())),
            }
        }
        let Some((first, last)) = span else {
            return Ok(false);
        };
        let outcome = self.writer.store(batch);
        rejected.extend(outcome.refused);
        report.numbers_in_doubt += outcome.numbers_in_doubt;
        report.record(name, outcome.stored, rejected);
        if let Some(error) = outcome.error {
            return Err(error).with_context(|| {
                format!("stopped: the records from {name}:{first} to {last} may not all be stored")
            });
        }
        if outcome.server_full {
            bail!(
                "stopped: the server is full or the bucket is at its quota; no record after {name}:{last} was tried"
            );
        }
        Ok(true)
    }
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    if path == Path::new(STDIN) {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path)?))
}

/// What the user is told: the progress bar, the rejections and the summary.
struct Report {
    progress: ProgressBar,
    started: Instant,
    stored: u64,
    rejected: u64,
    numbers_in_doubt: u64,
    failed: bool,
}

impl Report {
    fn new(files: &[PathBuf]) -> anyhow::Result<Report> {
        let size = |path| {
            fs::metadata(path)
                .ok()
                .filter(|m| m.is_file())
                .map(|m| m.len())
        };
        let typed_in =
            files.iter().any(|path| path == Path::new(STDIN)) && io::stdin().is_terminal();
        let (progress, template) = match files.iter().map(size).sum() {
            _ if typed_in => (ProgressBar::hidden(), ""),
            Some(total) => (
                ProgressBar::new(total),
                "{wide_bar} {bytes}/{total_bytes}, {msg}",
            ),
            None => (ProgressBar::new_spinner(), "{spinner} {bytes}, {msg}"),
        };
        Ok(Report {
            progress: progress.with_style(ProgressStyle::with_template(template)?),
            started: Instant::now(),
            stored: 0,
            rejected: 0,
            numbers_in_doubt: 0,
            failed: false,
        })
    }

    fn record(&mut self, name: &str, stored: u64, mut rejected: Vec<(Position, String)>) {
        self.stored += stored;
        self.rejected += rejected.len() as u64;
        self.progress.set_message(format!("{} stored", self.stored));
        if !rejected.is_empty() {
            rejected.sort();
            self.progress.suspend(|| {
                for (position, cause) in rejected {
                    note(format_args!("{name}:{position}: {cause}"));
                }
            });
        }
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.failed = true;
        self.progress
            .suspend(|| note(format_args!("tallyd: {error:#}")));
    }

    fn summarize(&self) {
        self.progress.finish_and_clear();
        if self.numbers_in_doubt > 0 {
            note(format_args!(
                "a server failed while it handed out numbers, so up to {} may be left as gaps",
                self.numbers_in_doubt
            ));
        }
        let (stored, rejected) = (self.stored, self.rejected);
        let seconds = self.started.elapsed().as_secs_f64();
        note(format_args!(
            "{stored} stored, {rejected} rejected in {seconds:.2} s"
        ));
    }
}
