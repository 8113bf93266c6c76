//! `tallyd demo`: a server that keeps nothing, filled with made-up events that go on arriving.

use std::f64::consts::TAU;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::options::access::DEFAULT_HTTP_PORT;
use crate::client::{ConnectOptions, Servers};
use crate::engine::Config;
use crate::events::writer::{Batch, Writer};
use crate::model::DEFAULT_BUCKET;
use crate::model::event_key::{Hour, Series};
use crate::node::{Endpoint, HttpConfig, Node, NodeConfig, WhenPortTaken};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const PAST_DAYS: i64 = 3;

/// A type, its usual events an hour, what the daily outage adds at its height, and its text.
const KINDS: [(&str, f64, f64, &str); 10] = [
    ("PageView", 520.0, -260.0, "page served"),
    ("Login", 170.0, 0.0, "user signed in"),
    ("OrderPlaced", 70.0, -50.0, "order accepted"),
    ("SlowQuery", 22.0, 260.0, "query ran past its deadline"),
    ("RouterError", 9.0, 1400.0, "no route to upstream"),
    ("LoginFailed", 14.0, 30.0, "wrong password"),
    ("PaymentDeclined", 5.0, 90.0, "card issuer did not answer"),
    ("Link Down", 0.4, 120.0, "carrier lost"),
    ("DiskWarning", 0.8, 0.0, "volume is over 85% full"),
    ("Deploy", 0.3, 2.0, "release rolled out"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The data port [default: any free one, so that no real client writes here by mistake]
    #[arg(short, long, default_value_t = 0, hide_default_value = true)]
    port: u16,

    /// The console's port [default: 8093, or any free one if that is taken]
    #[arg(long, value_name = "PORT")]
    http_port: Option<u16>,
}

#[derive(Serialize)]
struct Event {
    time: String,
    message: &'static str,
    host: String,
    detail: Value,
    synthetic: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let node = Node::start(NodeConfig {
        endpoints: vec![Endpoint::Tcp(loopback(args.port))],
        http: HttpConfig {
            addresses: vec![loopback(args.http_port.unwrap_or(DEFAULT_HTTP_PORT))],
            when_port_taken: match args.http_port {
                Some(_) => WhenPortTaken::Fail,
                None => WhenPortTaken::UseAnyPort,
            },
            allowed_hosts: Vec::new(),
        },
        ..NodeConfig::new(Config::store())
    })?;
    let address = node.addresses()[0];
    let options = ConnectOptions {
        servers: Servers::one(address.to_string()),
        timeout: Duration::from_secs(30),
        login: None,
        tls: None,
        bucket: DEFAULT_BUCKET.into(),
    };
    let mut writer = Writer::connect(&options, None)?;

    let (mut rng, mut reached) = (Rng::with_seed(2015), Timestamp::now().as_second());
    for start in ((reached / DAY - PAST_DAYS) * DAY..reached).step_by(HOUR as usize) {
        invent(&mut writer, &mut rng, start..reached.min(start + HOUR))?;
    }

    println!("The console is at http://{}/", node.http_addresses()[0]);
    println!("Clients can connect to {address}");
    println!("The events are made up, and nothing is saved. Ctrl-C stops it.");

    loop {
        sleep(Duration::from_secs(1));
        let now = Timestamp::now().as_second();
        // A machine that has slept for long does not catch up.
        invent(&mut writer, &mut rng, reached.max(now - HOUR)..now)?;
        reached = now;
    }
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// Stores the events of a range of Unix times.
fn invent(writer: &mut Writer, rng: &mut Rng, seconds: std::ops::Range<i64>) -> Result<()> {
    let mut batch = Batch::new(rng.u128(..).to_le_bytes());
    for second in seconds {
        let (daylight, outage) = conditions(second);
        for (name, usual, in_outage, message) in KINDS {
            if rng.f64() * HOUR as f64 >= usual * daylight + in_outage * outage {
                continue;
            }
            let time = Timestamp::from_second(second)?;
            let event = Event {
                time: time.to_string(),
                message,
                host: format!("edge-{}.example", rng.u8(1..=6)),
                detail: json!({"client": format!("192.0.2.{}", rng.u8(1..255)), "millis": rng.u16(2..900)}),
                synthetic: true,
            };
            let hour = Hour::containing(time).context("the clock is wrong")?;
            let (event_type, position) = (name.parse()?, batch.bytes() as u64 + 1);
            batch.push(
                &Series { event_type, hour },
                &serde_json::to_vec(&event)?,
                position,
                (),
            );
        }
    }
    let outcome = writer.store(batch);
    if let Some(((), cause)) = outcome.refused.first() {
        bail!("{cause}");
    }
    outcome.error.map_or(Ok(()), |error| Err(error.into()))
}

/// How busy that time of day is, around 1, and how bad the outage is, from 0 to 1.
fn conditions(second: i64) -> (f64, f64) {
    let hour = (second % DAY) as f64 / HOUR as f64;
    let outage_hour = (second / DAY * 7 % 20) as f64 + 2.5;
    let daylight = 1.0 + 0.6 * ((hour - 14.0) / 24.0 * TAU).cos();
    (daylight, (-(hour - outage_hour).powi(2) * 1.5).exp())
}
