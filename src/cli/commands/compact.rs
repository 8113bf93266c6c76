//! `tallyd compact`: has a running server shrink its data on disk, and waits until it has.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread::sleep;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::options::connect::ConnectArgs;
use crate::cli::streams::{check_output, note};
use crate::client::{Compaction, Progress};

const ASK_EVERY: Duration = Duration::from_millis(100);

pub fn run(connect: ConnectArgs) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let mut compaction = Compaction::start(&connect.options()?)?;
    if let Some(node) = compaction.node()? {
        note(format_args!(
            "compacting only the copies on {node}; run this for each node"
        ));
    }
    let style = ProgressStyle::with_template("compacting {wide_bar} {pos}% {elapsed}")?;
    let bar = (ProgressBar::new(100).with_style(style)).with_finish(ProgressFinish::AndClear);
    let after = loop {
        match compaction.progress()? {
            Progress::Running { percent } => bar.set_position(percent),
            Progress::Done { bytes_after } => break HumanBytes(bytes_after),
        }
        sleep(ASK_EVERY);
    };
    drop(bar);
    let (before, seconds) = (
        HumanBytes(compaction.bytes_before),
        started.elapsed().as_secs_f64(),
    );
    check_output(writeln!(
        io::stdout(),
        "compacted {before} to {after} in {seconds:.2} s"
    ))?;
    Ok(ExitCode::SUCCESS)
}
