//! Any input gives the same records however it is cut into reads. Only JSON is accepted, under a
//! key that reads back as its series, and an object is never refused for its syntax. Every other
//! format makes JSON objects, at rising positions.

use jiff::Timestamp;
use tallyd::events::input::{
    Bookmark, Classifier, Decoded, Decoder, Format, Options, Position, Splitter, TypeSource,
    parse_zone,
};
use tallyd::events::one_line;
use tallyd::model::event_key::{EventType, Series, split_counter_key};

use super::shared::{each_of, is_json, pieces};

fn split<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Vec<(Position, Result<Vec<u8>, String>)> {
    let mut splitter = Splitter::default();
    let mut records = Vec::new();
    for piece in pieces.chain([&[][..]]) {
        splitter.feed(piece);
        while let Some((position, record)) = splitter.next_record() {
            records.push((position, record.map(Vec::from).map_err(|f| f.to_string())));
        }
    }
    records
}

fn classify(record: &[u8]) {
    let classifier = Classifier {
        type_source: TypeSource::Field("type".into()),
        time_field: Some("at.time".into()),
        zone: parse_zone("Europe/Berlin").unwrap(),
    };
    match classifier.series(record, Timestamp::UNIX_EPOCH) {
        Ok(series) => {
            let line = one_line::json(record).expect("JSON");
            assert!(is_json(line.as_bytes()) && !line.contains(['\r', '\n']));
            let keys = series.keys();
            assert!(keys.event(u64::MAX).len() <= 250);
            let (spelling, hour) = split_counter_key(keys.counter().as_bytes()).expect("a counter");
            let event_type = EventType::verbatim(spelling);
            assert!(event_type.follows_escape());
            assert_eq!(Series { event_type, hour }, series);
        }
        Err(complaint) => assert!(!complaint.to_string().contains(char::is_control)),
    }
}

/// Each record's position, and its event unless it was rejected.
fn decode<'a>(
    options: &Options,
    pieces: impl Iterator<Item = &'a [u8]>,
) -> Vec<(Position, Option<Vec<u8>>)> {
    let (mut decoder, mut records) = (Decoder::new(options, Bookmark::default()), Vec::new());
    for piece in pieces.chain([&[][..]]) {
        decoder.feed(piece, Timestamp::UNIX_EPOCH);
        while let Some((position, decoded)) = decoder.next_record() {
            let event = match decoded {
                Decoded::Event(_, json) => {
                    assert!(json.starts_with(b"{") && is_json(json));
                    Some(json.to_vec())
                }
                // Its time is a neighbour's, which at the top depends on the first piece.
                Decoded::Unparsed(_, json) => {
                    assert!(is_json(json));
                    Some(Vec::new())
                }
                Decoded::Rejected(cause) => {
                    assert!(!cause.to_string().contains(char::is_control));
                    None
                }
            };
            records.push((position, event));
        }
    }
    records
}

/// Returns how many events they made.
fn decode_in_each_format(input: &[u8]) -> usize {
    use Format::*;
    let mut made = 0;
    for format in [Json, Csv, Logfmt, Syslog, Access, Text] {
        let options = Options {
            format,
            type_source: None,
            time_field: (format == Text).then(|| "time".into()),
            time_format: None,
            zone: parse_zone("+02:00").unwrap(),
            keeps_unparsed: format == Json || input.len().is_multiple_of(2),
        };
        assert_ne!(format.likelier(input), Some(format));
        let records = decode(&options, input.chunks(usize::MAX));
        assert_eq!(records, decode(&options, pieces(input)));
        let events = records.iter().filter(|(_, event)| event.is_some());
        made += events.clone().filter(|it| it.1 != Some(Vec::new())).count();
        assert!(events.is_sorted_by(|(a, _), (b, _)| a.offset < b.offset));
    }
    made
}

pub fn check(input: &[u8]) -> bool {
    let events = decode_in_each_format(input);
    let records = split(input.chunks(usize::MAX));
    assert_eq!(records, split(pieces(input)));
    if let Ok(serde_json::Value::Object(_)) = serde_json::from_slice(input) {
        assert!(matches!(&records[..], [(_, Ok(record))] if record == input.trim_ascii()));
    }
    for record in records.iter().flat_map(|(_, record)| record) {
        classify(record);
    }
    // Reaches the parsers of types and times without having to get through JSON's.
    let text = String::from_utf8_lossy(input);
    for (kind, time) in [(&*text, "1435000000"), ("Boot", &*text)] {
        let record = serde_json::json!({"type": kind, "at": {"time": time}});
        classify(record.to_string().as_bytes());
    }
    events > 0
}

pub fn seeds() -> Vec<Vec<u8>> {
    each_of(&[
        "{\"type\":\"Boot\",\"at\":{\"time\":1435000000.5}}\n{\"type\":\"a b\",\n \"at.time\":\"x\"}",
        "[{\"type\":\"A\",\"time\":\"2015-06-22T16:04:00Z\"}, {\"type\":\"\\u0061\"}]",
        "sep=;\ntype;time;n\r\nA;2015-06-22 16:04:00;\"1\"\"\n2\"\r\n",
        "level=info time=2015-06-22T16:04:00Z msg=\"a \\\"b\\\"\" n=1\n",
        "<34>Dec 31 10:00:01 box su[7]: no\n<165>1 2003-10-11T22:14:15Z box app 8 - [a b=\"c\"] up\n",
        "::1 - - [10/Mar/2024:13:41:20 +0300] \"GET / HTTP/1.1\" 200 5 \"-\" \"curl\"\n",
        "2015-06-22 16:59:59,747 - ERROR - down\n  at line 1\n",
    ])
}
