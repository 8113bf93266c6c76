//! Turns a stored value into one line of JSON that is safe on a terminal.

use serde::de::IgnoredAny;

/// The value with the same tokens on one line, or `None` if it is not JSON.
pub fn json(value: &[u8]) -> Option<String> {
    let text = str::from_utf8(value).ok()?;
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    Some(flatten(text.trim_ascii()))
}

/// Any value as a JSON string.
pub fn string(value: &[u8]) -> String {
    flatten(&serde_json::Value::from(String::from_utf8_lossy(value)).to_string())
}

/// Valid JSON has line breaks only between tokens, so strings need no tracking.
fn flatten(json: &str) -> String {
    // This has no early exit, so that it is vectorized.
    if (json.bytes()).fold(true, |is_plain, byte| {
        is_plain & matches!(byte, b' '..=b'~')
    }) {
        return json.to_owned();
    }
    let mut line = String::with_capacity(json.len());
    for c in json
        .split(['\n', '\r'])
        .map(str::trim_ascii)
        .flat_map(str::chars)
    {
        match c {
            // JSON allows these controls raw in a string, and terminals obey them.
            '\u{7f}'..='\u{9f}' => line += &format!("\\u{:04x}", u32::from(c)),
            _ => line.push(c),
        }
    }
    line
}
