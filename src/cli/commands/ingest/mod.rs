//! `tallyd ingest`: stores the records of files or a pipe as events.
//!
//! One thread reads and parses while this one waits for the server.

mod args;
mod report;
mod store;

use std::process::{self, ExitCode};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;

use crate::cli::streams::note;
use crate::client::ConnectOptions;
use crate::events::Error;
use crate::events::files::{Input, Place, SavedPlaces, Sink, Tracker, read_once};
use crate::events::writer::{Outage, Writer};
pub use args::Args;
use report::Report;
use store::Store;

/// Between tries to reach a server that is not yet up.
const START_REST: Duration = Duration::from_millis(500);

pub fn run(args: Args) -> Result<ExitCode> {
    let inputs = args.inputs()?;
    let mut report = Report::new(&args.files, args.keeps_places())?;
    let stop = Stop::on_signal()?;
    if let Err(error) = ingest(&args, inputs, &stop, &mut report) {
        report.fail(error);
    }
    report.summarize();
    Ok(match stop.signal.get() {
        Some(&signal) => exit_code(signal),
        None => u8::from(!report.is_all_stored()),
    }
    .into())
}

fn ingest(args: &Args, inputs: Vec<Input>, stop: &Stop, report: &mut Report) -> Result<()> {
    let options = args.connect.options()?;
    let (saved, places) = (args.keeps_places().then(|| open_places(args, &options)))
        .transpose()?
        .unzip();
    let writer = connect(args, &options, stop, report)?;
    let (sink, updates) = Sink::new(stop.is_due.clone());
    let (follows, progress) = (args.follow, report.progress.clone());
    let reader = thread::spawn(move || match places {
        Some(places) => Tracker::new(inputs, places, follows, sink).run(),
        None => read_once(&inputs, &sink, move |len| progress.inc(len)),
    });
    Store::new(writer, saved, report).run(updates)?;
    (reader.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    Ok(())
}

fn open_places(args: &Args, options: &ConnectOptions) -> Result<(SavedPlaces, Vec<Place>)> {
    // Each file takes a lock, and many may be followed. Failing is left to the open that needs it.
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
    let folder = args.state_dir()?;
    let mut saved = SavedPlaces::open(folder.clone(), options.servers.addresses(), &options.bucket)
        .with_context(|| format!("cannot save places in {folder:?}; give another --state-dir"))?;
    let places = (args.files.iter().try_for_each(|path| saved.lock(path)))
        .and_then(|()| saved.load())
        .with_context(|| format!("cannot use the places in {folder:?}"))?;
    Ok((saved, places))
}

/// Only `--follow` waits for a server that has never answered, since it may start first at a boot.
fn connect(args: &Args, options: &ConnectOptions, stop: &Stop, report: &Report) -> Result<Writer> {
    let (patience, is_due, progress) = (
        args.patience(),
        stop.is_due.clone(),
        report.progress.clone(),
    );
    let is_patient = move |Outage { cause, lasted }: Outage| {
        let goes_on = lasted < patience && !is_due.load(SeqCst);
        if goes_on && lasted.is_zero() {
            progress.suspend(|| note(format_args!("{cause}; trying again until it is back")));
        }
        goes_on
    };
    let mut began = None;
    loop {
        let lasted = began.map_or(Duration::ZERO, |began: Instant| began.elapsed());
        began.get_or_insert_with(Instant::now);
        match Writer::connect(options, args.ttl) {
            Ok(mut writer) => {
                writer.wait_while(is_patient);
                return Ok(writer);
            }
            Err(Error::Client(ref cause))
                if args.follow
                    && cause.fault.is_server_failure()
                    && is_patient(Outage { cause, lasted }) =>
            {
                thread::sleep(START_REST)
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// Ctrl-C is how a run on an open pipe ends. What has been read is stored first.
#[derive(Clone, Default)]
struct Stop {
    signal: Arc<OnceLock<Signal>>,
    is_due: Arc<AtomicBool>,
}

impl Stop {
    /// A second signal ends the process at once.
    fn on_signal() -> nix::Result<Stop> {
        let signals = Signal::SIGINT | Signal::SIGTERM;
        signals.thread_block()?;
        let stop = Stop::default();
        let told = stop.clone();
        thread::spawn(move || {
            while let Ok(signal) = signals.wait() {
                if told.signal.set(signal).is_err() {
                    process::exit(exit_code(signal).into());
                }
                told.is_due.store(true, SeqCst);
            }
        });
        Ok(stop)
    }
}

fn exit_code(signal: Signal) -> u8 {
    128 + signal as u8
}
