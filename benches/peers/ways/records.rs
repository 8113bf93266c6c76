//! The same events in each format: sixteen types, with 16,000 events in an hour.

use std::io::Write;
use std::ops::Range;

use jiff::Timestamp;

use crate::events::{FIRST_TIME, MILLIS_BETWEEN_EVENTS, WRITERS};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Csv,
    Logfmt,
    Syslog,
    Access,
    Text,
    Otlp,
}

impl Format {
    /// The flags with which `ingest` reads it.
    pub fn flags(self) -> &'static str {
        match self {
            Self::Json => "--time-field time",
            Self::Csv => "--format csv --time-field time",
            Self::Logfmt => "--format logfmt --time-field time",
            Self::Syslog => "--format syslog",
            Self::Access => "--format access",
            Self::Text => "--format text --time-field time --type-field level",
            Self::Otlp => unreachable!("it is only posted"),
        }
    }

    /// A whole file or body. An event in JSON takes 105 bytes and a line feed.
    pub fn write(self, indexes: Range<usize>) -> Vec<u8> {
        let mut out = Vec::from(if self == Self::Csv {
            "type,time,host,ms,text\n"
        } else {
            ""
        });
        indexes.for_each(|index| self.write_one(index, &mut out).expect("a vector takes it"));
        match self {
            // A request has resource logs, which have scope logs, which have the records.
            Self::Otlp => field(1, &field(2, &out)),
            _ => out,
        }
    }

    fn write_one(self, index: usize, out: &mut Vec<u8>) -> std::io::Result<()> {
        let millis = FIRST_TIME + index as u64 * MILLIS_BETWEEN_EVENTS;
        let time = Timestamp::from_millisecond(millis as i64).expect("it is a recent time");
        let mut random = fastrand::Rng::with_seed(millis);
        let (name, host, ms) = (
            format!("RouterErr{:02}", index % WRITERS),
            random.u8(100..200),
            random.u16(100..1000),
        );
        let text = format!("peer {:07} gone", random.u32(..10_000_000));
        match self {
            Self::Json => writeln!(
                out,
                r#"{{"type":"{name}","time":"{time:.3}","host":{host},"ms":{ms},"text":"{text}!!"}}"#
            ),
            Self::Csv => writeln!(out, "{name},{time:.3},{host},{ms},{text}"),
            Self::Logfmt => writeln!(
                out,
                r#"type={name} time={time:.3} host={host} ms={ms} text="{text}""#
            ),
            Self::Syslog => writeln!(out, "<27>1 {time:.3} edge-{host} {name} {ms} - - {text}"),
            Self::Access => {
                let time = time.strftime("%d/%b/%Y:%T +0000");
                writeln!(
                    out,
                    r#"192.0.2.{host} - - [{time}] "GET /{name} HTTP/1.1" 200 {ms} "-" "{text}""#
                )
            }
            Self::Text => writeln!(
                out,
                "{time:.3} ERROR {name} on edge-{host} after {ms} ms: {text}"
            ),
            Self::Otlp => {
                let string = |text: &str| field(1, text.as_bytes());
                let attribute = [field(1, b"host"), field(2, &string(&host.to_string()))].concat();
                let time = [&[1 << 3 | 1][..], &(millis * 1_000_000).to_le_bytes()].concat();
                let record = [
                    time,
                    field(3, name.as_bytes()),
                    field(5, &string(&text)),
                    field(6, &attribute),
                ];
                out.write_all(&field(2, &record.concat()))
            }
        }
    }
}

/// A protobuf field that has a length.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let (mut out, mut len) = (vec![number << 3 | 2], bytes.len());
    while len >= 0x80 {
        out.push(len as u8 | 0x80);
        len >>= 7;
    }
    [&out, &[len as u8][..], bytes].concat()
}
