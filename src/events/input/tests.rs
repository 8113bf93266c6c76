//! What each format makes of its input, however that is cut into pieces or interrupted.

use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use super::*;

/// In the hour 2025010106.
const NOW: Timestamp = Timestamp::constant(1_735_711_200, 0);

fn options(format: Format) -> Options {
    Options {
        format,
        type_source: None,
        time_field: None,
        time_format: None,
        zone: parse_zone("UTC").unwrap(),
        keeps_unparsed: false,
    }
}

/// Each record's position, its `TYPE::HOUR` or `!LINE`, and its event or cause.
fn drain(decoder: &mut Decoder, found: &mut Vec<(Position, String, Value)>) {
    while let Some((at, decoded)) = decoder.next_record() {
        found.push(match decoded {
            Decoded::Event(series, json) | Decoded::Unparsed(series, json) => {
                let series = series.keys().counter().replace("::counter", "");
                (at, series, serde_json::from_slice(json).unwrap())
            }
            Decoded::Rejected(cause) => (at, format!("!{}", at.line), cause.to_string().into()),
        });
    }
}

fn decode(options: &Options, input: impl AsRef<[u8]>) -> Value {
    let input = input.as_ref();
    let finish = |mut decoder: Decoder, pieces: &mut dyn Iterator<Item = &[u8]>| {
        let mut found = Vec::new();
        for piece in pieces.chain([&[][..]]) {
            decoder.feed(piece, NOW);
            drain(&mut decoder, &mut found);
        }
        found
    };
    let new = |bookmark| Decoder::new(options, bookmark);
    let whole = finish(new(Bookmark::default()), &mut [input].into_iter());
    let (mut decoder, mut found) = (new(Bookmark::default()), Vec::new());
    for (index, byte) in input.chunks(1).enumerate() {
        decoder.feed(byte, NOW);
        drain(&mut decoder, &mut found);
        // What a restart here sends again is passed over by its position.
        if index % 7 == 0 || index + 1 == input.len() {
            let saved = serde_json::to_vec(&decoder.bookmark()).unwrap();
            let bookmark: Bookmark = serde_json::from_slice(&saved).unwrap();
            let rest = &input[bookmark.position.offset as usize..];
            let mut all = finish(new(bookmark), &mut rest.chunks(64));
            all.retain(|record| !found.contains(record));
            assert_eq!(
                [&found[..], &all].concat(),
                whole,
                "restarted after {index}"
            );
        }
    }
    (whole
        .into_iter()
        .map(|(_, series, event)| json!([series, event])))
    .collect()
}

#[test]
fn spreadsheets_spellings_give_the_same_rows() {
    let expected = json!([
        ["a::2025010106", {"Type": "a", "n": 1, "note": "x, \"y\";\nz"}],
        ["csv::2025010106", {"Type": null, "n": -2.5, "note": "é"}],
    ]);
    let commas = "Type,n,note\na,1,\"x, \"\"y\"\";\nz\"\n,-2.50,é";
    let semicolons = "Type;n;note\r\na;1;\"x, \"\"y\"\";\nz\"\r\n;-2,50;é\r\n";
    for input in [
        commas,
        semicolons,
        &format!("\u{feff}sep=;\r\n{semicolons};;\r\n"),
        &format!("Report\n\nJune\n{commas}\n\u{feff}Type,n,note\n"),
        &format!("Report,,\n,,\n{commas}"),
        "Type\tn\tnote\t\ra\t\"1\"\t\"x, \"\"y\"\";\nz\"\t\r\t-2.50\té\t\r",
    ] {
        assert_eq!(decode(&options(Format::Csv), input), expected, "{input:?}");
    }
}

