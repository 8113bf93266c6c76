//! Scans of log events beside DuckDB, from memory and from cold files, and what they cost ingest.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::duckdb::{DuckDb, FILES, TABLES};
use super::logs::{COLLECTIONS, Logs};
use super::{Answer, Service};
use crate::cold::run;
use crate::contenders::{Installed, TALLYD};
use crate::events::Events;
use crate::options::Options;
use crate::results::{Limit, QUERY_TIME, Results, Single, median};
use crate::server::{Cores, Server};
use crate::workloads::Session;

pub const SCANS: &str = "scans";
pub const INGEST_UNDER_SCANS: &str = "ingest-under-scans";
pub const TALLYD_COLD: &str = "tallyd, cold";
pub const DUCKDB_ON_JSON: &str = "duckdb, JSON";
pub const DUCKDB_ON_TABLE: &str = "duckdb, table";

/// Holds every collection, and every event of the ingest under scans.
const AMPLE_BYTES_AN_EVENT: usize = 4096;
/// Holds none of the collections but `nodes`.
const COLD_MEGABYTES: u64 = 64;
const LOOPING_SCANS: usize = 4;
const LEAST_SHARE_KEPT: f64 = 0.7;

pub struct Shape {
    pub name: &'static str,
    sqlpp: &'static str,
}

/// The first four are those that loop beside the ingest. DuckDB is given the same text, but for
/// [`IN_DUCKDB`]. The conditions on `level` leave out the counters, which only tallyd holds.
#[rustfmt::skip]
pub const SHAPES: &[Shape] = &[
    Shape::new("filter", "SELECT COUNT(*) AS n FROM logs WHERE level = 'FATAL' AND component = 'KERNEL'"),
    Shape::new("like", "SELECT COUNT(*) AS n FROM logs WHERE message LIKE '%error%'"),
    Shape::new("group", "SELECT component, level, COUNT(*) AS n, SUM(line) AS total FROM logs \
        WHERE level IS NOT NULL GROUP BY component, level ORDER BY component, level"),
    Shape::new("latest", "SELECT line, time, message FROM logs ORDER BY time DESC, line DESC LIMIT 10"),
    Shape::new("nested", "SELECT e.origin.component AS part, COUNT(*) AS n, MAX(e.origin.node) AS highest \
        FROM nested e WHERE e.level IS NOT NULL GROUP BY e.origin.component ORDER BY part"),
    Shape::new("unnest", "SELECT word, COUNT(*) AS n FROM nested e UNNEST e.body.words AS word \
        GROUP BY word ORDER BY n DESC, word LIMIT 10"),
    Shape::new("many-groups", "SELECT time, COUNT(*) AS n, SUM(line) AS total FROM logs \
        WHERE level IS NOT NULL GROUP BY time ORDER BY total DESC LIMIT 10"),
    Shape::new("distinct", "SELECT level, COUNT(DISTINCT node) AS nodes, COUNT(DISTINCT time) AS seconds \
        FROM logs WHERE level IS NOT NULL GROUP BY level ORDER BY level"),
    Shape::new("join", "SELECT r.rack, COUNT(*) AS n FROM logs e JOIN nodes r ON e.node = r.node \
        GROUP BY r.rack ORDER BY n DESC, r.rack LIMIT 10"),
    Shape::new("wide", "SELECT label_25, COUNT(*) AS n, SUM(metric_48) AS total FROM wide \
        WHERE metric_2 > 1000 GROUP BY label_25 ORDER BY label_25"),
];

/// It writes a sum of 128 bits as a string, and spells UNNEST in its own way.
const IN_DUCKDB: [(&str, &str); 2] = [
    (") AS total", ")::BIGINT AS total"),
    (
        "nested e UNNEST e.body.words AS word",
        "(SELECT UNNEST(body.words) AS word FROM nested)",
    ),
];

impl Shape {
    const fn new(name: &'static str, sqlpp: &'static str) -> Shape {
        Shape { name, sqlpp }
    }

    fn in_duckdb(&self) -> String {
        (IN_DUCKDB.iter()).fold(self.sqlpp.into(), |text, (ours, theirs)| {
            text.replace(ours, theirs)
        })
    }
}

