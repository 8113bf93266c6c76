//! What the subcommands that talk to a server share: its address, and how they print.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use anyhow::Context;
use jiff::{Span, SpanRelativeTo};

use crate::client::ConnectOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectArgs {
    /// The tallyd or memcached server
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:11211")]
    server: String,

    /// Give up when the server is silent for this long
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
}

impl ConnectArgs {
    pub fn options(&self) -> ConnectOptions {
        ConnectOptions {
            server: self.server.clone(),
            timeout: self.timeout,
        }
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let with_units = || {
        let span: Span = text.parse().ok()?;
        let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        duration.try_into().ok()
    };
    let duration = text
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(with_units);
    duration
        .filter(|duration| duration.as_secs() > 0)
        .ok_or("expected a second or more, such as 90, 45s, 10m, 12h, 30d or 2w")
}

/// Writes a line to stderr. Work goes on if nobody is reading it.
pub fn note(message: impl Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// A reader that has seen enough, as `head` does, is not an error.
pub fn check_output(written: io::Result<()>) -> anyhow::Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}
