//! Gathers the rounds and prints their medians as Markdown tables.

use std::collections::HashMap;

use crate::contenders::{Installed, TALLYD, VALKEY_ALWAYS};
use crate::events::{Events, WRITERS};
use crate::load::Sample;
use crate::recovery::{Recovery, Restart};
use crate::targets::{MAX_BYTES_PER_EVENT, RATIOS, Ratio};
use crate::workloads::WORKLOADS;
use crate::zipf::{Comparison, MEBIBYTE, Outcome};

type Name = &'static str;
type Row = Vec<String>;

#[derive(Default)]
pub struct Results {
    samples: HashMap<(Name, Name), Vec<Sample>>,
    bytes_per_event: HashMap<Name, Vec<f64>>,
}

impl Results {
    pub fn add_sample(&mut self, contender: Name, workload: Name, sample: Sample) {
        let rounds = self.samples.entry((contender, workload)).or_default();
        rounds.push(sample);
    }

    pub fn add_bytes_per_event(&mut self, contender: Name, bytes: f64) {
        let rounds = self.bytes_per_event.entry(contender).or_default();
        rounds.push(bytes);
    }

    fn speed_row(&self, contender: Name, workload: Name) -> Option<Row> {
        let samples = self.samples.get(&(contender, workload))?;
        let cell = |read: fn(&Sample) -> f64| whole(median(samples.iter().map(read)));
        let cpu = sorted(samples.iter().map(Sample::server_nanos));
        Some(vec![
            workload.into(),
            contender.into(),
            cell(Sample::throughput),
            cell(Sample::server_nanos),
            format!("{}–{}", whole(*cpu.first()?), whole(*cpu.last()?)),
            cell(Sample::load_nanos),
            cell(|sample| sample.latency_micros(0.5)),
            cell(|sample| sample.latency_micros(0.99)),
            cell(|sample| sample.latency_micros(0.999)),
        ])
    }

    fn memory_row(&self, contender: &Installed) -> Row {
        let bytes = median(self.bytes_per_event[contender.name()].iter().copied());
        let mut target = String::new();
        if contender.is_tallyd() {
            let goal = format!("at most {MAX_BYTES_PER_EVENT}");
            target = verdict(&goal, bytes <= MAX_BYTES_PER_EVENT);
        }
        vec![contender.name().into(), format!("{bytes:.1}"), target]
    }

    fn ratio_row(&self, ratio: &Ratio) -> Option<Row> {
        let figure = |contender| {
            let samples = self.samples.get(&(contender, ratio.workload))?;
            Some(median(samples.iter().map(ratio.measure.read)))
        };
        let (ours, theirs) = (figure(ratio.contender)?, figure(ratio.peer)?);
        let times_better = if ratio.measure.higher_is_better {
            ours / theirs
        } else {
            theirs / ours
        };
        let judge = |target: f64| verdict(&target.to_string(), times_better >= target);
        Some(vec![
            ratio.workload.into(),
            ratio.measure.name.into(),
            ratio.contender.into(),
            ratio.peer.into(),
            format!("{times_better:.2}"),
            ratio.target.map(judge).unwrap_or_default(),
        ])
    }
}

pub fn print_events(results: &Results, contenders: &[Installed], events: &Events, rounds: usize) {
    let count = whole(events.count() as f64);
    println!("Events: {count}. Connections: {WRITERS}. Rounds: {rounds}.");
    print_table(
        "Speed",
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
            names.filter_map(|name| results.speed_row(name, workload.name))
        }),
    );
    print_table(
        "Memory",
        &["Server"],
        &["Resident bytes an event", "Target"],
        contenders.iter().map(|server| results.memory_row(server)),
    );
    print_table(
        "Ratios",
        &["Work", "Measure", "Server", "Against"],
        &["Times better", "Target"],
        RATIOS.iter().filter_map(|ratio| results.ratio_row(ratio)),
    );
}

pub fn print_recoveries(recoveries: &[Recovery]) {
    let seconds = |restart: &Restart| restart.elapsed.as_secs_f64();
    let peer = recoveries.iter().find(|r| r.contender == VALKEY_ALWAYS);
    let row = |recovery: &Recovery| {
        let figure = |read: fn(&Restart) -> f64| median(recovery.restarts.iter().map(read));
        let times = sorted(recovery.restarts.iter().map(seconds));
        let times_better = peer
            .filter(|_| recovery.contender == TALLYD)
            .map(|peer| median(peer.restarts.iter().map(seconds)) / figure(seconds));
        vec![
            recovery.contender.into(),
            whole(recovery.events as f64),
            format!("{:.2}", figure(seconds)),
            format!("{:.2}–{:.2}", times[0], times[times.len() - 1]),
            format!("{:.2}", figure(|restart| restart.server_cpu.as_secs_f64())),
            whole(figure(|restart| restart.resident_bytes as f64) / MEBIBYTE),
            times_better.map_or_else(String::new, |ratio| format!("{ratio:.2}")),
            times_better.map_or_else(String::new, |ratio| verdict("above 1", ratio > 1.0)),
        ]
    };
    print_table(
        "Recovery",
        &["Server"],
        &[
            "Events",
            "Seconds",
            "Range",
            "Server CPU seconds",
            "Resident MiB",
            "Times better",
            "Target",
        ],
        recoveries.iter().map(row),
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

    println!("\n## {title}\n");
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

fn sorted(figures: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut figures: Vec<f64> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let figures = sorted(figures);
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}
