//! Plain text: the whole line, with the time and the level that it starts with, if any.

use std::sync::LazyLock;

use regex::Regex;

use crate::events::input::object::Object;
use crate::model::log_time::{self, TimeFormat};

/// How far after the time a level is looked for, which leaves room for a thread's name.
const LEVEL_REACH: usize = 48;

/// A word in capitals, or one in brackets as in nginx's `[error]` and Apache's `[core:error]`.
static LEVEL: LazyLock<Regex> = LazyLock::new(|| {
    let names = "TRACE|DEBUG|INFO|NOTICE|NOTE|WARN|WARNING|ERROR|SEVERE|CRIT|CRITICAL|ALERT|EMERG|FATAL|PANIC";
    Regex::new(&format!(r"(?-u)\b(?:{names}|LOG)\b|[\[:](?i:{names})\]")).expect("it is valid")
});

pub fn convert(line: &str, format: Option<&TimeFormat>, object: &mut Object) {
    let rest = log_time::read_start(line, format).map_or(line, |(_, rest)| rest);
    let time = &line[..line.len() - rest.len()];
    object.add_some("time", Some(time).filter(|time| !time.is_empty()));
    let level = LEVEL.find(rest);
    let level = level
        .filter(|level| level.start() < LEVEL_REACH)
        .map(|level| {
            let word = level.as_str().trim_matches(|c: char| !c.is_alphabetic());
            word.to_ascii_uppercase()
        });
    object.add_some("level", level);
    object.add("message", line);
}
