//! `tallyd types`: the types of events, with their counts.

use std::cmp::Reverse;
use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::options::connect::BucketArgs;
use crate::cli::options::period::PeriodArgs;
use crate::cli::streams::{note, say};
use crate::cli::table::table;
use crate::events::directory::Directory;
use crate::events::period::start_of;
use crate::model::Hours;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object instead of a table
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connect: BucketArgs,

    #[command(flatten)]
    period: PeriodArgs,
}

#[derive(Serialize)]
struct Report {
    total: u128,
    types: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    r#type: String,
    total: u64,
    first_hour: String,
    last_hour: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let now = Timestamp::now();
    let period = args.period.period(now)?;
    let (hours, none) = match period.is_given() {
        true => (period.hours(now), "no events in this period"),
        false => (Hours::all(), "no events in this bucket"),
    };
    let types = Directory::connect(&args.connect.options()?)?.types(hours)?;
    let mut types = Vec::from_iter(types.into_iter().map(|(it, sum)| (it.label(), sum)));
    types.sort_by_key(|(_, summary)| Reverse(summary.count));
    if args.json {
        let total = types.iter().map(|(_, it)| u128::from(it.count)).sum();
        let rows = types.into_iter().map(|(name, summary)| Row {
            r#type: name,
            total: summary.count,
            first_hour: summary.hours.first.to_string(),
            last_hour: summary.hours.last.to_string(),
        });
        let types = rows.collect();
        say(serde_json::to_string(&Report { total, types })?)?;
    } else if types.is_empty() {
        note(none);
    } else {
        let rows = types.into_iter().map(|(name, summary)| {
            let Hours { first, last } = summary.hours;
            [
                name,
                summary.count.to_string(),
                start_of(first),
                start_of(last),
            ]
        });
        let heading = ["TYPE", "EVENTS", "FIRST HOUR (UTC)", "LAST HOUR"];
        say(table(heading, 1..2, rows))?;
    }
    Ok(ExitCode::SUCCESS)
}
