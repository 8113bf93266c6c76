//! Data far beyond memory: what it costs to store, to read, to keep and to start on.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::contenders::{Installed, MEMCACHED, TALLYD, VALKEY_ALWAYS};
use crate::events::{EVENT_LEN, Events, KEY_LEN};
use crate::options::Options;
use crate::queries::Service;
use crate::results::{Limit, Results, Single};
use crate::server::{Cores, Server};
use crate::turns::{Entrant, TURNS};
use crate::workloads::{INGEST, Session, WORKLOADS, Workload};

pub const COLD: &str = "cold";
pub const COLD_START: &str = "cold-start";
pub const LOG_FILES: &str = "log-files";

const MEGABYTES: u64 = 256;
const MIB: f64 = (1 << 20) as f64;
/// The workloads that read, and their names when the data is cold.
const READS: [(&str, &str); 3] = [
    ("neighbours", "cold-neighbours"),
    ("last-ten", "cold-last-ten"),
    ("random", "cold-random"),
];
const UNCACHED_GETS: Duration = Duration::from_millis(300);

pub fn measure(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let find = |name| contenders.iter().find(|contender| contender.name() == name);
    let Some(tallyd) = find(TALLYD) else {
        return Ok(());
    };
    if options.runs(COLD) {
        eprintln!("{COLD}");
        let events = Events::new(options.cold_events);
        let mut server = Server::start(tallyd, MEGABYTES, cores)?;
        fill(&server, tallyd, &events, results)?;
        if let Some(valkey) = find(VALKEY_ALWAYS) {
            let few = Events::new(options.events);
            let sample = Entrant::start(valkey, &few, cores)?.run(&INGEST, 0, options)?;
            results.add_sample("cold-ingest", VALKEY_ALWAYS, sample);
        }
        let restart = server.kill_and_restart()?.as_secs_f64();
        results.singles.push(Single::new(
            COLD,
            "seconds to start after `kill -9`",
            restart,
            Limit::AtMost(2.0),
        ));
        let session = Session::resume(&server, tallyd.spec.dialect, &events);
        read(&session, find(MEMCACHED), cores, options, results)?;
        read_uncached(&server, &session, results)?;
        compact(tallyd, &server)?;
        let size = folder_size(&server.data_folder())? as f64 / events.count() as f64;
        results.singles.push(Single::new(
            COLD,
            "bytes an event on disk after `compact`",
            size,
            Limit::AtMost(30.0),
        ));
        session.check_sample()?;
    }
    if options.runs(COLD_START) {
        eprintln!("{COLD_START}");
        start_with_indexes(tallyd, cores, options, results)?;
    }
    for file in options.log_files.iter().filter(|_| options.runs(LOG_FILES)) {
        store_log_file(tallyd, file, cores, results).with_context(|| file.display().to_string())?;
    }
    Ok(())
}

fn fill(server: &Server, tallyd: &Installed, events: &Events, results: &mut Results) -> Result<()> {
    let session = Session::open(server, tallyd.spec.dialect, events)?;
    let mut samples = Vec::new();
    for tenth in 0..10 {
        let sample = session.ingest(events.part(tenth, 10))?;
        eprintln!("    {:.0} events a second", sample.throughput());
        samples.push(sample);
    }
    let kept = samples[9].throughput() / samples[0].throughput();
    results.add_sample("cold-ingest", TALLYD, samples.remove(9));
    let stored = (events.count() * (KEY_LEN + EVENT_LEN)) as f64;
    results.singles.extend([
        Single::new(
            COLD,
            "peak resident MiB",
            server.peak_resident_bytes()? as f64 / MIB,
            Limit::AtMost(350.0),
        ),
        Single::new(
            COLD,
            "ingest in the last tenth, as a share of the first",
            kept,
            Limit::AtLeast(0.8),
        ),
        Single::new(
            COLD,
            "bytes written to disk for each byte stored",
            server.bytes_written()? as f64 / stored,
            Limit::None,
        ),
    ]);
    Ok(())
}

/// memcached holds `--events` in memory, and the two take turns.
fn read(
    cold: &Session,
    memcached: Option<&Installed>,
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let few = Events::new(options.events);
    let peer = memcached
        .map(|memcached| Entrant::start(memcached, &few, cores))
        .transpose()?;
    peer.iter()
        .try_for_each(|peer| peer.run(&INGEST, 0, options).map(drop))?;
    for (name, cold_name) in READS {
        for turn in 0..TURNS * options.rounds.get() as u32 {
            results.add_sample(
                cold_name,
                TALLYD,
                cold.run(workload(name), turn, options.duration / TURNS)?,
            );
            if let Some(peer) = &peer {
                results.add_sample(
                    cold_name,
                    MEMCACHED,
                    peer.run(workload(name), turn, options)?,
                );
            }
        }
    }
    Ok(())
}

