//! `ingest` of files as they come, and as they grow.

mod files;
mod follow;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use flate2::write::GzEncoder;
use tempfile::TempDir;

use crate::events::{INGEST, Ran, lines, run};
use crate::support::Tallyd;

/// A server, and a folder for logs and saved places.
struct Site {
    server: Tallyd,
    folder: TempDir,
}

impl Site {
    fn start() -> Site {
        let folder = TempDir::new().unwrap();
        let server = Tallyd::start_in(folder.path(), &[]);
        Site { server, folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let file = File::options()
            .create(true)
            .append(true)
            .open(self.path(name));
        file.unwrap().write_all(bytes.as_ref()).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// In `words`, `@` stands for the folder.
    fn command(&self, words: &str) -> String {
        format!("{words} --state-dir @places").replace('@', &self.path("").to_string_lossy())
    }

    fn run(&self, words: &str) -> Ran {
        run(&self.server, &self.command(words), "")
    }

    /// The events of the type `E`, oldest first.
    fn stored(&self) -> String {
        let last = run(&self.server, "last E --hour 2015062216 --all", "").out;
        last.lines().rev().map(|line| format!("{line}\n")).collect()
    }
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}
