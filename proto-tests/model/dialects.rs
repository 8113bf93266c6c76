//! Says a command in each protocol and reads the outcome from the reply.

use super::reference::{Command, Mode, Outcome};
use crate::support::{Packet, Pipe};

pub fn binary(pipe: &mut Pipe, key: &str, command: &Command) -> Outcome {
    let request = |name| Packet::request(name, key);
    let packet = match *command {
        Command::Get => request("get"),
        Command::GetAndTouch { expiry } => request("gat").extra(expiry),
        Command::Touch { expiry } => request("touch").extra(expiry),
        Command::Store {
            mode: mode @ (Mode::Append | Mode::Prepend),
            ref value,
            ..
        } => request(verb(mode)).value(value.clone()),
        Command::Store {
            mode,
            ref value,
            flags,
            expiry,
        } => request(verb(mode))
            .extra(flags)
            .extra(expiry)
            .value(value.clone()),
        Command::Swap {
            cas,
            ref value,
            flags,
            expiry,
        } => request("set")
            .cas(cas)
            .extra(flags)
            .extra(expiry)
            .value(value.clone()),
        Command::Delete { cas } => request("delete").cas(cas.unwrap_or(0)),
        Command::Count { up, delta, create } => {
            let (initial, expiry) = create.unwrap_or((0, u32::MAX));
            request(counting_verb(up))
                .wide_extra(delta)
                .wide_extra(initial)
                .extra(expiry)
        }
        Command::Flush => Packet::request("flush", ""),
    };
    let reply = Packet::read_reply(&mut &pipe.send(&packet.encode())[..]).unwrap();
    match (reply.status, command) {
        (0, Command::Get | Command::GetAndTouch { .. }) => Outcome::Value {
            value: String::from_utf8(reply.value).unwrap(),
            flags: u32::from_be_bytes(reply.extras.try_into().unwrap()),
            cas: reply.cas,
        },
        (0, Command::Count { .. }) => Outcome::Number(reply.number()),
        (0, _) => Outcome::Done,
        (
            1,
            Command::Store {
                mode: Mode::Replace,
                ..
            },
        )
        | (
            2,
            Command::Store {
                mode: Mode::Add, ..
            },
        )
        | (
            5,
            Command::Store {
                mode: Mode::Append | Mode::Prepend,
                ..
            },
        ) => Outcome::NotStored,
        (1, _) => Outcome::NotFound,
        (2, _) => Outcome::WrongCas,
        (6, _) => Outcome::NotANumber,
        _ => panic!("unexpected {reply:?}"),
    }
}

/// Falls back on meta for what classic text cannot say.
pub fn text(pipe: &mut Pipe, key: &str, command: &Command) -> Outcome {
    let request = match command {
        Command::Get => format!("gets {key}"),
        Command::GetAndTouch { expiry } => format!("gats {expiry} {key}"),
        Command::Touch { expiry } => format!("touch {key} {expiry}"),
        Command::Store {
            mode,
            value,
            flags,
            expiry,
        } => {
            let (verb, len) = (verb(*mode), value.len());
            format!("{verb} {key} {flags} {expiry} {len}\r\n{value}")
        }
        Command::Swap {
            cas,
            value,
            flags,
            expiry,
        } => {
            let len = value.len();
            format!("cas {key} {flags} {expiry} {len} {cas}\r\n{value}")
        }
        Command::Delete { cas: None } => format!("delete {key}"),
        Command::Count {
            up,
            delta,
            create: None,
        } => {
            format!("{} {key} {delta}", counting_verb(*up))
        }
        Command::Flush => "flush_all".into(),
        Command::Delete { .. } | Command::Count { .. } => return meta(pipe, key, command),
    };
    let reply = ask(pipe, &request);
    match words(&reply)[..] {
        ["VALUE", _, flags, _, cas, value, "END"] => hit(value, flags, cas),
        ["STORED" | "DELETED" | "TOUCHED" | "OK"] => Outcome::Done,
        ["END" | "NOT_FOUND"] => Outcome::NotFound,
        ["NOT_STORED"] => Outcome::NotStored,
        ["EXISTS"] => Outcome::WrongCas,
        ["CLIENT_ERROR", .., "non-numeric", "value"] => Outcome::NotANumber,
        [number] => Outcome::Number(number.parse().unwrap()),
        _ => panic!("unexpected {reply:?}"),
    }
}

pub fn meta(pipe: &mut Pipe, key: &str, command: &Command) -> Outcome {
    let request = match command {
        Command::Get => format!("mg {key} v f c"),
        Command::GetAndTouch { expiry } => format!("mg {key} v f c T{expiry}"),
        Command::Touch { expiry } => format!("mg {key} T{expiry}"),
        Command::Store {
            mode,
            value,
            flags,
            expiry,
        } => {
            let (mode, len) = (mode_letter(*mode), value.len());
            format!("ms {key} {len} M{mode} F{flags} T{expiry}\r\n{value}")
        }
        Command::Swap {
            cas,
            value,
            flags,
            expiry,
        } => {
            let len = value.len();
            format!("ms {key} {len} C{cas} F{flags} T{expiry}\r\n{value}")
        }
        Command::Delete { cas: None } => format!("md {key}"),
        Command::Delete { cas: Some(cas) } => format!("md {key} C{cas}"),
        Command::Count { up, delta, create } => {
            let mode = if *up { 'I' } else { 'D' };
            let create = create.map(|(initial, expiry)| format!(" J{initial} N{expiry}"));
            format!("ma {key} v M{mode} D{delta}{}", create.unwrap_or_default())
        }
        Command::Flush => return text(pipe, key, command),
    };
    let reply = ask(pipe, &request);
    match words(&reply)[..] {
        ["VA", _, flags, cas, value] => hit(value, &flags[1..], &cas[1..]),
        ["VA", _, number] => Outcome::Number(number.parse().unwrap()),
        ["HD"] => Outcome::Done,
        ["EN" | "NF"] => Outcome::NotFound,
        ["NS"] => Outcome::NotStored,
        ["EX"] => Outcome::WrongCas,
        ["CLIENT_ERROR", .., "non-numeric", "value"] => Outcome::NotANumber,
        _ => panic!("unexpected {reply:?}"),
    }
}

pub fn ask(pipe: &mut Pipe, request: &str) -> String {
    String::from_utf8(pipe.send(format!("{request}\r\n").as_bytes())).unwrap()
}

/// Generated values hold no spaces or line ends, so each is one word.
fn words(reply: &str) -> Vec<&str> {
    let lines = reply.split_terminator("\r\n");
    lines.flat_map(|line| line.split(' ')).collect()
}

fn hit(value: &str, flags: &str, cas: &str) -> Outcome {
    Outcome::Value {
        value: value.into(),
        flags: flags.parse().unwrap(),
        cas: cas.parse().unwrap(),
    }
}

fn verb(mode: Mode) -> &'static str {
    match mode {
        Mode::Set => "set",
        Mode::Add => "add",
        Mode::Replace => "replace",
        Mode::Append => "append",
        Mode::Prepend => "prepend",
    }
}

fn mode_letter(mode: Mode) -> char {
    match mode {
        Mode::Set => 'S',
        Mode::Add => 'E',
        Mode::Replace => 'R',
        Mode::Append => 'A',
        Mode::Prepend => 'P',
    }
}

fn counting_verb(up: bool) -> &'static str {
    if up { "incr" } else { "decr" }
}
