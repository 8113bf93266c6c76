//! `tallyd counts`: a day's events by the hour.

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;

use crate::cli::options::connect::BucketArgs;
use crate::cli::streams::check_output;
use crate::client::BinaryClient;
use crate::events::reader;
use crate::model::event_key::{Day, EventType, Series};

const BAR_WIDTH: u128 = 50;

#[derive(clap::Args)]
pub struct Args {
    /// The events' type
    #[arg(value_name = "TYPE")]
    event_type: EventType,

    /// The UTC day
    #[arg(long, value_name = "YYYY-MM-DD")]
    day: Day,

    /// Print one JSON object instead of bars
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connect: BucketArgs,
}

#[derive(Serialize)]
struct Report {
    r#type: String,
    day: String,
    total: u128,
    hours: Vec<HourCount>,
}

#[derive(Serialize)]
struct HourCount {
    hour: String,
    count: u64,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let series = Series::of_day(&args.event_type, args.day);
    let mut client = BinaryClient::connect(&args.connect.options()?)?;
    let extents = reader::extents(&mut client, &series)?;
    let hours = series
        .iter()
        .zip(&extents)
        .map(|(series, extent)| HourCount {
            hour: series.hour.to_string(),
            count: extent.count(),
        });
    let report = Report {
        r#type: args.event_type.name(),
        day: args.day.to_string(),
        total: extents
            .iter()
            .map(|extent| u128::from(extent.count()))
            .sum(),
        hours: hours.collect(),
    };
    let mut out = io::stdout().lock();
    check_output(if args.json {
        writeln!(out, "{}", serde_json::to_string(&report)?)
    } else {
        draw(&report, &mut out)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn draw(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let counts = report.hours.iter().map(|hour| u128::from(hour.count));
    let highest = counts.clone().fold(1, u128::max);
    let width = report.total.to_string().len();
    writeln!(
        out,
        "{} on {} (UTC)",
        report.r#type.escape_debug(),
        report.day
    )?;
    for (hour, count) in counts.enumerate() {
        // Rounded up, so that a single event still shows.
        let bar = "█".repeat((count * BAR_WIDTH).div_ceil(highest) as usize);
        let row = format!("{hour:02}:00  {count:>width$}  {bar}");
        writeln!(out, "{}", row.trim_end())?;
    }
    writeln!(out, "total  {}", report.total)
}
