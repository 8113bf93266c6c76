//! Following a cluster until something has happened, and showing how far it is.

use std::io::{self, IsTerminal};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::streams::note;
use crate::client::display::printable;
use crate::client::{ClusterClient, ConnectOptions, Error};
use crate::cluster::{GroupStatus, Status};

const ASK_EVERY: Duration = Duration::from_millis(200);
/// Off a terminal, each change is a line, but no more often than this.
const LINE_EVERY: Duration = Duration::from_secs(1);

pub enum Step {
    Done,
    /// With what is being waited for.
    Waiting(String),
}

/// Asks for the status until `judge` is content. Servers that are down or starting are waited for.
pub fn follow(
    options: &ConnectOptions,
    limit: Option<Duration>,
    mut judge: impl FnMut(&Status) -> Result<Step>,
) -> Result<Status> {
    let (started, mut display, mut client) = (Instant::now(), Display::new()?, None);
    let mut options = options.clone();
    options.timeout = options.timeout.min(limit.unwrap_or(Duration::MAX));
    loop {
        let awaited = match ask(&mut client, &options) {
            Ok(status) => match judge(&status)? {
                Step::Done => return Ok(status),
                Step::Waiting(awaited) => printable(&awaited),
            },
            Err(error) if error.fault.is_server_failure() => error.to_string(),
            Err(error) => return Err(error.into()),
        };
        if let Some(limit) = limit.filter(|&limit| started.elapsed() >= limit) {
            bail!("gave up after {limit:?}: {awaited}");
        }
        display.show(awaited, started.elapsed());
        sleep(ASK_EVERY);
    }
}

/// A connection that has failed is dropped.
fn ask(kept: &mut Option<ClusterClient>, options: &ConnectOptions) -> Result<Status, Error> {
    let mut client = (kept.take()).map_or_else(|| ClusterClient::connect(options), Ok)?;
    let status = client.status()?;
    if status.problem.is_some() {
        client.turn_to_next();
    }
    *kept = Some(client);
    Ok(status)
}

/// The summary, with the figures that change while copies move.
pub fn describe(status: &Status) -> String {
    let mut text = status.summary();
    if status.groups_moving() > 0 && status.problem.is_none() {
        let copies = Vec::from_iter(status.nodes.iter().map(|node| node.copies.to_string()));
        text += &format!("; copies by node: {}", copies.join(", "));
    }
    match status.groups.iter().map(GroupStatus::received_bytes).sum() {
        0 => text,
        bytes => format!("{text}; {} received", HumanBytes(bytes)),
    }
}

enum Display {
    Terminal(ProgressBar),
    /// The last line, and when the next may follow.
    Lines(String, Duration),
}

impl Display {
    fn new() -> Result<Display> {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {msg}")?;
        let spinner = ProgressBar::new_spinner().with_style(style);
        Ok(match io::stderr().is_terminal() && !spinner.is_hidden() {
            true => Display::Terminal(spinner.with_finish(ProgressFinish::AndClear)),
            false => Display::Lines(String::new(), Duration::ZERO),
        })
    }

    fn show(&mut self, text: String, elapsed: Duration) {
        match self {
            Display::Terminal(spinner) => {
                spinner.set_message(text);
                spinner.tick();
            }
            Display::Lines(last, next) if *last != text && elapsed >= *next => {
                note(format_args!("{:>4}s {text}", elapsed.as_secs()));
                (*last, *next) = (text, elapsed + LINE_EVERY);
            }
            Display::Lines(..) => {}
        }
    }
}
