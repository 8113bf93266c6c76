//! What a write costs when two workers write side by side, against one alone.

use anyhow::Result;

use crate::contenders::Installed;
use crate::events::Events;
use crate::options::Options;
use crate::results::{Limit, Results, Single, median};
use crate::server::{Cores, Server};
use crate::workloads::Session;

pub const WORKERS: &str = "workers";

pub fn measure(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    if !options.runs(WORKERS) {
        return Ok(());
    }
    eprintln!("{WORKERS}");
    let events = Events::new(options.events);
    for contender in contenders.iter().filter(|it| it.takes_workers()) {
        let cost = |workers: &str| -> Result<f64> {
            let megabytes = events.ample_megabytes();
            let mut server = Server::launch(contender, megabytes, cores.shared(), |command| {
                command.args(["-t", workers]);
            })?;
            server.wait_until_answering()?;
            let session = Session::open(&server, contender.spec.dialect, &events)?;
            Ok(session.ingest(events.filled())?.server_nanos())
        };
        let ratios = (0..options.rounds.get()).map(|_| Ok(cost("2")? / cost("1")?));
        let ratio = median(ratios.collect::<Result<Vec<_>>>()?.into_iter());
        let what = format!(
            "{}: CPU an event with two workers, over one",
            contender.name()
        );
        let limit = match contender.is_tallyd() {
            true => Limit::AtMost(1.15),
            false => Limit::None,
        };
        (results.singles).push(Single::new(WORKERS, what, ratio, limit));
    }
    Ok(())
}
