//! A value is the same after it has gone between nodes, and after it has been a key of an index or
//! a view. Those keys sort as the values do.
//!
//! The input is two values as nodes send them, and is also tried as a key.

use tallyd::cluster::command::encode;
use tallyd::query::Value;

use super::shared::{DOCUMENT, is_json, recoded};

fn key_of(value: &Value) -> Vec<u8> {
    let mut key = Vec::new();
    value.write_sort_key(&mut key);
    key
}

/// As a statement would have made it, with one form for each number.
fn usual(value: &Value) -> Value {
    match value {
        Value::Uint(number) => i128::from(*number).into(),
        Value::Float(number, _) => (*number).into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(usual)).into(),
        Value::Object(members) => Value::Object(
            members
                .iter()
                .map(|(name, it)| (name.clone(), usual(it)))
                .collect(),
        ),
        other => other.clone(),
    }
}

pub fn check(input: &[u8]) -> bool {
    if let Some(value) = Value::take_sort_key(&mut { input }) {
        assert_eq!(Value::take_sort_key(&mut &key_of(&value)[..]), Some(value));
    }
    let Some(encoded) = recoded::<[Value; 2]>(input) else {
        return false;
    };
    let [a, b] = postcard::from_bytes::<[Value; 2]>(&encoded)
        .unwrap()
        .each_ref()
        .map(usual);
    assert_eq!(key_of(&a).cmp(&key_of(&b)), a.cmp(&b));
    assert!(is_json(a.to_string().as_bytes()));
    if let Ok(a) = a.checked() {
        assert_eq!(Value::take_sort_key(&mut &key_of(&a)[..]), Some(a));
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    let pairs = [
        [
            DOCUMENT,
            r#"{"a": {"b": [1, "x\u0000"]}, "e": true, "a.b": null}"#,
        ],
        ["9007199254740993", "9007199254740992.5"],
        ["18446744073709551615", "1.8446744073709552e19"],
        ["[-0.1, 1e999]", "not JSON"],
    ];
    let encoded = |pair: [&str; 2]| encode(&pair.map(|it| Value::from_stored(it.as_bytes())));
    pairs.map(encoded).into()
}
