//! Syslog: RFC 5424, RFC 3164, and the files that rsyslog, syslog-ng and `journalctl` write.
//!
//! `syslog_loose` reads RFC 5424. Of the older form it reads few times, and it cuts a leading `-`
//! from the message, so that one is a pattern.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use syslog_loose::{Variant, decompose_pri, parse_message_with_year_exact};

use crate::events::input::flaw::Flaw;
use crate::events::input::object::Object;
use crate::model::log_time::{self, TimeFormat};

const NOT_SYSLOG: Flaw = Flaw::Expected("syslog's TIME HOST PROGRAM: MESSAGE");

/// What follows the time: a host, a program and its id, each of which some writer leaves out.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let program = r"([^ :\[]+)(?:\[([^\] ]*)\]:?|:)";
    Regex::new(&format!("^:? +(?:(?:([^ ]+) +)??{program}|([^ ]+))(?: |$)")).expect("it is valid")
});

/// Returns the line's time as it is written, if it has one.
pub fn convert<'a>(
    line: &'a str,
    format: Option<&TimeFormat>,
    object: &mut Object,
) -> Result<Option<&'a str>, Flaw> {
    let (priority, rest) = split_priority(line).map_or((None, line), |(n, rest)| (Some(n), rest));
    if let Some((facility, severity)) = priority.map(decompose_pri) {
        object.add_some("facility", facility.map(|facility| facility.as_str()));
        object.add_some("severity", severity.map(|severity| severity.as_str()));
    }
    if rest.starts_with("1 ") && convert_rfc_5424(rest, object).is_some() {
        return Ok(rest.split_whitespace().nth(1).filter(|&time| time != "-"));
    }
    let rest = rest.trim_start();
    let (_, after) = log_time::read_start(rest, format).ok_or(NOT_SYSLOG)?;
    let time = &rest[..rest.len() - after.len()];
    // Applications write `2015-06-22 16:41:44 INFO`, whose level would pass for a host.
    let is_usual = !time.contains(' ') || time.starts_with(char::is_alphabetic);
    let header = HEADER.captures(after);
    let header = header.filter(|_| is_usual || priority.is_some() || format.is_some());
    let header = header.ok_or(NOT_SYSLOG)?;
    let [host, program, id, lone_host] =
        std::array::from_fn(|index| header.get(index + 1).map(|group| group.as_str()));
    add_origin(host.or(lone_host), program, id, object);
    object.add("message", &after[header[0].len()..]);
    Ok(Some(time))
}

fn split_priority(line: &str) -> Option<(u8, &str)> {
    let (digits, rest) = line.strip_prefix('<')?.split_once('>')?;
    Some((digits.parse().ok()?, rest))
}

fn convert_rfc_5424(line: &str, object: &mut Object) -> Option<()> {
    let message = parse_message_with_year_exact(line, |_| 0, Variant::RFC5424).ok()?;
    let id = message.procid.as_ref().map(ToString::to_string);
    add_origin(message.hostname, message.appname, id.as_deref(), object);
    object.add_some("msgid", message.msgid);
    let data: BTreeMap<_, BTreeMap<_, _>> = (message.structured_data.iter())
        .map(|element| (element.id, element.params().collect()))
        .collect();
    object.add_some("data", Some(data).filter(|data| !data.is_empty()));
    object.add("message", message.msg.trim_start_matches('\u{feff}'));
    Some(())
}

fn add_origin(host: Option<&str>, program: Option<&str>, id: Option<&str>, object: &mut Object) {
    object.add_some("host", host);
    object.add_some("program", program);
    object.suggest_type(program.unwrap_or_default());
    if let Some(id) = id {
        object.add_inferred("pid", id);
    }
}
