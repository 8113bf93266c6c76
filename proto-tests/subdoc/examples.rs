//! The limits, and the input that the model cannot hold.

use tallyd::engine::subdoc::Fault::{self, *};
use tallyd::engine::subdoc::Operation::{self, *};
use tallyd::engine::subdoc::{Document, Lookup, Spec};

fn get(text: impl AsRef<[u8]>, path: &str) -> Result<String, Fault> {
    let found = Document::new(text.as_ref()).look_up(Lookup::Get, path.as_bytes())?;
    Ok(String::from_utf8(found.into()).unwrap())
}

fn change(text: &str, operation: Operation, path: &str, value: &str) -> Result<String, Fault> {
    let spec = Spec {
        operation,
        path: path.as_bytes(),
        value: value.as_bytes(),
        create_parents: true,
    };
    let outcome = super::run(text, &[spec]);
    outcome.map(|(new, _)| new).map_err(|failure| failure.fault)
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn a_document_must_be_json_to_its_end() {
    let broken: [&[u8]; 6] = [
        b"",
        b"{\"a\":1",
        b"{\"a\":1} x",
        b"{\"a\":1,}",
        b"{\"a\":1,\"b\":NaN}",
        b"{\"a\":1,\"b\":\"\xff\"}",
    ];
    for text in broken {
        assert_eq!(get(text, "a"), Err(NotJson), "{}", text.escape_ascii());
    }
    assert_eq!(change("{", SetWhole, "", "[1]").unwrap(), "[1]");
    assert_eq!(change("{}", SetWhole, "", "[1").unwrap(), "[1");
}

#[test]
fn huge_numbers_and_lone_surrogates_are_json() {
    let text = format!(r#"{{"\ud83d":1e999,"n":{},"a":1}}"#, "9".repeat(5000));
    let expected = text.replace(r#""a":1"#, r#""a":2"#);
    assert_eq!(change(&text, Counter, "a", "1"), Ok(expected));
    assert_eq!(change(&text, Counter, "n", "1"), Err(NumberTooBig));
}

#[test]
fn the_last_of_a_repeated_name_counts() {
    assert_eq!(get(r#"{"a":1,"a":{"b":2}}"#, "a.b").unwrap(), "2");
}

#[test]
fn malformed_paths_are_refused() {
    let paths = r#". a. .a a..b a[ a[] a[x] a[-2] a[+1] a] a[0]b `a a\ a\x a":1,"b"#;
    for path in paths.split(' ') {
        assert_eq!(get("{}", path), Err(PathInvalid), "{path}");
    }
    assert_eq!(get("[]", "[99999999999999999999]"), Err(PathNotFound));
}

#[test]
fn nothing_nests_deeper_than_32() {
    assert_eq!(get(nested(32), &"[0]".repeat(31)).unwrap(), "[]");
    assert_eq!(get(nested(33), "[0]"), Err(DocumentTooDeep));
    assert_eq!(get(nested(1_000_000), "[0]"), Err(DocumentTooDeep));

    let path = |steps| vec!["a"; steps].join(".");
    let deepest = change("{}", Upsert, &path(32), "1").unwrap();
    assert_eq!(get(&deepest, &path(32)).unwrap(), "1");
    assert_eq!(get(&deepest, &path(33)), Err(PathTooDeep));
    assert_eq!(change("{}", Upsert, &path(32), "[]"), Err(ValueTooDeep));
    assert_eq!(change("{}", Append, &path(32), "1"), Err(ValueTooDeep));
    assert_eq!(change("[]", Append, "", &nested(31)), Ok(nested(32)));
    assert_eq!(change("[]", Append, "", &nested(32)), Err(ValueTooDeep));
}
