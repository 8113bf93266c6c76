//! How long the console's pages take on a large store, and what open pages cost the ingest.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::HumanCount;

use crate::contenders::{Installed, begin_on_tallyd};
use crate::events::Events;
use crate::options::Options;
use crate::server::{Cores, Server};
use crate::workloads::Session;

pub const CONSOLE: &str = "console";

/// A path, and text that shows that its page has the data.
pub type Page = (&'static str, &'static str);

const HEAT_MAP: Page = ("/", "RouterErr07");
const EVENTS: Page = (
    "/events?type=RouterErr07&hour=2015062216",
    "RouterErr07::2015062216::counter",
);
const KEYS: Page = (
    "/keys?prefix=RouterErr07::2015062216::",
    "RouterErr07::2015062216::1000",
);
const MANY_TYPES: [Page; 2] = [("/", "Type0"), ("/?filter=type0", "Type0")];

const FETCHES_A_ROUND: usize = 5;
/// As in the console's script: the pauses between refreshes, and the most time spent on them.
const REFRESHES: [(Page, Duration); 2] = [
    (HEAT_MAP, Duration::from_secs(5)),
    (EVENTS, Duration::from_secs(1)),
];
const MAX_DUTY: f64 = 0.1;

#[derive(Default)]
pub struct Console {
    pub pages: Vec<PageTimes>,
    /// Events a second in each round.
    pub unwatched: Vec<f64>,
    pub watched: Vec<f64>,
}

pub struct PageTimes {
    pub data: String,
    pub path: &'static str,
    pub times: Vec<Duration>,
}

pub fn measure(contenders: &[Installed], cores: Cores, options: &Options) -> Result<Console> {
    let mut console = Console::default();
    let Some(tallyd) = begin_on_tallyd(CONSOLE, contenders, options) else {
        return Ok(console);
    };
    let (events, rounds) = (Events::new(options.console_events), options.rounds.get());
    let start = || Server::start(tallyd, events.ample_megabytes(), cores);
    let time = |server: &Server, count: usize, noun: &str, page: Page| {
        let times = (0..rounds * FETCHES_A_ROUND).map(|_| fetch(server.http_address, page));
        anyhow::Ok(PageTimes {
            data: format!("{} {noun}", HumanCount(count as u64)),
            path: page.0,
            times: times.collect::<Result<_>>()?,
        })
    };

    let (server, types) = (start()?, options.console_types.get());
    set_counters(&server, types)?;
    for page in MANY_TYPES {
        console.pages.push(time(&server, types, "types", page)?);
    }
    drop(server);

    for turn in 0..2 * rounds {
        let server = start()?;
        let session = Session::open(&server, tallyd.spec.dialect, &events)?;
        let ingest = || Ok(session.ingest(events.filled())?.throughput());
        // Alone, watched, watched, alone: drift favours neither.
        if matches!(turn % 4, 1 | 2) {
            console
                .watched
                .push(while_refreshing(server.http_address, ingest)?);
        } else {
            console.unwatched.push(ingest()?);
        }
        if turn == 0 {
            for page in [HEAT_MAP, EVENTS, KEYS] {
                console
                    .pages
                    .push(time(&server, events.count(), "events", page)?);
            }
        }
    }
    Ok(console)
}

fn set_counters(server: &Server, types: usize) -> Result<()> {
    let mut socket = BufReader::new(TcpStream::connect(server.address)?);
    for number in 0..types {
        let set = |hour| format!("set Type{number}::20150622{hour:02}::counter 0 0 3\r\n293\r\n");
        socket
            .get_mut()
            .write_all((0..24).map(set).collect::<String>().as_bytes())?;
        for reply in socket.by_ref().lines().take(24) {
            ensure!(reply? == "STORED", "a counter was refused");
        }
    }
    Ok(())
}

fn while_refreshing(address: SocketAddr, work: impl FnOnce() -> Result<f64>) -> Result<f64> {
    thread::scope(|scope| {
        let watchers = REFRESHES.map(|(page, pause)| {
            let (stop, stopped) = mpsc::channel();
            (
                stop,
                scope.spawn(move || refresh(address, page, pause, stopped)),
            )
        });
        let outcome = work();
        for (stop, watcher) in watchers {
            drop(stop);
            watcher.join().expect("a watcher does not panic")?;
        }
        outcome
    })
}

fn refresh(address: SocketAddr, page: Page, pause: Duration, stopped: Receiver<()>) -> Result<()> {
    loop {
        let pause = pause.max(fetch(address, page)?.div_f64(MAX_DUTY));
        if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
            return Ok(());
        }
    }
}

pub fn fetch(address: SocketAddr, (path, expected): Page) -> Result<Duration> {
    let started = Instant::now();
    let mut socket = TcpStream::connect(address)?;
    let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    socket.write_all(request.as_bytes())?;
    let mut reply = String::new();
    socket.read_to_string(&mut reply)?;
    let is_right = reply.starts_with("HTTP/1.1 200") && reply.contains(expected);
    ensure!(is_right, "{path} does not show {expected}");
    Ok(started.elapsed())
}
