//! Where the server's log goes, and in what form.

use std::io::{self, IsTerminal};

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object a line
    Json,
}

/// `RUST_LOG` decides what is logged, and `-v` can raise its general level.
pub fn start(verbosity: u8, format: LogFormat) {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    let filter = match verbosity {
        0 => filter.from_env_lossy(),
        1 => filter
            .from_env_lossy()
            .add_directive(LevelFilter::DEBUG.into()),
        _ => filter
            .from_env_lossy()
            .add_directive(LevelFilter::TRACE.into()),
    };
    // The Raft engine reports each lost message as an error. What matters is logged in our own words.
    let filter = match std::env::var("RUST_LOG").is_ok_and(|it| it.contains("openraft")) {
        true => filter,
        false => filter.add_directive("openraft=off".parse().expect("a directive")),
    };
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        // The logger would report a closed stderr on stderr, which panics.
        .log_internal_errors(false);
    match format {
        LogFormat::Text => logger.with_target(false).init(),
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
}
