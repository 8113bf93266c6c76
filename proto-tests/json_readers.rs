//! Everything that reads JSON accepts the same texts: those of RFC 8259, in UTF-8.

use std::io::{Read, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tallyd::engine::subdoc::Document;
use tallyd::events::input::{Classifier, TypeSource};

use crate::query_service::{POST, send};
use crate::support::{Response, Tallyd, Telnet};

fn valid() -> Vec<Vec<u8>> {
    let short = [
        r#""cut \ud83d""#,
        r#""\ude00\ud83d\u0041\ud83d\ude00""#,
        r#"{"\ud83d":"\u0000\/","":{},"a":1,"a":2}"#,
        "\"\u{7f}\u{feff}\u{ffff}\"",
        "[-0,0e0,1E+2,1e999,-1e-999,18446744073709551616]",
        "[ 1 ,\t2\r\n]",
    ];
    let long = [
        "9".repeat(5000),
        format!("-1.{}e{}", "1".repeat(5000), "9".repeat(30)),
        r#"[{"a":"#.repeat(500) + "1" + &"}]".repeat(500),
    ];
    let texts = short.map(String::from).into_iter().chain(long);
    texts.map(String::into_bytes).collect()
}

fn invalid() -> Vec<Vec<u8>> {
    let texts: &[u8] =
        b"01 1. .5 +1 - 1e 0x1 NaN -Infinity tru True 'a' [1,] [,] [1} {\"a\"} {a:1} \
        {\"a\":1,} \"\\x\" \"\\u12\" \"\\u+123\" \"\t\" \"\xff\" \"\xed\xa0\xbd\" \"\xc3\" \x0c1 \
        \xef\xbb\xbf1 /**/1";
    let deep = "[".repeat(500) + "1," + &"]".repeat(500);
    let texts = texts.split(|&byte| byte == b' ').map(Vec::from);
    texts.chain([deep.into_bytes()]).collect()
}

/// The reply as text, since `serde_json` would not convert all of it.
fn reply(server: &Tallyd, request: &[u8]) -> String {
    let mut text = String::new();
    (send(server, POST, request).read_to_string(&mut text)).unwrap();
    text
}

#[test]
fn every_reader_gives_the_same_verdict() {
    let server = Tallyd::start(&[]);
    let classifier = Classifier {
        type_source: TypeSource::Field("type".into()),
        time_field: None,
        zone: TimeZone::UTC,
    };
    let finds = |condition: &str| {
        let request =
            format!(r#"{{"statement":"SELECT RAW 'found' FROM default d WHERE {condition}"}}"#);
        reply(&server, request.as_bytes()).contains(r#""found""#)
    };
    let valid = valid().into_iter().map(|text| (text, true));
    for (text, is_json) in valid.chain(invalid().into_iter().map(|text| (text, false))) {
        let document = [br#"{"\udead":0,"v":"#, &text[..], br#","type":"T"}"#].concat();
        let mut stream = server.connect();
        let head = format!("set k 0 0 {}\r\n", document.len());
        (stream.write_all(&[head.as_bytes(), &document, b"\r\n"].concat())).unwrap();
        stream.read_exact(&mut [0; b"STORED\r\n".len()]).unwrap();
        let parameter = [
            br#"{"statement":"SELECT RAW $1.type","args":["#,
            &document[..],
            b"]}",
        ];
        let verdicts = [
            ("a field beside it", finds("d.type = 'T'")),
            ("the field", finds("d.v IS VALUED")),
            ("the whole document", finds("IS_OBJECT(d)")),
            (
                "a parameter",
                reply(&server, &parameter.concat()).contains(r#""T""#),
            ),
            ("sub-documents", Document::new(&document).is_json()),
            (
                "ingest",
                classifier.series(&document, Timestamp::now()).is_ok(),
            ),
            (
                "the console",
                (Response::get(&server, "/api/key?key=k", &[]).body).contains(r#""json":{"#),
            ),
        ];
        for (reader, verdict) in verdicts {
            assert_eq!(
                verdict,
                is_json,
                "{reader}: {:.80}",
                text.escape_ascii().to_string()
            );
        }
    }
}

#[test]
fn what_is_too_long_or_deep_to_work_on_is_copied_unchanged() {
    let server = Tallyd::start(&[]);
    let deep = "[".repeat(500) + &"]".repeat(500);
    let document = format!(r#"{{"deep":{deep},"long":{}}}"#, "9".repeat(5000));
    Telnet::to(&server).set("k", &document);
    let copy =
        br#"{"statement":"INSERT INTO default (KEY 'copy', VALUE d) SELECT d FROM default d"}"#;
    assert!(reply(&server, copy).contains("success"));
    assert!(
        Response::get(&server, "/api/key?key=copy", &[])
            .body
            .contains(&document)
    );
}
