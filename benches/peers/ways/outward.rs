//! Following, reading and removing events. No peer does these, so they are plain figures.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::inward::{file_of, ingest, subcommand};
use super::records::Format;
use crate::console::{Page, fetch};
use crate::contenders::{Installed, begin_on_tallyd};
use crate::events::{Events, WRITERS};
use crate::options::Options;
use crate::results::{Limit, Results, Single, median};
use crate::server::{Cores, Server};

pub const WAYS_OUT: &str = "ways-out";

const REPEATS: usize = 5;
const REST: Duration = Duration::from_millis(20);
const READS: [&str; 3] = [
    "types",
    "counts RouterErr07 --since 2015-06-01",
    "last RouterErr07",
];
const PAGES: [(&str, Page); 3] = [
    (
        "the console's month",
        ("/?day=2015-06-22&span=month", "RouterErr07"),
    ),
    (
        "its search for a text that a hundredth have",
        (
            "/search?text=Peer+00&since=2015-06-01&until=2015-08-01",
            "RouterErr",
        ),
    ),
    (
        "its search for a text that all have",
        (
            "/search?text=gone&since=2015-06-01&until=2015-08-01",
            "RouterErr",
        ),
    ),
];

pub fn measure(
    contenders: &[Installed],
    cores: Cores,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let Some(tallyd) = begin_on_tallyd(WAYS_OUT, contenders, options) else {
        return Ok(());
    };
    let events = Events::new(options.events);
    let (count, file) = (
        events.count(),
        file_of(&Format::Json.write(0..events.count()))?,
    );
    let server = Server::start(tallyd, events.ample_megabytes(), cores)?;
    let mut record = |what: &str, figure| {
        (results.singles).push(Single::new(WAYS_OUT, what, figure, Limit::None))
    };
    let run = |words: &str| {
        let started = Instant::now();
        let output = subcommand(tallyd, &server, words).output()?;
        ensure!(
            output.status.success(),
            "{words}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(started.elapsed())
    };
    let typical = |once: &dyn Fn() -> Result<Duration>| {
        let times: Result<Vec<_>> = (0..REPEATS).map(|_| Ok(once()?.as_secs_f64())).collect();
        anyhow::Ok(median(times?.into_iter()))
    };

    let (seen, elapsed) = follow(tallyd, &server, file.path(), count)?;
    record(
        "`tail` beside an ingest, events a second",
        seen as f64 / elapsed.as_secs_f64(),
    );
    record(
        "the share of them that it missed",
        1.0 - seen as f64 / count as f64,
    );
    for words in READS {
        record(&format!("`{words}`, ms"), 1000.0 * typical(&|| run(words))?);
    }
    let all = typical(&|| run("last RouterErr07 --all"))?;
    record(
        "`last --all`, events a second",
        (count / WRITERS) as f64 / all,
    );
    for (name, page) in PAGES {
        record(
            &format!("{name}, ms"),
            1000.0 * typical(&|| fetch(server.http_address, page))?,
        );
    }

    // Too little memory to hold them, so that they are removed from the cold files.
    drop(server);
    let server = Server::start(tallyd, 64, cores)?;
    ingest(tallyd, &server, Format::Json, file.path())?;
    let started = Instant::now();
    ensure!(
        server.ask("bucket retention default 3600\r\n")? == "OK\r\n",
        "no retention"
    );
    while server.ask("stats buckets\r\n")? != "STAT default:items 0\r\n" {
        thread::sleep(REST);
    }
    record(
        "a retention, cold events removed a second",
        count as f64 / started.elapsed().as_secs_f64(),
    );
    Ok(())
}

/// Returns how many of the file's events a follower printed, and how long they took.
fn follow(
    tallyd: &Installed,
    server: &Server,
    file: &Path,
    count: usize,
) -> Result<(usize, Duration)> {
    let mut tail = subcommand(tallyd, server, "tail")
        .stdout(Stdio::piped())
        .spawn()?;
    let lines =
        BufReader::with_capacity(1 << 16, tail.stdout.take().context("it is piped")?).split(b'\n');
    // It gives no sign of having connected.
    thread::sleep(25 * REST);
    let started = Instant::now();
    let seen = thread::scope(|scope| {
        let reader = scope.spawn(|| {
            lines
                .map_while(Result::ok)
                .take_while(|line| line != b"0")
                .count()
        });
        ingest(tallyd, server, Format::Json, file)?;
        server.ask("add end::2015062216::next 0 0 1\r\n0\r\n")?;
        anyhow::Ok(reader.join().expect("the reader does not panic"))
    });
    let elapsed = started.elapsed();
    tail.kill().and_then(|()| tail.wait())?;
    ensure!(
        seen.as_ref().is_ok_and(|&seen| seen <= count),
        "it saw {seen:?}"
    );
    Ok((seen?, elapsed))
}
