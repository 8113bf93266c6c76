//! `tallyd last`: a type's newest events.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::ops::{ControlFlow, RangeInclusive};
use std::process::ExitCode;

use clap::value_parser;

use crate::cli::one_type::OneType;
use crate::cli::options::connect::BucketArgs;
use crate::cli::options::period::PeriodArgs;
use crate::cli::streams::{check_output, note};
use crate::events::one_line;
use crate::events::reader::{self, Found, Search};
use crate::model::event_key::{EventType, Keys};

/// How many counters are read at once.
const HOURS_PER_TRIP: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    /// The events' type
    #[arg(value_name = "TYPE")]
    event_type: EventType,

    /// How many events to print
    #[arg(short = 'n', default_value_t = 10)]
    count: u64,

    /// Print every event
    #[arg(long, conflicts_with = "count")]
    all: bool,

    /// After this many missing events in a row, search only this many of the hour's first numbers
    #[arg(long, value_name = "COUNT", default_value_t = 100_000, value_parser = value_parser!(u64).range(1..))]
    max_gap: u64,

    #[command(flatten)]
    connect: BucketArgs,

    #[command(flatten)]
    period: PeriodArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut source = OneType::connect(args.event_type, &args.period, &args.connect)?;
    let series = source.series()?;
    let client = &mut source.directory.client;
    let mut printer = Printer {
        out: BufWriter::new(io::stdout().lock()),
        wanted: if args.all { u64::MAX } else { args.count },
        status: ExitCode::SUCCESS,
    };
    let (mut written, mut has_events) = (Ok(()), false);
    'hours: for batch in series.rchunks(HOURS_PER_TRIP) {
        let hours = batch.iter().zip(reader::extents(client, batch)?).rev();
        for (series, extent) in hours.filter(|(_, extent)| extent.count() > 0) {
            has_events = true;
            if printer.wanted == 0 || written.is_err() {
                break 'hours;
            }
            let search = Search {
                series,
                extent,
                wanted: printer.wanted,
                max_gap: args.max_gap,
            };
            let keys = series.keys();
            let flow = search.run(client, |found| match printer.print(&keys, found) {
                Ok(()) if printer.wanted > 0 => ControlFlow::Continue(()),
                outcome => ControlFlow::Break(outcome),
            })?;
            written = flow.break_value().unwrap_or(Ok(()));
        }
    }
    check_output(written.and_then(|()| printer.out.flush()))?;
    if !has_events {
        source.explain_absence();
    }
    Ok(printer.status)
}

struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    wanted: u64,
    status: ExitCode,
}

impl Printer {
    fn print(&mut self, keys: &Keys, found: Found) -> io::Result<()> {
        let message = match found {
            Found::Event { number, value } => {
                self.wanted -= 1;
                if let Some(line) = one_line::json(value) {
                    return writeln!(self.out, "{line}");
                }
                writeln!(self.out, "{}", one_line::string(value))?;
                format!(
                    "{} is not JSON, and is printed as a string",
                    keys.event(number)
                )
            }
            Found::Gap(numbers) => format!("gap: no event at {}", span(keys, numbers)),
            Found::Unsearched(numbers) => {
                self.status = ExitCode::FAILURE;
                format!("not searched: {} (raise --max-gap)", span(keys, numbers))
            }
        };
        // Keeps the note in its place among the events on a terminal.
        self.out.flush()?;
        note(message);
        Ok(())
    }
}

fn span(keys: &Keys, numbers: RangeInclusive<u64>) -> String {
    match numbers.into_inner() {
        (first, last) if first == last => keys.event(first),
        (first, last) => format!("{} to {last}", keys.event(first)),
    }
}
