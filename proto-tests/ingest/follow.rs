//! `--follow` and `--resume` store each line once, whatever happens to the file, server or reader.

use std::process::Child;
use std::time::{Duration, SystemTime};

use super::*;
use crate::events::spawn;
use crate::support::{eventually, tallyd};

/// Is killed with SIGKILL when dropped.
struct Follower(Child);

impl Drop for Follower {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Site {
    fn follow(&self, files: &str) -> Follower {
        let command = self.command(&format!("{INGEST} --follow {files}"));
        Follower(spawn(self.server.address, &command, &[]))
    }

    #[track_caller]
    fn comes_to_hold(&self, expected: &str) {
        eventually("the lines are stored", || {
            self.stored().len() >= expected.len()
        });
        assert_eq!(self.stored(), expected);
    }

    fn restart_server(&mut self, while_down: impl FnOnce(&Site)) {
        self.server.child.kill().unwrap();
        self.server.child.wait().unwrap();
        while_down(self);
        let mut command = tallyd();
        command.current_dir(self.folder.path());
        self.server = Tallyd::spawn(command.args([
            "-l",
            &self.server.address.to_string(),
            "--http-port",
            "0",
        ]));
    }

    fn copy_and_truncate(&self, name: &str, copy: &str) {
        fs::copy(self.path(name), self.path(copy)).unwrap();
        File::create(self.path(name)).unwrap();
    }

    fn compress(&self, name: &str) {
        let modified = self.path(name).metadata().unwrap().modified().unwrap();
        let packed = format!("{name}.gz");
        self.append(&packed, gzip(fs::read(self.path(name)).unwrap()));
        self.date(&packed, modified);
        fs::remove_file(self.path(name)).unwrap();
    }

    fn date(&self, name: &str, modified: SystemTime) {
        File::open(self.path(name))
            .unwrap()
            .set_modified(modified)
            .unwrap();
    }
}

#[test]
fn files_are_followed_from_before_they_exist_and_through_both_kinds_of_rotation() {
    let site = Site::start();
    let _follower = site.follow("@a.log @b.log @a.log.1");
    let text = lines(0..2);
    let (start, end) = text.split_at(text.len() - 9);
    site.append("a.log", start);
    site.comes_to_hold(&lines(0..1));
    site.append("a.log", end);
    site.comes_to_hold(&lines(0..2));
    site.append("b.log", lines([2]));
    site.comes_to_hold(&lines(0..3));

    site.rename("a.log", "a.log.1");
    site.append("a.log", lines([3]));
    site.comes_to_hold(&lines(0..4));
    site.append("a.log.1", lines([4]));
    site.comes_to_hold(&lines(0..5));

    // The copy has a line that may not have been read, and the file regrows past its old length.
    site.append("b.log", lines([5]));
    site.copy_and_truncate("b.log", "b.log.1");
    site.append("b.log", "\0".repeat(4096) + &lines(6..10));
    site.comes_to_hold(&lines(0..10));
}

#[test]
fn a_killed_follower_catches_up_with_rotations_that_it_missed() {
    let site = Site::start();
    let hours = |count: u64| Duration::from_secs(3600 * count);
    site.append("a.log.3", lines([99]));
    site.date("a.log.3", SystemTime::now() - hours(1));
    site.append("a.log", lines(0..3));
    let follower = site.follow("@a.log");
    site.comes_to_hold(&lines(0..3));
    site.run(&format!("{INGEST} --resume @a.log"))
        .expect(1, &["another tallyd ingest"]);
    drop(follower);

    site.append("a.log", lines([3]));
    site.rename("a.log", "a.log.2");
    site.compress("a.log.2");
    site.append("a.log.1", lines([4]));
    site.date("a.log.1", SystemTime::now() + hours(1));
    site.append("a.log", lines([5]));
    let follower = site.follow("@a.log");
    site.comes_to_hold(&lines(0..6));
    drop(follower);

    site.append("a.log", lines([6]));
    let _follower = site.follow("@a.log");
    site.comes_to_hold(&lines(0..7));
}

#[test]
fn kills_of_either_side_neither_lose_nor_double_a_line() {
    let mut site = Site::start();
    let mut follower = site.follow("@a.log");
    for round in 0..4 {
        let numbers = |part: usize| (2 * round + part) * 500..(2 * round + part + 1) * 500;
        site.append("a.log", lines(numbers(0)));
        eventually("some are stored", || {
            site.stored().lines().count() > numbers(0).start
        });
        if round % 2 == 0 {
            site.restart_server(|site| site.append("a.log", lines(numbers(1))));
        } else {
            site.append("a.log", lines(numbers(1)));
            drop(follower);
            follower = site.follow("@a.log");
        }
    }
    site.comes_to_hold(&lines(0..4000));
}

#[test]
fn an_idle_pipe_outlasts_a_restart_of_the_server() {
    let mut site = Site::start();
    let mut reader = Follower(spawn(site.server.address, INGEST, &[]));
    let mut pipe = reader.0.stdin.take().unwrap();
    pipe.write_all(lines([0]).as_bytes()).unwrap();
    site.comes_to_hold(&lines([0]));
    site.restart_server(|_| pipe.write_all(lines([1]).as_bytes()).unwrap());
    drop(pipe);
    assert!(reader.0.wait().unwrap().success());
    assert_eq!(site.stored(), lines(0..2));
}

#[test]
fn resume_stores_only_what_is_new_to_that_bucket() {
    let site = Site::start();
    let resume = |rest: &str, summary: &str| {
        site.run(&format!("{INGEST} --resume {rest}"))
            .expect(0, &[summary]);
    };
    site.append("a.log", lines(0..2));
    resume("@a.log", "2 stored");
    resume("@places/../a.log", "0 stored");
    site.append("a.log", lines([2]));
    site.rename("a.log", "a.log.1");
    resume("@a.log.1", "1 stored");
    site.append("a.log", lines(0..3));
    resume("@a.log @a.log.1", "3 stored");
    site.compress("a.log.1");
    resume("@a.log.1.gz @a.log", "0 stored");
    fs::write(site.path("a.log"), lines(5..9)).unwrap();
    resume("@a.log", "truncated or replaced");
    assert_eq!(site.stored(), lines((0..3).chain(0..3).chain(5..9)));
    run(&site.server, "bucket create other", "").expect(0, &[]);
    resume("@a.log --bucket other", "4 stored");
    site.run("ingest --resume")
        .expect(1, &["need a file's name"]);
}

#[test]
fn a_resumed_csv_file_keeps_its_header_and_its_line_numbers() {
    let site = Site::start();
    let command = format!("{INGEST} --resume @a.csv");
    site.append("a.csv", "\u{feff}type;t;n\r\nE;1434988800;0\r\n");
    site.run(&command).expect(0, &[]);
    site.append("a.csv", "E;1434988800;1\r\nstray\r\n");
    site.run(&command).expect(1, &["a.csv:4:1", "1 stored"]);
    assert_eq!(site.stored(), lines(0..2));
}
