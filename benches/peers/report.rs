//! Prints the results as Markdown tables.

use crate::console::Console;
use crate::contenders::{Installed, TALLYD};
use crate::footprint::IDLE;
use crate::load::Sample;
use crate::queries::scans::{DUCKDB_ON_JSON, DUCKDB_ON_TABLE, SHAPES, Shape, TALLYD_COLD};
use crate::results::{
    Growth, IDLE_CPU, IDLE_MEMORY, Limit, MEMORY, Measure, QUERY_TIME, Results, Single, median,
    sorted,
};
use crate::targets::{
    MAX_GROWTH, MAX_IDLE_MEGABYTES, RATIOS, Ratio, SCANS_AGAINST_DUCKDB, against_earlier,
    of_ways_in,
};
use crate::workloads::{INGEST, WORKLOADS};
use crate::zipf::{Comparison, MEBIBYTE, Outcome};

type Row = Vec<String>;

pub fn print_ratios(results: &Results) {
    let row = |ratio: &Ratio| {
        let (work, measure) = (ratio.workload, ratio.measure);
        let ours = results.figure(work, measure, ratio.contender)?;
        let theirs = results.figure(work, measure, ratio.peer);
        let times_better = results.times_better(work, measure, [ratio.contender, ratio.peer]);
        let flaw = [ratio.contender, ratio.peer]
            .into_iter()
            .find_map(|server| Some(format!("VOID, {server}: {}", results.flaw(work, server)?)));
        let judge = |(target, times): (f64, f64)| verdict(&target.to_string(), times >= target);
        Some(vec![
            work.into(),
            measure.name.into(),
            ratio.contender.into(),
            ratio.peer.into(),
            show(measure, ours),
            or_blank(theirs.map(|theirs| show(measure, theirs))),
            or_blank(times_better.map(|times| format!("{times:.2}"))),
            or_blank(flaw.or(ratio.target.zip(times_better).map(judge))),
        ])
    };
    print_table(
        "Ratios",
        &["Work", "Measure", "Server", "Against"],
        &["Ours", "Theirs", "Times better", "Target"],
        RATIOS.iter().filter_map(row).chain(
            of_ways_in()
                .chain(against_earlier(results))
                .filter_map(|ratio| row(&ratio)),
        ),
    );
}

pub fn print_scans(results: &Results) {
    let row = |shape: &Shape| {
        let millis = |side| results.figure(shape.name, QUERY_TIME, side);
        let shown = |side| or_blank(millis(side).map(whole));
        let ratios = SCANS_AGAINST_DUCKDB.map(|(side, target)| {
            let times = results.times_better(shape.name, QUERY_TIME, [side, DUCKDB_ON_JSON]);
            or_blank(times.map(|times| verdict(&format!("{times:.2}"), times >= target)))
        });
        let times = [TALLYD, TALLYD_COLD, DUCKDB_ON_JSON, DUCKDB_ON_TABLE].map(shown);
        millis(TALLYD).map(|_| [&[shape.name.into()], &times[..], &ratios].concat())
    };
    print_table(
        "Scans",
        &["Statement"],
        &[
            "Memory, ms",
            "Cold, ms",
            "`read_ndjson`, ms",
            "DuckDB's table, ms",
            "Times better, memory",
            "Times better, cold",
        ],
        SHAPES.iter().filter_map(row),
    );
}

pub fn print_footprints(results: &Results, contenders: &[Installed]) {
    let row = |contender: &Installed| {
        let cell = |work, measure, limit: Option<f64>| {
            let figure = results.figure(work, measure, contender.name())?;
            let shown = show(measure, figure);
            Some(match limit.filter(|_| contender.is_tallyd()) {
                Some(limit) => {
                    format!("{shown} ({})", verdict(&limit.to_string(), figure <= limit))
                }
                None => shown,
            })
        };
        let cells = [
            cell(INGEST.name, MEMORY, None),
            cell(IDLE, IDLE_MEMORY, Some(MAX_IDLE_MEGABYTES)),
            cell(IDLE, IDLE_CPU, None),
        ];
        let was_measured = cells.iter().any(Option::is_some);
        let name = [contender.name().into()].into_iter();
        was_measured.then(|| name.chain(cells.map(or_blank)).collect())
    };
    print_table(
        "Footprint",
        &["Server"],
        &["Resident bytes an event", "Idle MB", "Idle % of a core"],
        contenders.iter().filter_map(row),
    );
}

pub fn print_growths(results: &Results) {
    let row = |growth: &Growth| {
        let times = growth.after / growth.before;
        vec![
            growth.work.into(),
            growth.measure.name.into(),
            whole(growth.events as f64),
            show(growth.measure, growth.before),
            show(growth.measure, growth.after),
            format!("{times:.2}"),
            verdict(&format!("at most {MAX_GROWTH}"), times <= MAX_GROWTH),
        ]
    };
    print_table(
        "Growth",
        &["Work", "Measure"],
        &["Events", "With those", "With ten times", "Ratio", "Target"],
        results.growths.iter().map(row),
    );
}

