//! SQL++ beside SQLite, on the same JSON with the same index, and what that index costs ingest.

mod duckdb;
mod logs;
pub mod scans;
mod service;
mod sqlite;

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub use self::service::Service;
use crate::contenders::{EARLIER, Installed, TALLYD, TALLYD_EVERYSEC, in_turns};
use crate::events::{Events, WRITERS};
use crate::options::Options;
use crate::results::{Growth, QUERY_TIME, Results, THROUGHPUT, median};
use crate::server::{Cores, Server};
use crate::workloads::Session;

pub const SQLITE: &str = "sqlite";
pub const INGEST_INDEXED: &str = "ingest-indexed";
pub const TALLYD_UNINDEXED: &str = "tallyd, no index";
pub const EVERYSEC_UNINDEXED: &str = "tallyd-everysec, no index";

const CREATE_INDEX: &str = "CREATE INDEX by_time ON `default` (time DESC)";
const SQLITE_CREATE_INDEX: &str =
    "CREATE INDEX by_time ON events (json_extract(doc, '$.time') DESC)";

pub const QUERIES: &[Query] = &[
    Query {
        name: "scan",
        sqlpp: "SELECT id, ms FROM `default` WHERE host = 142 AND ms >= 900 ORDER BY id",
        sqlite: "SELECT json_extract(doc, '$.id') AS id, json_extract(doc, '$.ms') AS ms \
                 FROM events WHERE json_extract(doc, '$.host') = 142 AND ms >= 900 ORDER BY id",
        is_indexed: false,
    },
    Query {
        name: "group-by",
        sqlpp: "SELECT host, COUNT(*) AS events, SUM(ms) AS total FROM `default` \
                WHERE host IS NOT NULL GROUP BY host ORDER BY host",
        sqlite: "SELECT json_extract(doc, '$.host') AS host, COUNT(*) AS events, \
                 SUM(json_extract(doc, '$.ms')) AS total FROM events GROUP BY host ORDER BY host",
        is_indexed: false,
    },
    Query {
        name: "top-ten",
        sqlpp: "SELECT id, time FROM `default` WHERE time > 0 ORDER BY time DESC LIMIT 10",
        sqlite: "SELECT json_extract(doc, '$.id') AS id, json_extract(doc, '$.time') AS time \
                 FROM events WHERE time > 0 ORDER BY time DESC LIMIT 10",
        is_indexed: true,
    },
];

/// An indexed query takes microseconds, so a steady median needs many.
const INDEXED_RUNS_A_ROUND: usize = 100;

pub struct Query {
    pub name: &'static str,
    sqlpp: &'static str,
    sqlite: &'static str,
    /// Such a query is also run on a tenth of the events.
    is_indexed: bool,
}

/// Both sides follow the same steps.
enum Step {
    /// Stores the events at these positions.
    Store(Range<usize>),
    Ask(&'static Query, usize),
}

/// One run of a query.
pub struct Answer {
    pub rows: Value,
    pub elapsed: Duration,
}

pub fn compare(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let chosen = || QUERIES.iter().filter(|query| options.runs(query.name));
    let tallyd = contenders.iter().find(|server| server.name() == TALLYD);
    let Some(tallyd) = tallyd.filter(|_| chosen().next().is_some()) else {
        return Ok(());
    };
    eprintln!("queries");
    let events = Events::new(options.query_events).with_fields();
    let (all, tenth) = (events.filled().end, events.filled().end / 10);
    let ask = |query: &'static Query| {
        let runs = if query.is_indexed {
            INDEXED_RUNS_A_ROUND
        } else {
            1
        };
        Step::Ask(query, runs * options.rounds.get())
    };
    let mut steps = vec![Step::Store(0..tenth)];
    steps.extend(chosen().filter(|query| query.is_indexed).map(ask));
    steps.push(Step::Store(tenth..all));
    steps.extend(chosen().map(ask));