#[test]
fn a_cell_is_a_number_only_if_that_does_it_no_harm() {
    let texts = [
        "007",
        "+49",
        "1234567890123456",
        "12e3",
        "1.",
        ".5",
        "1.2.3",
        "1,5",
        "NaN",
    ];
    let input = format!(
        "v\n0\n-7\n123456789012345\n0.30000000000000004\nTRUE\n\"{}\"",
        texts.join("\"\n\"")
    );
    let mut expected = vec![
        json!(0),
        json!(-7),
        json!(123456789012345u64),
        json!(0.1 + 0.2),
        json!(true),
    ];
    expected.extend(texts.map(Value::from));
    let rows = decode(&options(Format::Csv), input);
    let values: Vec<_> = (rows.as_array().unwrap().iter())
        .map(|row| row[1]["v"].clone())
        .collect();
    assert_eq!(values, expected);
}

#[test]
fn a_spreadsheets_numbers_are_read_or_left_alone_and_its_serial_dates_refused() {
    let options = Options {
        time_field: Some("t".into()),
        ..options(Format::Csv)
    };
    let rows = decode(
        &options,
        "t;a;b;c;d\n1434988800;1,25E+01; 7 ;1,234;0,125\n42177,7;;;;",
    );
    let cells = json!({"t": 1434988800, "a": 12.5, "b": 7, "c": "1,234", "d": 0.125});
    assert_eq!(rows[0][1], cells);
    assert!(
        rows[1][1]
            .as_str()
            .unwrap()
            .contains("format the column as a date")
    );
}

#[test]
fn a_bad_row_costs_only_itself() {
    let rows = decode(
        &options(Format::Csv),
        b"a,a,\n1,2,3,4\nTotal\n1,\xe9\n1,\"open\n5,6,7\n8,9",
    );
    let expected = json!([
        ["!2", "the header on line 1 names 3 columns, but this row has 4"],
        ["!3", "the header on line 1 names 3 columns, but this row has 1"],
        ["!4", "the row is not UTF-8; save it as \"CSV UTF-8\", or give --encoding, such as windows-1252"],
        ["!5", "a quote is never closed"],
        ["csv::2025010106", {"a": 5, "a_2": 6, "column_3": 7}],
        ["csv::2025010106", {"a": 8, "a_2": 9}],
    ]);
    assert_eq!(rows, expected);
}

#[test]
fn logfmt_has_quotes_escapes_and_bare_keys() {
    let input = "\0\0level=warn msg=\"a \\\"b\\\"\\n\\u00e9\" n=12 id=\"12\" url=/?a=b empty= on\r\n\n\
        type=Boot level=info e=\"\\x1b\" s=\"\"\npanic: oh no\na=\"open";
    let expected = json!([
        ["warn::2025010106", {"level": "warn", "msg": "a \"b\"\né", "n": 12, "id": "12", "url": "/?a=b", "empty": "", "on": true}],
        ["Boot::2025010106", {"type": "Boot", "level": "info", "e": "\u{1b}", "s": ""}],
        ["!4", "expected logfmt's key=value pairs"],
        ["!5", "expected logfmt's key=value pairs"],
    ]);
    assert_eq!(decode(&options(Format::Logfmt), input), expected);
}

#[test]
fn syslog_is_read_in_each_of_its_forms() {
    let input = r#"<34>Dec 31 22:14:15 box su: 'su root' failed
Jan  1 05:00:00 box sshd(pam)[19]: -- [a b="c"]
2024-03-10T13:41:20.5+03:00 fe80::1 kernel: [1.5] up
Dec  3 10:00:01 cron[7]: no host
Dec  3 10:00:02 box last message repeated 2 times
<165>1 2003-10-11T22:14:15.003Z box app 8 ID47 [ex@1 iut="3\""] hello
<13>1 - - - - - -
2024-03-10 13:41:20 INFO main: up"#;
    let expected = json!([
        ["su::2024123122", {"facility": "auth", "severity": "crit", "host": "box", "program": "su", "message": "'su root' failed", "time": "2024-12-31T22:14:15Z"}],
        ["sshd(pam)::2025010105", {"host": "box", "program": "sshd(pam)", "pid": 19, "message": "-- [a b=\"c\"]", "time": "2025-01-01T05:00:00Z"}],
        ["kernel::2024031010", {"host": "fe80::1", "program": "kernel", "message": "[1.5] up", "time": "2024-03-10T10:41:20.5Z"}],
        ["cron::2024120310", {"program": "cron", "pid": 7, "message": "no host", "time": "2024-12-03T10:00:01Z"}],
        ["syslog::2024120310", {"host": "box", "message": "last message repeated 2 times", "time": "2024-12-03T10:00:02Z"}],
        ["app::2003101122", {"facility": "local4", "severity": "notice", "host": "box", "program": "app", "pid": 8, "msgid": "ID47", "data": {"ex@1": {"iut": "3\""}}, "message": "hello", "time": "2003-10-11T22:14:15.003Z"}],
        ["syslog::2003101122", {"facility": "user", "severity": "notice", "message": ""}],
        ["!8", "expected syslog's TIME HOST PROGRAM: MESSAGE"],
    ]);
    assert_eq!(decode(&options(Format::Syslog), input), expected);
}

