//! `tallyd last`: the newest events of an hour or a day.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::ops::{ControlFlow, RangeInclusive};
use std::process::ExitCode;

use clap::{ArgGroup, value_parser};

use crate::cli::options::connect::BucketArgs;
use crate::cli::streams::{check_output, note};
use crate::client::BinaryClient;
use crate::events::one_line;
use crate::events::reader::{self, Found, Search};
use crate::model::event_key::{Day, EventType, Hour, Keys, Series};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("period").required(true)))]
pub struct Args {
    /// The events' type
    #[arg(value_name = "TYPE")]
    event_type: EventType,

    /// The UTC hour
    #[arg(long, value_name = "YYYYMMDDHH", group = "period")]
    hour: Option<Hour>,

    /// The UTC day
    #[arg(long, value_name = "YYYY-MM-DD", group = "period")]
    day: Option<Day>,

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
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let event_type = args.event_type;
    let series = match args.day {
        Some(day) => Series::of_day(&event_type, day),
        None => Vec::from_iter(args.hour.map(|hour| Series { event_type, hour })),
    };
    let mut client = BinaryClient::connect(&args.connect.options()?)?;
    let extents = reader::extents(&mut client, &series)?;
    if extents.iter().all(|extent| extent.count() == 0) {
        note("no events of this type in this period");
    }
    let mut printer = Printer {
        out: BufWriter::new(io::stdout().lock()),
        wanted: if args.all { u64::MAX } else { args.count },
        status: ExitCode::SUCCESS,
    };
    let mut written = Ok(());
    for (series, extent) in series.iter().zip(extents).rev() {
        if printer.wanted == 0 || written.is_err() {
            break;
        }
        let search = Search {
            series,
            extent,
            wanted: printer.wanted,
            max_gap: args.max_gap,
        };
        let keys = series.keys();
        let flow = search.run(&mut client, |found| match printer.print(&keys, found) {
            Ok(()) if printer.wanted > 0 => ControlFlow::Continue(()),
            outcome => ControlFlow::Break(outcome),
        })?;
        written = flow.break_value().unwrap_or(Ok(()));
    }
    check_output(written.and_then(|()| printer.out.flush()))?;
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
