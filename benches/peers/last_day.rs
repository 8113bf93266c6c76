//! What a question about the last day costs on a week of events, and on a year.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tallyd::model::Hours;

use crate::cold::compact;
use crate::contenders::{Installed, begin_on_tallyd};
use crate::options::Options;
use crate::queries::Service;
use crate::results::{Limit, Results, Single, median};
use crate::server::{Cores, Server};

pub const LAST_DAY: &str = "last-day";

const MEGABYTES: u64 = 1024;
const TYPES: usize = 10;
/// Of each type.
const EVENTS_AN_HOUR: usize = 50;
const LAST_HOUR: &str = "2025123123";
const STATEMENT: &str = "SELECT RAW COUNT(*) FROM `default` WHERE level = 'ERROR' \
    AND META().event.hour >= DATE_ADD_STR('2026-01-01T00:00:00Z', -1, 'day')";
/// What is added to the statement, and how many types that leaves.
const QUESTIONS: [(&str, &str, usize); 2] = [
    ("one type", "AND META().event.type = 'Type7'", 1),
    ("all types", "", TYPES),
];
const RUNS_A_ROUND: usize = 20;

pub fn measure(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let Some(tallyd) = begin_on_tallyd(LAST_DAY, contenders, options) else {
        return Ok(());
    };
    let start = |days| {
        let server = Server::start(tallyd, MEGABYTES, cores)?;
        fill(&server, days)?;
        compact(tallyd, &server).map(|()| server)
    };
    let servers = [start(7)?, start(365)?];
    let services = servers.each_ref().map(Service::of);
    for (name, condition, types) in QUESTIONS {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..RUNS_A_ROUND * options.rounds.get() {
            for (service, times) in services.iter().zip(&mut times) {
                let answer = service.ask(&format!("{STATEMENT} {condition}"))?;
                let errors = json!([types * 24 * EVENTS_AN_HOUR / 10]);
                ensure!(answer.rows == errors, "it counted {}", answer.rows);
                times.push(answer.elapsed.as_secs_f64() * 1e3);
            }
        }
        let [week, year] = times.map(|times| median(times.into_iter()));
        let figures = [
            ("ms on a week", week, Limit::None),
            ("ms on a year", year, Limit::None),
            (
                "the year's time over the week's",
                year / week,
                Limit::AtMost(1.5),
            ),
        ];
        results.singles.extend(figures.map(|(what, figure, limit)| {
            Single::new(LAST_DAY, format!("{name}: {what}"), figure, limit)
        }));
    }
    Ok(())
}

/// Every tenth event is an error.
fn fill(server: &Server, days: i32) -> Result<()> {
    let socket = TcpStream::connect(server.address)?;
    let mut out = BufWriter::new(&socket);
    for hour in Hours::ending_with(LAST_HOUR.parse()?, 24 * days).iter() {
        for series in (0..TYPES).map(|kind| format!("Type{kind}::{hour}")) {
            let events = (1..=EVENTS_AN_HOUR).map(|number| {
                let level = if number % 10 == 0 { "ERROR" } else { "INFO" };
                let event =
                    format!(r#"{{"level":"{level}","text":"number {number} of {series}"}}"#);
                (number.to_string(), event)
            });
            for (end, value) in events.chain([("counter".into(), EVENTS_AN_HOUR.to_string())]) {
                write!(
                    out,
                    "set {series}::{end} 0 0 {} noreply\r\n{value}\r\n",
                    value.len()
                )?;
            }
        }
    }
    out.write_all(b"mn\r\n")?;
    out.flush()?;
    let reply = BufReader::new(&socket)
        .lines()
        .next()
        .context("no reply")??;
    ensure!(reply == "MN", "an event was refused: {reply}");
    Ok(())
}