    let ours = follow(tallyd, &events, &steps, cores).context("querying tallyd")?;
    let theirs = sqlite::follow(&events, &steps, cores).context("querying SQLite")?;
    let earlier = contenders.iter().find(|server| server.name() == EARLIER);
    let earlier = earlier
        .map(|earlier| follow(earlier, &events, &steps, cores))
        .transpose()?;
    let (mut ours, mut earlier) = (ours.iter(), earlier.iter().flatten());
    let mut theirs = theirs.iter().flatten();
    let (mut stored, mut at_a_tenth) = (0, Vec::new());
    for step in steps {
        let (query, runs) = match step {
            Step::Store(positions) => {
                stored = positions.end;
                continue;
            }
            Step::Ask(query, runs) => (query, runs),
        };
        let ours: Vec<_> = ours.by_ref().take(runs).collect();
        let theirs: Vec<_> = theirs.by_ref().take(runs).collect();
        let earlier: Vec<_> = earlier.by_ref().take(runs).collect();
        for (ours, theirs) in ours.iter().zip(&theirs) {
            let (name, ours, theirs) = (query.name, &ours.rows, &theirs.rows);
            ensure!(ours == theirs, "{name} gave {ours}, but in SQLite {theirs}");
        }
        let millis = median_millis(&ours);
        if stored == tenth {
            at_a_tenth.push((query.name, millis));
            continue;
        }
        results.add(query.name, QUERY_TIME, TALLYD, millis);
        for (peer, answers) in [(SQLITE, theirs), (EARLIER, earlier)] {
            if !answers.is_empty() {
                results.add(query.name, QUERY_TIME, peer, median_millis(&answers));
            }
        }
        if let Some(&(work, before)) = at_a_tenth.iter().find(|(name, _)| *name == query.name) {
            results.growths.push(Growth {
                work,
                measure: QUERY_TIME,
                events: tenth * WRITERS,
                before,
                after: millis,
            });
        }
    }
    Ok(())
}

fn median_millis(answers: &[&Answer]) -> f64 {
    median(answers.iter().map(|run| run.elapsed.as_secs_f64() * 1000.0))
}

fn follow(
    tallyd: &Installed,
    events: &Events,
    steps: &[Step],
    cores: Cores,
) -> Result<Vec<Answer>> {
    let server = Server::start(tallyd, events.ample_megabytes(), cores)?;
    let session = Session::open(&server, tallyd.spec.dialect, events)?;
    let service = Service::of(&server);
    service.ask(CREATE_INDEX)?;
    let mut answers = Vec::new();
    for step in steps {
        match step {
            Step::Store(positions) => drop(session.ingest(positions.clone())?),
            Step::Ask(query, runs) => {
                for _ in 0..*runs {
                    answers.push(service.ask(query.sqlpp)?);
                }
            }
        }
    }
    Ok(answers)
}

/// Ingests the same events with the index and without, each time on a fresh process.
pub fn measure_indexed_ingest(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    if !options.runs(INGEST_INDEXED) {
        return Ok(());
    }
    eprintln!("{INGEST_INDEXED}");
    let events = Events::new(options.query_events).with_fields();
    for tallyd in in_turns(contenders, &[TALLYD, TALLYD_EVERYSEC], options.rounds.get()) {
        let unindexed = match tallyd.name() {
            TALLYD => TALLYD_UNINDEXED,
            _ => EVERYSEC_UNINDEXED,
        };
        for (name, is_indexed) in [(unindexed, false), (tallyd.name(), true)] {
            let rate = ingest_rate(tallyd, &events, is_indexed, cores)
                .with_context(|| format!("running {INGEST_INDEXED} on {name}"))?;
            results.add(INGEST_INDEXED, THROUGHPUT, name, rate);
        }
    }
    Ok(())
}

fn ingest_rate(tallyd: &Installed, events: &Events, is_indexed: bool, cores: Cores) -> Result<f64> {
    let server = Server::start(tallyd, events.ample_megabytes(), cores)?;
    let session = Session::open(&server, tallyd.spec.dialect, events)?;
    let service = Service::of(&server);
    if is_indexed {
        service.ask(CREATE_INDEX)?;
    }
    let sample = session.ingest(events.filled())?;
    if is_indexed {
        let count = service.ask("SELECT RAW COUNT(*) FROM `default` WHERE time > 0")?;
        let (found, stored) = (count.rows, events.count());
        ensure!(found == json!([stored]), "found {found} of {stored} events");
    }
    Ok(sample.throughput())
}