pub fn measure_scans(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let tallyd = contenders.iter().find(|server| server.name() == TALLYD);
    let is_chosen = options.runs(SCANS) || options.runs(INGEST_UNDER_SCANS);
    let Some(tallyd) = tallyd.filter(|_| is_chosen) else {
        return Ok(());
    };
    let Some(sample) = &options.scan_log else {
        println!("- {SCANS} and {INGEST_UNDER_SCANS}: not run, as there is no --scan-log");
        return Ok(());
    };
    let logs = Logs::repeat(sample, options.query_events.get())?;
    if options.runs(SCANS) {
        eprintln!("{SCANS}");
        compare(tallyd, &logs, cores.shared(), options, results)?;
    }
    if options.runs(INGEST_UNDER_SCANS) {
        eprintln!("{INGEST_UNDER_SCANS}");
        for (cores, place) in [(cores, "on one core"), (cores.shared(), "on both cores")] {
            let server = filled(tallyd, &logs, &COLLECTIONS[..1], (ample(options), cores))?;
            let (share, scans) = ingest_under_scans(tallyd, &server, options)?;
            let single = |what, figure, limit| {
                Single::new(
                    INGEST_UNDER_SCANS,
                    format!("{what}, {place}"),
                    figure,
                    limit,
                )
            };
            results.singles.extend([
                single(
                    "share of the throughput kept",
                    share,
                    Limit::AtLeast(LEAST_SHARE_KEPT),
                ),
                single("scans a second meanwhile", scans, Limit::None),
            ]);
        }
    }
    Ok(())
}

fn ample(options: &Options) -> u64 {
    (COLD_MEGABYTES).max((options.query_events.get() * AMPLE_BYTES_AN_EVENT) as u64 >> 20)
}

/// With no checkpoint or merge left to do.
fn filled(
    tallyd: &Installed,
    logs: &Logs,
    collections: &[&str],
    (megabytes, cores): (u64, Cores),
) -> Result<Server> {
    let server = Server::start(tallyd, megabytes, cores)?;
    for name in collections {
        let file = logs.file(name).display().to_string();
        let fields = ["--type-field", "level", "--time-field", "time"];
        run(tallyd, &server, &["bucket", "create", name])?;
        run(
            tallyd,
            &server,
            &[&["ingest", &file, "--bucket", name], &fields[..]].concat(),
        )?;
    }
    run(tallyd, &server, &["compact"])?;
    Ok(server)
}

/// The four sides take turns at each statement.
fn compare(
    tallyd: &Installed,
    logs: &Logs,
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let in_memory = filled(tallyd, logs, &COLLECTIONS, (ample(options), cores))?;
    let mut cold = filled(tallyd, logs, &COLLECTIONS, (COLD_MEGABYTES, cores))?;
    cold.kill_and_restart()?;
    let mut duckdb = DuckDb::start(logs, cores)?;
    let (in_memory, cold) = (Service::of(&in_memory), Service::of(&cold));
    for shape in SHAPES {
        for _ in 0..options.rounds.get() {
            let mut answers: Vec<(_, Answer)> = vec![
                (TALLYD, in_memory.ask(shape.sqlpp)?),
                (TALLYD_COLD, cold.ask(shape.sqlpp)?),
            ];
            if let Some(duckdb) = &mut duckdb {
                for (side, schema) in [(DUCKDB_ON_JSON, FILES), (DUCKDB_ON_TABLE, TABLES)] {
                    answers.push((side, duckdb.ask(schema, &shape.in_duckdb())?));
                }
            }
            let (name, ours) = (shape.name, &answers[0].1.rows);
            ensure!(!ours[0].is_null(), "{name} gave no rows");
            for (side, Answer { rows, elapsed }) in &answers {
                ensure!(rows == ours, "{name} gave {ours}, but for {side} {rows}");
                results.add(name, QUERY_TIME, side, elapsed.as_secs_f64() * 1000.0);
            }
        }
    }
    Ok(())
}

/// The median share of its throughput that ingest keeps, and how many scans a second end meanwhile.
fn ingest_under_scans(
    tallyd: &Installed,
    server: &Server,
    options: &Options,
) -> Result<(f64, f64)> {
    let rounds = options.rounds;
    // Each round stores half of its events alone, and half beside the scans.
    let events = Events::new(options.query_events.saturating_mul(rounds));
    let session = Session::open(server, tallyd.spec.dialect, &events)?;
    let turns = 2 * rounds.get();
    let ingest = |turn| anyhow::Ok(session.ingest(events.part(turn, turns))?.throughput());
    let (mut shares, mut scans, mut seconds) = (Vec::new(), 0, 0.0);
    for round in 0..rounds.get() {
        let alone = ingest(2 * round)?;
        let (is_over, started) = (&AtomicBool::new(false), Instant::now());
        thread::scope(|scope| {
            let looping = Vec::from_iter(SHAPES[..LOOPING_SCANS].iter().map(|shape| {
                let service = Service::of(server);
                scope.spawn(move || {
                    let mut ended = 0;
                    while service.ask(shape.sqlpp).map(|_| !is_over.load(Relaxed))? {
                        ended += 1;
                    }
                    anyhow::Ok(ended)
                })
            }));
            let beside = ingest(2 * round + 1);
            is_over.store(true, Relaxed);
            seconds += started.elapsed().as_secs_f64();
            let beside = beside?;
            eprintln!("    {alone:.0} events a second alone, and {beside:.0} under scans");
            shares.push(beside / alone);
            for scanner in looping {
                scans += scanner.join().expect("it does not panic")?;
            }
            anyhow::Ok(())
        })?;
    }
    Ok((median(shares.into_iter()), f64::from(scans) / seconds))
}
