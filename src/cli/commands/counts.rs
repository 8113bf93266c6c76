//! `tallyd counts`: how many events a type has over a period.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;

use crate::cli::one_type::OneType;
use crate::cli::options::connect::BucketArgs;
use crate::cli::options::period::PeriodArgs;
use crate::cli::streams::{check_output, note};
use crate::events::period;
use crate::events::reader;
use crate::events::step::Step;
use crate::model::Hours;
use crate::model::event_key::{EventType, Hour};

const BAR_WIDTH: u128 = 50;
/// Without `--by`, the bars are the shortest of which there are no more than this.
const MAX_BARS: usize = 64;
/// The JSON of a longer period leaves out the hours that have no events.
const MAX_LISTED_HOURS: usize = 366 * 24 + 1;

#[derive(clap::Args)]
#[command(
    after_help = "With no period, it shows the last 24 hours, or else the latest day with events."
)]
pub struct Args {
    /// The events' type
    #[arg(value_name = "TYPE")]
    event_type: EventType,

    /// How long each bar is [default: what suits the period]
    #[arg(long, value_name = "STEP", conflicts_with = "json", value_parser = step_parser())]
    by: Option<Step>,

    /// Print one JSON object instead of bars
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connect: BucketArgs,

    #[command(flatten)]
    period: PeriodArgs,
}

fn step_parser() -> impl TypedValueParser<Value = Step> {
    PossibleValuesParser::new(["hour", "day", "week", "month", "year"]).try_map(|it| it.parse())
}

#[derive(Serialize)]
struct Report {
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    day: Option<String>,
    total: u128,
    first_hour: String,
    last_hour: String,
    hours: Vec<HourCount>,
}

#[derive(Serialize)]
struct HourCount {
    hour: String,
    count: u64,
}

struct Counts {
    hours: Hours,
    /// Only those above zero.
    by_hour: BTreeMap<Hour, u64>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut source = OneType::connect(args.event_type, &args.period, &args.connect)?;
    let mut series = source.series()?;
    let earliest = series.first().map(|it| it.hour);
    let mut period = source.period;
    if !period.is_given() {
        let hours = period::latest(series.last().map(|it| it.hour), source.now);
        series.retain(|it| hours.contains(it.hour));
        period = hours.into();
    }
    let extents = reader::extents(&mut source.directory.client, &series)?;
    let counts = series
        .iter()
        .zip(extents)
        .map(|(it, extent)| (it.hour, extent.count()));
    let by_hour = BTreeMap::from_iter(counts.filter(|&(_, count)| count > 0));
    let found = by_hour
        .keys()
        .copied()
        .map(Hours::only)
        .reduce(Hours::joined);
    let hours = period.shown(found, source.now);
    let counts = Counts { hours, by_hour };

    let mut out = BufWriter::new(io::stdout().lock());
    let written = if args.json {
        let report = counts.report(&source.event_type);
        writeln!(out, "{}", serde_json::to_string(&report)?)
    } else {
        let step = args.by.unwrap_or(Step::fitting(hours, MAX_BARS));
        counts.draw(&source.name(), step, &mut out)
    };
    check_output(written.and_then(|()| out.flush()))?;
    if found.is_none() {
        source.explain_absence();
    } else if let Some(earliest) =
        earliest.filter(|&it| !source.period.is_given() && it < hours.first)
    {
        let day = earliest.day();
        note(format!(
            "there are earlier events; see all with --since {day}"
        ));
    }
    Ok(ExitCode::SUCCESS)
}

impl Counts {
    fn sum(&self, hours: Hours) -> u128 {
        let counts = self.by_hour.range(hours.first..=hours.last);
        counts.map(|(_, &count)| u128::from(count)).sum()
    }

    fn report(&self, event_type: &EventType) -> Report {
        let hour_count = |hour: Hour| HourCount {
            hour: hour.to_string(),
            count: self.by_hour.get(&hour).copied().unwrap_or(0),
        };
        Report {
            r#type: event_type.label(),
            day: period::whole_day(self.hours).map(|day| day.to_string()),
            total: self.sum(self.hours),
            first_hour: self.hours.first.to_string(),
            last_hour: self.hours.last.to_string(),
            hours: match self.hours.count() {
                ..=MAX_LISTED_HOURS => self.hours.iter().map(hour_count).collect(),
                _ => self.by_hour.keys().copied().map(hour_count).collect(),
            },
        }
    }

    fn draw(&self, name: &str, step: Step, out: &mut impl Write) -> io::Result<()> {
        let bars = || step.cut(self.hours).map(|bar| (bar.first, self.sum(bar)));
        let highest = bars().map(|(_, count)| count).fold(1, u128::max);
        let total = self.sum(self.hours);
        let label = |hour: Hour| match period::whole_day(self.hours) {
            Some(_) if step == Step::Hour => format!("{:02}:00", hour.of_day()),
            _ => step.label(hour),
        };
        let margin = label(self.hours.first).len().max("total".len());
        let width = total.to_string().len();
        writeln!(out, "{name} {} (UTC)", period::describe(self.hours))?;
        for (hour, count) in bars() {
            // Rounded up, so that a single event still shows.
            let bar = "█".repeat((count * BAR_WIDTH).div_ceil(highest) as usize);
            let row = format!("{:margin$}  {count:>width$}  {bar}", label(hour));
            writeln!(out, "{}", row.trim_end())?;
        }
        writeln!(out, "{:margin$}  {total}", "total")
    }
}
