//! Every reader of JSON accepts what `serde_json` does, and finds the same values in it.
//!
//! The input is documents with a NUL between them, since an outline guesses from the one before.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use tallyd::model::json::{Form, Leads, Outline, Quoted, Span, depth};
use tallyd::model::xattrs;
use tallyd::query::value::{Text, read_fields};
use tallyd::query::{Budget, Value};

use super::shared::{DOCUMENT, each_of, is_json};

const WANTED: [&str; 3] = ["a", "e", "é"];

/// `None` for an object with a name that `serde_json` cannot convert, too.
fn members(text: &[u8]) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_slice(text).ok()
}

fn check_span(outline: &Outline, text: &[u8], span: Span, expected: &RawValue) {
    let written = &text[span.range()];
    assert_eq!(written, expected.get().as_bytes());
    match span.form {
        Form::PlainText => assert!(written.is_ascii() && !written.contains(&b'\\')),
        Form::Digits => assert!(expected.get().parse::<i64>().unwrap() > 0),
        Form::Array => {
            let mut elements = span.elements().unwrap();
            for element in serde_json::from_slice::<Vec<&RawValue>>(written).unwrap() {
                check_span(
                    outline,
                    text,
                    outline.next_element(&mut elements).unwrap(),
                    element,
                );
            }
            assert!(outline.next_element(&mut elements).is_none());
        }
        Form::Object => {
            for (name, member) in members(written).unwrap() {
                check_span(
                    outline,
                    text,
                    outline.member(span, &name, text).unwrap(),
                    member,
                );
            }
        }
        Form::Other => assert!(!matches!(written[0], b'[' | b'{')),
    }
}

fn check_outline(text: &[u8], outline: &mut Outline, leads: &mut Leads) {
    let number_of = |name: Quoted| WANTED.iter().position(|it| name.spells(it));
    // With no room to spare, so that a sanitizer sees a read past the padding.
    let padded = [text, &Outline::PADDING].concat().into_boxed_slice();
    let is_object = is_json(text) && text.trim_ascii().starts_with(b"{");
    if outline
        .read(&padded, leads, (WANTED.len(), &number_of))
        .is_none()
    {
        return assert!(!is_object || depth(text) > Some(16) || text.contains(&b'\\'));
    }
    assert!(is_object);
    for (members, (name, span)) in members(text).iter().flat_map(|it| {
        WANTED
            .iter()
            .zip(&outline.fields)
            .map(move |field| (it, field))
    }) {
        assert_eq!(span.is_some(), members.contains_key(*name));
        span.inspect(|&span| check_span(outline, text, span, members[*name]));
    }
}

/// `serde_json` reads the last digit of a float inexactly, so Rust's parser is the judge of those.
fn assert_same(value: &Value, expected: &RawValue) {
    let text = expected.get();
    match value {
        Value::Array(items) => {
            let expected: Vec<&RawValue> = serde_json::from_str(text).unwrap();
            assert_eq!(items.len(), expected.len());
            items
                .iter()
                .zip(expected)
                .for_each(|(item, it)| assert_same(item, it));
        }
        Value::Object(found) => {
            let expected = members(text.as_bytes()).unwrap();
            assert_eq!(found.len(), expected.len());
            expected
                .iter()
                .for_each(|(name, it)| assert_same(&value.member(name), it));
        }
        Value::Text(found) => assert_eq!(found, &serde_json::from_str::<String>(text).unwrap()),
        Value::Int(_) | Value::Uint(_) | Value::Float(..) => {
            assert_eq!(value.as_f64(), text.parse().ok());
        }
        other => assert_eq!(other.to_string(), text),
    }
}

fn check_value(text: &[u8]) {
    let value = Value::from_json(text);
    assert_eq!(value.is_some(), is_json(text));
    let (value, mut fields) = (value.unwrap_or_default(), WANTED.map(|_| Value::Missing));
    let budget = Budget::unlimited();
    read_fields(
        text,
        &WANTED.map(Text::from),
        &mut fields,
        &mut budget.account(),
    )
    .unwrap();
    assert_eq!(fields, WANTED.map(|name| value.member(name)));
    if serde_json::from_slice::<serde_json::Value>(text).is_ok() {
        assert_same(&value, serde_json::from_slice(text).unwrap());
        assert_eq!(Value::from_json(value.to_string().as_bytes()), Some(value));
    }
}

pub fn check(input: &[u8]) -> bool {
    let (mut outline, mut leads) = (Outline::default(), Leads::default());
    for text in input.split(|&byte| byte == 0) {
        assert_eq!(depth(text).is_some(), is_json(text));
        check_outline(text, &mut outline, &mut leads);
        check_value(text);
        if xattrs::is_storable(text) {
            assert!(xattrs::is_storable(xattrs::as_object(
                &xattrs::system_part(text)
            )));
        }
    }
    input.split(|&byte| byte == 0).all(is_json)
}

pub fn seeds() -> Vec<Vec<u8>> {
    each_of(&[
        &[DOCUMENT; 2].join("\0"),
        "{\"a\":\"plain text of over sixteen bytes\",\"e\":123456789012345678}\0{\"a\":\"\\n\",\"e\": 1234567890123456789}",
        r#"{"\u00e9": {"é": ["\ud83d\ude00", -0.0e+1, true]}, "_x": 18446744073709551615, "a": 1, "a": {}}"#,
        r#"{"a name that is longer than any lead that is kept" : [[[[[[[[[[[[[[[false]]]]]]]]]]]]]]]}"#,
        r#"["\ud800", 1e999, 0.1000000000000000000001]"#,
    ])
}
