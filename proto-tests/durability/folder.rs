//! A data folder that outlasts the servers started on it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::support::{Tallyd, tallyd};

pub struct Folder {
    pub path: PathBuf,
    _parent: TempDir,
}

impl Folder {
    /// A path at which nothing exists yet.
    pub fn new() -> Folder {
        Folder::under(&std::env::temp_dir())
    }

    pub fn under(place: &Path) -> Folder {
        let parent = TempDir::new_in(place).unwrap();
        Folder {
            path: parent.path().canonicalize().unwrap().join("data"),
            _parent: parent,
        }
    }

    pub fn copy_of(original: &Path) -> Folder {
        let folder = Folder::new();
        fs::create_dir(&folder.path).unwrap();
        for file in files_under(original) {
            fs::copy(&file, folder.path.join(file.file_name().unwrap())).unwrap();
        }
        folder
    }

    /// Dropping the server is a `kill -9`.
    pub fn start(&self, flags: &[&str]) -> Tallyd {
        Tallyd::start(&[&["--data-dir", self.path.to_str().unwrap()], flags].concat())
    }

    /// The output of a start that must fail.
    #[track_caller]
    pub fn refusal(&self, flags: &[&str]) -> String {
        let mut command = tallyd();
        command.args(["-l", "127.0.0.1:0"]).args(flags);
        command.arg("--data-dir").arg(&self.path);
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = String::new();
        for line in BufReader::new(child.stderr.take().unwrap()).lines() {
            log += &(line.unwrap() + "\n");
            if log.contains("listening on ") {
                child.kill().unwrap();
            }
        }
        let status = child.wait().unwrap();
        assert_eq!(status.code(), Some(1), "the start was not refused:\n{log}");
        log
    }

    /// Runs `tallyd check`, and returns whether it succeeded and all that it printed.
    pub fn check(&self, flags: &[&str]) -> (bool, String) {
        let mut command = tallyd();
        command.arg("check").arg("--data-dir").arg(&self.path);
        let output = command.args(flags).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{printed}");
        (output.status.success(), printed)
    }

    #[track_caller]
    pub fn expect_sound(&self) {
        let (sound, report) = self.check(&[]);
        assert!(sound, "{report}");
    }

    /// Every file, those in subfolders too, in order of name.
    pub fn files(&self) -> Vec<PathBuf> {
        files_under(&self.path)
    }

    /// The log's files, oldest first.
    pub fn segments(&self) -> Vec<PathBuf> {
        let mut files = self.files();
        files.retain(|file| {
            file.parent() == Some(&self.path) && file.extension().is_some_and(|e| e == "log")
        });
        files
    }

    pub fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let read = |file| (fs::read(&file).unwrap(), file);
        let files = self.files().into_iter().map(read);
        files.map(|(bytes, file)| (file, bytes)).collect()
    }

    /// In bytes. A running server may remove a file while they are added up.
    pub fn size(&self) -> usize {
        let files = self.files().into_iter();
        let sizes = files.filter_map(|file| file.metadata().ok());
        sizes.map(|metadata| metadata.len() as usize).sum()
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        match entry.unwrap().path() {
            path if path.is_dir() => files.extend(files_under(&path)),
            path => files.push(path),
        }
    }
    files.sort();
    files
}

/// Stops a server cleanly.
#[track_caller]
pub fn stop(mut server: Tallyd) {
    let pid = Pid::from_raw(server.child.id().cast_signed());
    kill(pid, Signal::SIGTERM).unwrap();
    assert!(server.child.wait().unwrap().success(), "{}", server.log());
}