pub fn print_singles(results: &Results) {
    let row = |&Single {
                   work,
                   ref what,
                   figure,
                   limit,
               }: &Single| {
        let shown = if figure < 100.0 {
            format!("{figure:.2}")
        } else {
            whole(figure)
        };
        let target = match limit {
            Limit::None => String::new(),
            Limit::AtMost(most) => verdict(&format!("at most {most}"), figure <= most),
            Limit::AtLeast(least) => verdict(&format!("at least {least}"), figure >= least),
        };
        vec![work.into(), what.clone(), shown, target]
    };
    print_table(
        "Figures with no peer",
        &["Work", "Measure"],
        &["Figure", "Target"],
        results.singles.iter().map(row),
    );
}

pub fn print_details(results: &Results, contenders: &[Installed]) {
    let row = |work: &'static str, server: &'static str| {
        let samples = results.samples(work, server)?;
        let cell = |read: fn(&Sample) -> f64| whole(median(samples.iter().map(read)));
        let cpu = sorted(samples.iter().map(Sample::server_nanos));
        Some(vec![
            work.into(),
            server.into(),
            cell(Sample::throughput),
            cell(Sample::server_nanos),
            format!("{}–{}", whole(*cpu.first()?), whole(*cpu.last()?)),
            cell(Sample::load_nanos),
            cell(|sample| sample.latency_micros(0.5)),
            cell(|sample| sample.latency_micros(0.99)),
            cell(|sample| sample.latency_micros(0.999)),
        ])
    };
    print_table(
        "Details",
        &["Work", "Server"],
        &[
            "Events or keys a second",
            "Server ns each",
            "Range",
            "Load ns each",
            "p50 µs",
            "p99 µs",
            "p99.9 µs",
        ],
        WORKLOADS.iter().flat_map(|workload| {
            let names = contenders.iter().map(Installed::name);
            names.filter_map(|name| row(workload.name, name))
        }),
    );
}

pub fn print_console(console: &Console) {
    print_table(
        "Console pages",
        &["Data", "Page"],
        &["Milliseconds", "Slowest", "Target"],
        console.pages.iter().map(|page| {
            let millis = sorted(page.times.iter().map(|time| time.as_secs_f64() * 1e3));
            let slowest = millis[millis.len() - 1];
            vec![
                page.data.clone(),
                format!("`{}`", page.path),
                whole(median(millis.into_iter())),
                whole(slowest),
                verdict("under 1,000", slowest < 1e3),
            ]
        }),
    );
    let rate = |rates: &[f64]| median(rates.iter().copied());
    print_table(
        "Ingest beside the console",
        &["Open pages"],
        &["Events a second", "Share", "Target"],
        (!console.unwatched.is_empty())
            .then(|| {
                let (alone, watched) = (rate(&console.unwatched), rate(&console.watched));
                let share = watched / alone;
                let target = verdict("at least 0.95", share >= 0.95);
                [
                    vec!["none".into(), whole(alone), String::new(), String::new()],
                    vec![
                        "heat map and live tail".into(),
                        whole(watched),
                        format!("{share:.2}"),
                        target,
                    ],
                ]
            })
            .into_iter()
            .flatten(),
    );
}

pub fn print_hit_ratios(comparisons: &[Comparison]) {
    let row = |outcome: &Outcome, peer: Option<&Outcome>| {
        let judge = |peer: &Outcome| {
            let met = outcome.hit_ratio >= peer.hit_ratio
                && outcome.resident_bytes <= peer.resident_bytes;
            verdict("no worse in no more memory", met)
        };
        vec![
            outcome.mix.into(),
            outcome.contender.into(),
            outcome.megabytes.to_string(),
            format!("{:.1}", outcome.resident_bytes as f64 / MEBIBYTE),
            format!("{:.2}%", outcome.hit_ratio * 100.0),
            peer.map(judge).unwrap_or_default(),
        ]
    };
    print_table(
        "Hit ratio",
        &["Work", "Server"],
        &["`-m`", "Resident MiB", "Hits", "Target"],
        comparisons.iter().flat_map(|comparison| {
            let peer = comparison.memcached.as_ref();
            let ours = comparison.tallyd.iter().map(move |ours| row(ours, peer));
            ours.chain(peer.map(|peer| row(peer, None)))
        }),
    );
}

/// Label columns align left and figures right. A table with no rows is left out.
fn print_table(title: &str, labels: &[&str], figures: &[&str], rows: impl Iterator<Item = Row>) {
    let header = labels.iter().chain(figures).map(|&name| name.into());
    let mut rows: Vec<Row> = [header.collect()].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return;
    }
    let widths: Vec<usize> = (0..rows[0].len())
        .map(|column| rows.iter().map(|row| row[column].chars().count()).max())
        .map(Option::unwrap_or_default)
        .collect();
    let rule = widths.iter().enumerate().map(|(column, width)| {
        "-".repeat(width - 1) + if column < labels.len() { "-" } else { ":" }
    });
    rows.insert(1, rule.collect());

    println!("\n### {title}\n");
    for row in rows {
        for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
            if column < labels.len() {
                print!("| {cell:<width$} ");
            } else {
                print!("| {cell:>width$} ");
            }
        }
        println!("|");
    }
}

fn verdict(target: &str, met: bool) -> String {
    format!("{target}: {}", if met { "met" } else { "MISSED" })
}

fn whole(figure: f64) -> String {
    indicatif::HumanCount(figure.round() as u64).to_string()
}

fn show(measure: Measure, figure: f64) -> String {
    match measure.decimals {
        0 => whole(figure),
        decimals => format!("{figure:.decimals$}"),
    }
}

fn or_blank(cell: Option<String>) -> String {
    cell.unwrap_or_default()
}
