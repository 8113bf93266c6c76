//! `tallyd tail`: events as they are stored.

use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::cli::options::connect::BucketArgs;
use crate::cli::signals;
use crate::cli::streams::{check_output, note};
use crate::client::display::printable;
use crate::client::{ConnectOptions, Error, Fault, Heard, Tail};
use crate::model::event_key::EventType;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);

const EXAMPLES: &str = r#"Examples:
  tallyd tail RouterError
  tallyd tail --keys --where 'status >= 500 AND path LIKE "/api/%"'

--server takes data ports or HTTP ports."#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The events' type [default: every type]
    #[arg(value_name = "TYPE")]
    event_type: Option<EventType>,

    /// Print only the events for which this SQL++ condition holds
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    condition: Option<String>,

    /// Print each event with its key, as {"key":...,"event":...}
    #[arg(long)]
    keys: bool,

    #[command(flatten)]
    connect: BucketArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    signals::exit_when_asked()?;
    let options = args.connect.options()?;
    let mut tail = args.open(&options)?;
    let name = args.event_type.as_ref().map(|it| printable(&it.name()));
    let what = name.as_deref().unwrap_or("every type");
    note(format_args!("following {what} on {}", tail.server()));
    let mut out = BufWriter::new(io::stdout().lock());
    let ended = loop {
        let lost = match print(&mut tail, &mut out, args.keys) {
            Ok(lost) => lost,
            Err(error) => break error,
        };
        note(format_args!("{lost}; connecting again"));
        let since = Instant::now();
        match args.reopen(&options.quiet())? {
            Some(next) => tail = next,
            None => return Ok(ExitCode::SUCCESS),
        }
        note(format_args!(
            "reconnected to {} after {:.1?}; may have missed events meanwhile",
            tail.server(),
            since.elapsed()
        ));
    };
    check_output(Err(ended)).map(|()| ExitCode::SUCCESS)
}

impl Args {
    fn open(&self, options: &ConnectOptions) -> Result<Tail, Error> {
        let name = self.event_type.as_ref().map(EventType::name);
        let condition = self.condition.as_deref().unwrap_or_default();
        Tail::open(options, &name.unwrap_or_default(), condition)
    }

    /// Tries for as long as the cause may pass. `None` once nobody reads the output.
    fn reopen(&self, options: &ConnectOptions) -> Result<Option<Tail>, Error> {
        let mut rest = FIRST_RETRY;
        while !is_output_closed(rest) {
            match self.open(options) {
                // A node names no HTTP port until it has its cluster.
                Err(error)
                    if error.fault.is_server_failure()
                        || matches!(error.fault, Fault::NoQueries) =>
                {
                    rest = SLOWEST_RETRY.min(2 * rest)
                }
                opened => return opened.map(Some),
            }
        }
        Ok(None)
    }
}

/// Returns why the server was lost. Only whole lines are written, so Ctrl-C leaves none cut.
fn print(tail: &mut Tail, out: &mut BufWriter<StdoutLock>, with_keys: bool) -> io::Result<Error> {
    loop {
        if !tail.has_more() {
            out.flush()?;
        }
        let message = match tail.hear() {
            Ok(Heard::Event { line, .. }) if with_keys => {
                out.write_all(&whole(line)).map(|()| None)?
            }
            Ok(Heard::Event {
                key, json, is_json, ..
            }) => {
                out.write_all(&whole(json))?;
                (!is_json).then(|| {
                    format!(
                        "{} is not JSON, and is printed as a string",
                        printable(&key)
                    )
                })
            }
            Ok(Heard::Notice(message)) => Some(message),
            Ok(Heard::Nothing) if is_output_closed(Duration::ZERO) => {
                return Err(ErrorKind::BrokenPipe.into());
            }
            Ok(Heard::Nothing) => None,
            Err(lost) => return out.flush().map(|()| lost),
        };
        if let Some(message) = message {
            // Keeps the note in its place among the events on a terminal.
            out.flush()?;
            note(message);
        }
    }
}

fn whole(line: &str) -> Vec<u8> {
    [line.as_bytes(), b"\n"].concat()
}

/// Waits up to `patience` for the output's reader to leave, so that `| head` ends with no next event.
fn is_output_closed(patience: Duration) -> bool {
    let stdout = io::stdout();
    let timeout = PollTimeout::try_from(patience).expect("it is short");
    poll(
        &mut [PollFd::new(stdout.as_fd(), PollFlags::empty())],
        timeout,
    ) == Ok(1)
}
