//! What the user is told: the progress bar, the rejections and the summary.

use std::fmt::Display;
use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::streams::note;
use crate::events::files::STDIN;
use crate::events::input::Position;

pub struct Report {
    pub progress: ProgressBar,
    started: Instant,
    pub stored: u64,
    pub unparsed: u64,
    pub rejected: u64,
    pub numbers_in_doubt: u64,
    has_failed: bool,
}

impl Report {
    /// With saved places, how much there is to read is not known.
    pub fn new(files: &[PathBuf], keeps_places: bool) -> anyhow::Result<Report> {
        let size = |path| {
            fs::metadata(path)
                .ok()
                .filter(|m| m.is_file())
                .map(|m| m.len())
        };
        let typed_in =
            files.iter().any(|path| path == Path::new(STDIN)) && io::stdin().is_terminal();
        let (progress, template) = match files.iter().map(size).sum() {
            _ if typed_in => (ProgressBar::hidden(), ""),
            _ if keeps_places => (ProgressBar::new_spinner(), "{spinner} {msg}"),
            Some(total) => (
                ProgressBar::new(total),
                "{wide_bar} {bytes}/{total_bytes}, {msg}",
            ),
            None => (ProgressBar::new_spinner(), "{spinner} {bytes}, {msg}"),
        };
        Ok(Report {
            progress: progress.with_style(ProgressStyle::with_template(template)?),
            started: Instant::now(),
            stored: 0,
            unparsed: 0,
            rejected: 0,
            numbers_in_doubt: 0,
            has_failed: false,
        })
    }

    pub fn record(&mut self, name: &str, stored: u64, mut rejected: Vec<(Position, String)>) {
        self.stored += stored;
        self.rejected += rejected.len() as u64;
        self.progress.set_message(format!("{} stored", self.stored));
        if !rejected.is_empty() {
            rejected.sort();
            self.progress.suspend(|| {
                for (position, cause) in rejected {
                    note(format_args!("{name}:{position}: {cause}"));
                }
            });
        }
    }

    pub fn tell(&self, message: impl Display) {
        self.progress.suspend(|| note(message));
    }

    pub fn fail(&mut self, cause: impl Display) {
        self.has_failed = true;
        self.tell(format_args!("tallyd: {cause:#}"));
    }

    pub fn is_all_stored(&self) -> bool {
        !self.has_failed && self.rejected == 0
    }

    pub fn summarize(&self) {
        self.progress.finish_and_clear();
        if self.numbers_in_doubt > 0 {
            note(format_args!(
                "a server failed while it handed out numbers, so up to {} may be left as gaps",
                self.numbers_in_doubt
            ));
        }
        if self.unparsed > 0 {
            note(format_args!(
                "lines that did not parse and were kept: {}",
                self.unparsed
            ));
        }
        let (stored, rejected) = (self.stored, self.rejected);
        let seconds = self.started.elapsed().as_secs_f64();
        note(format_args!(
            "{stored} stored, {rejected} rejected in {seconds:.2} s"
        ));
    }
}