#[test]
fn access_logs_are_common_combined_or_longer() {
    let input = r#"a.example - jo e [10/Mar/2024:13:41:20 +0300] "GET /a b HTTP/1.0" 304 -
::1 - - [10/Mar/2024:13:41:20 +0000] "POST /\xC3\xA9 HTTP/3.0" 500 12 "-" "say \"hi\"" "10.0.0.1" 0.2
site:443 10.0.0.1 - - [10/Mar/2024:13:41:20 +0000] "\x16\x03\xFF" 400 0 "http://r/" "-"
2024/03/10 13:41:20 [error] 7#7: no"#;
    let time = "2024-03-10T13:41:20Z";
    let expected = json!([
        ["access::2024031010", {"client": "a.example", "user": "jo e", "method": "GET", "path": "/a b", "protocol": "HTTP/1.0", "status": 304, "time": "2024-03-10T10:41:20Z"}],
        ["access::2024031013", {"client": "::1", "method": "POST", "path": "/é", "protocol": "HTTP/3.0", "status": 500, "bytes": 12, "user_agent": "say \"hi\"", "extra": "\"10.0.0.1\" 0.2", "time": time}],
        ["access::2024031013", {"host": "site:443", "client": "10.0.0.1", "request": "\\x16\\x03\\xFF", "status": 400, "bytes": 0, "referer": "http://r/", "time": time}],
        ["!4", "expected an access log's CLIENT - USER [TIME] \"REQUEST\" STATUS BYTES"],
    ]);
    assert_eq!(decode(&options(Format::Access), input), expected);
}

#[test]
fn text_can_be_filed_by_its_own_time_and_level() {
    let (first, second) = ("2024/03/10 13:41:20 [error] 7#7: no", "\tat Main.run");
    let events = [
        json!({"time": "2024/03/10 13:41:20", "level": "ERROR", "message": first}),
        json!({"message": second}),
    ];
    let input = format!("{first}\n{second}");
    let mut options = options(Format::Text);
    let expected = json!([
        ["text::2025010106", events[0]],
        ["text::2025010106", events[1]]
    ]);
    assert_eq!(decode(&options, &input), expected);
    options.type_source = Some(TypeSource::Field("level".into()));
    options.time_field = Some("time".into());
    let expected = json!([
        ["ERROR::2024031013", events[0]],
        ["text::2024031013", events[1]]
    ]);
    assert_eq!(decode(&options, &input), expected);
}

fn keeping() -> Options {
    Options {
        time_field: Some("t".into()),
        keeps_unparsed: true,
        ..options(Format::Json)
    }
}

#[test]
fn each_line_that_does_not_parse_is_kept_beside_its_neighbours() {
    let input = "\0\0{\"type\":\"a\",\"t\":3600}\npanic: no\n\n\tmain.go:5\n{\"t\":1}\n{\"type\":\"a\",\"t\":7200}\n{\"cut";
    let kept = |hour: u8, message: &str, cause: &str| {
        let time = format!("1970-01-01T0{hour}:00:00Z");
        json!([format!("unparsed::197001010{hour}"), {"time": time, "message": message, "unparsed": cause}])
    };
    let expected = json!([
        ["a::1970010101", {"type": "a", "t": 3600}],
        kept(1, "panic: no", "expected a JSON object"),
        kept(1, "\tmain.go:5", "expected a JSON object"),
        kept(1, "{\"t\":1}", "no field \"type\" (name another with --type-field)"),
        ["a::1970010102", {"type": "a", "t": 7200}],
        kept(2, "{\"cut", "the input ends in the middle of this record"),
    ]);
    assert_eq!(decode(&keeping(), input), expected);
}

