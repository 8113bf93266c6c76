//! What a materialized view costs ingest, and how fast it is read.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::contenders::{Installed, begin_on_tallyd};
use crate::events::Events;
use crate::options::Options;
use crate::queries::Service;
use crate::results::{Limit, Results, Single, median};
use crate::server::{Cores, Server};
use crate::workloads::Session;

pub const VIEWS: &str = "views";

const READS: usize = 50;
/// A group has 90 different values of `ms`, but no `time` twice.
const MAXIMA: [&str; 2] = ["ms", "time"];

pub fn measure(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let Some(tallyd) = begin_on_tallyd(VIEWS, contenders, options) else {
        return Ok(());
    };
    let events = Events::new(options.query_events).with_fields();
    let (mut shares, mut read_times) = (MAXIMA.map(|_| Vec::new()), Vec::new());
    for _ in 0..options.rounds.get() {
        let (plain, _) = ingest(tallyd, &events, None, cores)?;
        for (field, shares) in MAXIMA.into_iter().zip(&mut shares) {
            let (rate, server) = ingest(tallyd, &events, Some(field), cores)?;
            shares.push(rate / plain);
            let service = Service::of(&server);
            let counted = service
                .ask("SELECT RAW [COUNT(*), SUM(n)] FROM by_host")?
                .rows;
            ensure!(
                counted == json!([[1000, events.count()]]),
                "the view has {counted}"
            );
            for _ in 0..READS {
                read_times.push(
                    service
                        .ask("SELECT v.* FROM by_host v")?
                        .elapsed
                        .as_secs_f64(),
                );
            }
        }
    }
    let mut record = |what: &str, figure, limit| {
        results
            .singles
            .push(Single::new(VIEWS, what, figure, limit))
    };
    for (field, shares) in MAXIMA.into_iter().zip(shares) {
        let what =
            format!("ingest with a view that has `MAX({field})`, as a share of ingest with none");
        record(&what, median(shares.into_iter()), Limit::AtLeast(0.75));
    }
    record(
        "a thousand rows, ms",
        1000.0 * median(read_times.into_iter()),
        Limit::AtMost(5.0),
    );
    Ok(())
}

/// Returns the events a second.
fn ingest(
    tallyd: &Installed,
    events: &Events,
    maximum: Option<&str>,
    cores: Cores,
) -> Result<(f64, Server)> {
    let server = Server::start(tallyd, events.ample_megabytes(), cores)?;
    let session = Session::open(&server, tallyd.spec.dialect, events)?;
    if let Some(field) = maximum {
        Service::of(&server).ask(&format!(
            "CREATE MATERIALIZED VIEW by_host AS \
             SELECT host, ms % 10 AS tenth, COUNT(*) AS n, SUM(ms) AS total, MAX({field}) AS worst \
             FROM `default` WHERE ms >= 0 GROUP BY host, ms % 10"
        ))?;
    }
    let rate = session.ingest(events.filled())?.throughput();
    Ok((rate, server))
}
