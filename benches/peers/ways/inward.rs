//! Storing events by each of tallyd's ways, beside a peer that takes an increment and an add.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;
use ureq::Agent;

use super::records::Format::{self, *};
use crate::contenders::{Installed, MEMCACHED, TALLYD, VALKEY_ALWAYS};
use crate::events::Events;
use crate::options::Options;
use crate::results::{Results, THROUGHPUT};
use crate::server::{Cores, Server};
use crate::turns::Entrant;
use crate::workloads::{INGEST, INGEST_UNPIPELINED, Session, Workload};

const EVENTS_PER_POST: usize = 1000;
const POSTERS: usize = 4;

#[rustfmt::skip]
pub const WAYS_IN: &[Way] = &[
    Way::new("next",             How::Next,                   Some(2.0)),
    Way::new("next-unpipelined", How::NextUnpipelined,        Some(3.0)),
    Way::new("file-json",        How::File(Json, PLAIN),      Some(2.0)),
    Way::new("file-gzip",        How::File(Json, GZIP),       None),
    Way::new("file-csv",         How::File(Csv, PLAIN),       None),
    Way::new("file-logfmt",      How::File(Logfmt, PLAIN),    None),
    Way::new("file-syslog",      How::File(Syslog, PLAIN),    None),
    Way::new("file-access",      How::File(Access, PLAIN),    None),
    Way::new("file-text",        How::File(Text, PLAIN),      None),
    Way::new("post-json",        How::Post(Json, PLAIN),      Some(2.0)),
    Way::new("post-gzip",        How::Post(Json, GZIP),       None),
    Way::new("post-otlp",        How::Post(Otlp, PLAIN),      None),
];
const PLAIN: bool = false;
const GZIP: bool = true;

pub struct Way {
    pub name: &'static str,
    how: How,
    pub target: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
enum How {
    Next,
    NextUnpipelined,
    File(Format, bool),
    Post(Format, bool),
}

impl Way {
    const fn new(name: &'static str, how: How, target: Option<f64>) -> Self {
        Self { name, how, target }
    }

    pub fn peer(&self) -> &'static str {
        if self.how == How::NextUnpipelined {
            VALKEY_ALWAYS
        } else {
            MEMCACHED
        }
    }

    fn peer_workload(&self) -> &'static Workload {
        if self.how == How::NextUnpipelined {
            &INGEST_UNPIPELINED
        } else {
            &INGEST
        }
    }

    /// Returns the events a second.
    fn run(
        &self,
        tallyd: &Installed,
        server: &Server,
        events: &Events,
        duration: Duration,
    ) -> Result<f64> {
        let count = events.count();
        let elapsed = match self.how {
            How::Next | How::NextUnpipelined => {
                let session = Session::open(server, tallyd.spec.dialect, events)?;
                return Ok(session
                    .ingest_in_one_step(self.peer_workload(), duration)?
                    .throughput());
            }
            How::File(format, is_packed) => {
                let file = file_of(&packed(format.write(0..count), is_packed)?)?;
                ingest(tallyd, server, format, file.path())?
            }
            How::Post(format, is_packed) => {
                let body = |first| packed(format.write(first..first + EVENTS_PER_POST), is_packed);
                let bodies: Result<Vec<_>> =
                    (0..count).step_by(EVENTS_PER_POST).map(body).collect();
                post(server, format, is_packed, &bodies?)?
            }
        };
        let types = subcommand(tallyd, server, "types --json").output()?.stdout;
        let stored = &serde_json::from_slice::<serde_json::Value>(&types)?["total"];
        ensure!(*stored == count, "{stored} events of {count} were stored");
        Ok(count as f64 / elapsed.as_secs_f64())
    }
}

pub fn measure(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let (named, events) = (
        |name| contenders.iter().find(|it| it.name() == name),
        Events::new(options.events),
    );
    let Some(tallyd) = named(TALLYD) else {
        return Ok(());
    };
    for way in WAYS_IN.iter().filter(|way| options.runs(way.name)) {
        eprintln!("{}", way.name);
        for _ in 0..options.rounds.get() {
            let server = Server::start(tallyd, events.ample_megabytes(), cores)?;
            let rate = way.run(tallyd, &server, &events, options.duration);
            results.add(way.name, THROUGHPUT, TALLYD, rate.context(way.name)?);
            drop(server);
            if let Some(peer) = named(way.peer()) {
                let sample =
                    Entrant::start(peer, &events, cores)?.run(way.peer_workload(), 0, options)?;
                results.add(way.name, THROUGHPUT, peer.name(), sample.throughput());
            }
        }
    }
    Ok(())
}

/// It runs on the load's core.
pub fn subcommand(tallyd: &Installed, server: &Server, words: &str) -> Command {
    let mut command = Command::new(&tallyd.program);
    command.args(words.split(' ')).stdin(Stdio::null());
    command.args(["--server", &server.address.to_string()]);
    command
}

/// It is synced, so that writing it back does not slow the server's syncs.
pub fn file_of(bytes: &[u8]) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR"))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

pub fn ingest(
    tallyd: &Installed,
    server: &Server,
    format: Format,
    file: &Path,
) -> Result<Duration> {
    let (mut command, started) = (subcommand(tallyd, server, "ingest"), Instant::now());
    let output = command.args(format.flags().split(' ')).arg(file).output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(started.elapsed())
}

fn packed(bytes: Vec<u8>, is_packed: bool) -> Result<Vec<u8>> {
    if !is_packed {
        return Ok(bytes);
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&bytes)?;
    Ok(encoder.finish()?)
}

fn post(server: &Server, format: Format, is_packed: bool, bodies: &[Vec<u8>]) -> Result<Duration> {
    let (path, content_type) = match format {
        Otlp => ("v1/logs", "application/x-protobuf"),
        _ => ("api/events?time_field=time", "application/x-ndjson"),
    };
    let (url, next) = (
        format!("http://{}/{path}", server.http_address),
        AtomicUsize::new(0),
    );
    let send = || -> Result<()> {
        let agent = Agent::from(Agent::config_builder().proxy(None).build());
        while let Some(body) = bodies.get(next.fetch_add(1, Relaxed)) {
            let request = agent.post(&url).content_type(content_type);
            let request = request.header(
                "Content-Encoding",
                if is_packed { "gzip" } else { "identity" },
            );
            request.send(body)?.body_mut().read_to_vec()?;
        }
        Ok(())
    };
    let started = Instant::now();
    thread::scope(|scope| {
        let posters = [(); POSTERS].map(|()| scope.spawn(send));
        (posters.into_iter()).try_for_each(|it| it.join().expect("a poster does not panic"))
    })?;
    Ok(started.elapsed())
}
