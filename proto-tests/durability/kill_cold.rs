//! `kill -9` among checkpoints and merges. What comes back must be the state after some request, no
//! earlier than the last that was answered. `KILLS=200` tries more.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::thread;

use fastrand::Rng;
use serde_json::json;

use super::MODES;
use super::folder::Folder;
use super::indexes::rows;
use crate::support::{Tallyd, Telnet, first_seed};

const KEYS: usize = 2000;
const REQUESTS_PER_LIFE: usize = 2500;

/// Each key's version.
type State = BTreeMap<String, u64>;

enum Request {
    Set(String, u64),
    Delete(String),
    Flush,
}

impl Request {
    fn random(random: &mut Rng) -> Request {
        let key = match random.usize(..KEYS) {
            number if number % 2 == 0 => format!("document{number}"),
            number => format!("Login::2015062216::{number}"),
        };
        match random.u32(..4000) {
            0 => Request::Flush,
            1..800 => Request::Delete(key),
            _ => Request::Set(key, random.u64(1..1 << 40)),
        }
    }

    fn text(&self) -> String {
        match self {
            Request::Set(key, version) => {
                // Some events are too large to be kept in a run.
                let len = if version % 16 == 0 { 5000 } else { 500 };
                let value = format!(r#"{{"version":{version},"pad":"{}"}}"#, "x".repeat(len));
                format!("set {key} 0 0 {}\r\n{value}\r\n", value.len())
            }
            Request::Delete(key) => format!("delete {key}\r\n"),
            Request::Flush => "flush_all\r\n".to_owned(),
        }
    }

    fn apply(&self, state: &mut State) {
        match self {
            Request::Set(key, version) => _ = state.insert(key.clone(), *version),
            Request::Delete(key) => _ = state.remove(key),
            Request::Flush => state.clear(),
        }
    }
}

/// The items, with which the count and the index must agree.
fn state_of(server: &Tallyd) -> State {
    let [scanned, indexed] = ["", "WHERE version > 0"].map(|filter| {
        let statement = format!("SELECT RAW [META().id, version] FROM default {filter} ORDER BY 1");
        serde_json::from_value::<Vec<(String, u64)>>(rows(server, &statement)).unwrap()
    });
    assert!(scanned == indexed, "the index and the items disagree");
    assert_eq!(Telnet::to(server).stat("curr_items"), scanned.len() as u64);
    let count = "SELECT RAW COUNT(*) FROM default WHERE version > 0";
    assert_eq!(rows(server, count), json!([scanned.len()]));
    scanned.into_iter().collect()
}

/// Kills the server after `replies`, and returns how many it had sent by then.
fn run_until_killed(server: Tallyd, requests: &[Request], replies: usize) -> usize {
    let (stream, mut server) = (server.connect(), Some(server));
    let text: String = requests.iter().map(Request::text).collect();
    thread::scope(|scope| {
        scope.spawn(|| (&stream).write_all(text.as_bytes()));
        let mut answered = 0;
        for reply in BufReader::new(&stream).lines().map_while(Result::ok) {
            let is_expected = ["STORED", "DELETED", "NOT_FOUND", "OK"].contains(&&*reply);
            assert!(is_expected || server.is_none(), "{reply}");
            answered += usize::from(is_expected);
            server.take_if(|_| answered == replies);
        }
        assert!(server.is_none(), "the server died by itself");
        answered
    })
}

fn kill_repeatedly(seed: u64, mode: &[&str]) {
    let (folder, flags) = (Folder::new(), [mode, &["-m", "1"]].concat());
    let (mut random, mut expected) = (Rng::with_seed(seed), State::new());
    let mut server = folder.start(&flags);
    rows(&server, "CREATE INDEX by_version ON default (version)");
    for life in 0..std::env::var("KILLS").map_or(3, |count| count.parse().unwrap()) {
        let requests = (0..REQUESTS_PER_LIFE).map(|_| Request::random(&mut random));
        let requests: Vec<_> = requests.collect();
        let answered = run_until_killed(server, &requests, random.usize(1..REQUESTS_PER_LIFE));
        folder.expect_sound();
        server = folder.start(&flags);
        let found = state_of(&server);
        let mut requests = requests.iter();
        (requests.by_ref().take(answered)).for_each(|request| request.apply(&mut expected));
        while expected != found {
            let unanswered = requests.next();
            let unanswered = unanswered.unwrap_or_else(|| panic!("life {life} lost a write"));
            unanswered.apply(&mut expected);
        }
    }
}

#[test]
fn every_answer_holds_by_default() {
    kill_repeatedly(first_seed(), MODES[0]);
}

#[test]
fn every_answer_holds_with_everysec() {
    kill_repeatedly(first_seed() + 1, MODES[1]);
}