/// Briefly, since each get brings its part of the files back into the page cache.
fn read_uncached(server: &Server, session: &Session, results: &mut Results) -> Result<()> {
    for_each_file(&server.data_folder(), &mut |path| {
        let file = fs::File::open(path)?;
        Ok(rustix::fs::fadvise(
            file,
            0,
            None,
            rustix::fs::Advice::DontNeed,
        )?)
    })?;
    let sample = session.run(workload("get"), 0, UNCACHED_GETS)?;
    results.singles.extend([
        Single::new(
            COLD,
            "random gets a second, page cache dropped",
            sample.throughput(),
            Limit::None,
        ),
        Single::new(
            COLD,
            "their p50, µs",
            sample.latency_micros(0.5),
            Limit::None,
        ),
        Single::new(
            COLD,
            "their p99, µs",
            sample.latency_micros(0.99),
            Limit::None,
        ),
    ]);
    Ok(())
}

/// The slowest of several starts, each killed at another point between two checkpoints.
fn start_with_indexes(
    tallyd: &Installed,
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    const KILLS: usize = 5;
    let events = Events::new(NonZeroUsize::try_from(3 * options.query_events.get())?).with_fields();
    let mut server = Server::start(tallyd, MEGABYTES, cores)?;
    Session::open(&server, tallyd.spec.dialect, &events)?;
    for index in [
        "by_time ON `default` (time DESC)",
        "by_host ON `default` (host, ms)",
    ] {
        Service::of(&server).ask(&format!("CREATE INDEX {index}"))?;
    }
    let mut slowest = Duration::ZERO;
    for number in 0..KILLS {
        Session::resume(&server, tallyd.spec.dialect, &events)
            .ingest(events.part(number, KILLS))?;
        let elapsed = server.kill_and_restart()?;
        eprintln!("    answered after {elapsed:.2?}");
        slowest = slowest.max(elapsed);
    }
    let entries = Service::of(&server)
        .ask("SELECT RAW entries FROM system:indexes")?
        .rows;
    // The counters have entries too.
    let items = Service::of(&server)
        .ask("SELECT RAW COUNT(*) FROM `default`")?
        .rows;
    ensure!(
        entries == json!([items[0], items[0]]) && items[0].as_u64() > Some(events.count() as u64),
        "the indexes have {entries} entries"
    );
    let what = "seconds to start after `kill -9`, with two indexes";
    results.singles.push(Single::new(
        COLD_START,
        what,
        slowest.as_secs_f64(),
        Limit::AtMost(2.0),
    ));
    Ok(())
}

fn store_log_file(
    tallyd: &Installed,
    file: &Path,
    cores: Cores,
    results: &mut Results,
) -> Result<()> {
    let server = Server::start(tallyd, MEGABYTES, cores)?;
    let path = file.to_str().context("the path is not UTF-8")?;
    run(
        tallyd,
        &server,
        &[
            "ingest",
            "--type-field",
            "level",
            "--time-field",
            "time",
            path,
        ],
    )?;
    compact(tallyd, &server)?;
    // The log's empty room would outweigh a small sample.
    let mut size = 0;
    for entry in fs::read_dir(server.data_folder())? {
        size += Some(entry?.path())
            .filter(|path| path.is_dir())
            .map_or(Ok(0), |path| folder_size(&path))?;
    }
    let name = file.file_name().unwrap_or_default().display();
    let what = format!("cold files for `{name}`, as a share of its size");
    let share = size as f64 / file.metadata()?.len() as f64;
    results
        .singles
        .push(Single::new(LOG_FILES, what, share, Limit::AtMost(0.25)));
    Ok(())
}

fn workload(name: &str) -> &'static Workload {
    WORKLOADS
        .iter()
        .find(|workload| workload.name == name)
        .expect("a workload's name")
}

pub fn compact(tallyd: &Installed, server: &Server) -> Result<()> {
    run(tallyd, server, &["compact"])
}

pub fn run(tallyd: &Installed, server: &Server, arguments: &[&str]) -> Result<()> {
    let mut command = Command::new(&tallyd.program);
    let output = command
        .args(arguments)
        .args(["--server", &server.address.to_string()])
        .output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

fn folder_size(folder: &Path) -> Result<u64> {
    let mut size = 0;
    for_each_file(folder, &mut |path| {
        size += path.metadata()?.len();
        Ok(())
    })?;
    Ok(size)
}

/// The server may delete a file meanwhile.
fn for_each_file(folder: &Path, visit: &mut dyn FnMut(&Path) -> std::io::Result<()>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => for_each_file(&path, visit)?,
            path => match visit(&path) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                outcome => outcome?,
            },
        }
    }
    Ok(())
}