#[test]
fn a_kept_line_at_the_top_goes_with_the_first_record_and_one_at_the_end_does_not_wait() {
    let (mut decoder, mut found) = (Decoder::new(&keeping(), Bookmark::default()), Vec::new());
    decoder.feed(b"[INFO] up\n{\"type\":\"a\",\"t\":3600}\npanic: no\n", NOW);
    drain(&mut decoder, &mut found);
    let series: Vec<_> = found.iter().map(|(_, series, _)| series).collect();
    assert_eq!(
        series,
        [
            "unparsed::1970010101",
            "a::1970010101",
            "unparsed::1970010101"
        ]
    );
    assert_eq!(found[0].2["message"], "[INFO] up");
}

#[test]
fn a_stretch_that_is_read_again_keeps_its_hour() {
    let options = options(Format::Text);
    let mut first = Decoder::new(&options, Bookmark::default());
    first.feed(b"a\nb\n", NOW);
    let (mut again, mut found) = (Decoder::new(&options, first.bookmark()), Vec::new());
    again.feed(b"a\nb\nc\n", NOW + 5.hours());
    drain(&mut again, &mut found);
    let series: Vec<_> = found.iter().map(|(_, series, _)| series).collect();
    assert_eq!(
        series,
        ["text::2025010106", "text::2025010106", "text::2025010111"]
    );
}

#[test]
fn an_overlong_line_or_row_costs_only_itself() {
    let long = "x".repeat(limits::MAX_RECORD_LEN + 1);
    let wide = ",".repeat(limits::MAX_COLUMNS);
    for (format, bad, cause) in [
        (Format::Text, &long, "20 MiB"),
        (Format::Csv, &wide, "16384 cells"),
    ] {
        let (mut decoder, mut found) = (
            Decoder::new(&options(format), Bookmark::default()),
            Vec::new(),
        );
        for piece in ["a,b\n", bad, "more", "\n1,2\n"] {
            decoder.feed(piece.as_bytes(), NOW);
            drain(&mut decoder, &mut found);
        }
        let [.., (_, rejected, why), (last, _, _)] = &found[..] else {
            panic!("{found:?}");
        };
        assert_eq!((&**rejected, last.line), ("!2", 3));
        assert!(why.as_str().unwrap().contains(cause), "{why}");
    }
}

#[test]
fn each_format_is_recognised_when_another_is_asked_for() {
    let samples = [
        (Format::Json, "{\"a\":1,\"b\":2}\n{\"a\":1,\"b\":2}"),
        (Format::Csv, "time;level\n2024-03-10 13:41:20;INFO"),
        (
            Format::Logfmt,
            "level=info msg=\"a, b\"\nlevel=info msg=\"a, b\"",
        ),
        (Format::Syslog, "Dec 31 10:00:01 box cron[7]: up"),
        (
            Format::Access,
            "::1 - - [10/Mar/2024:13:41:20 +0000] \"GET / HTTP/1.1\" 200 5",
        ),
        (
            Format::Text,
            "2024-03-10 13:41:20,747 INFO main: up\n2024-03-10 13:41:21,747 INFO main: up",
        ),
    ];
    for (actual, sample) in samples {
        for (asked, _) in samples {
            let can_be_read = asked == actual
                || asked == Format::Text
                || (asked, actual) == (Format::Csv, Format::Text);
            let expected = Some(actual).filter(|_| !can_be_read);
            assert_eq!(
                asked.likelier(sample.as_bytes()),
                expected,
                "{asked:?} for {sample}"
            );
        }
    }
    assert_eq!(Format::Json.likelier(b"Starting up\n{\"a\":1}"), None);
}
