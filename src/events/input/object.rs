//! Builds the JSON object that a row or a line becomes.

use std::borrow::Cow;

use serde::Serialize;

use crate::model::json::Reader;

/// A longer whole number is an id, which readers that use doubles would round.
const MAX_WHOLE_DIGITS: usize = 15;
/// As many as a double is ever printed with.
const MAX_DIGITS: usize = 17;

#[derive(Default)]
pub struct Object {
    json: Vec<u8>,
    /// The type that the record suggests for itself, or nothing.
    event_type: String,
}

impl Object {
    pub fn start(&mut self) {
        self.json.clear();
        self.json.push(b'{');
        self.event_type.clear();
    }

    pub fn add(&mut self, name: &str, value: impl Serialize) {
        self.name(name);
        self.write(value);
    }

    /// Adds nothing for `None`.
    pub fn add_some(&mut self, name: &str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.add(name, value);
        }
    }

    /// Adds a number or a boolean if `text` is one and would come back unharmed, or else a string.
    pub fn add_inferred(&mut self, name: &str, text: &str) {
        match text.trim_ascii() {
            "true" | "TRUE" | "True" => self.add(name, true),
            "false" | "FALSE" | "False" => self.add(name, false),
            number if is_quantity(number) => {
                self.name(name);
                self.json.extend_from_slice(number.as_bytes());
            }
            _ => self.add(name, text),
        }
    }

    /// Takes the value for the type if the field is named as types are, or levels for want of one.
    pub fn consider_as_type(&mut self, name: &str, value: &str) {
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        let is_level = || is("level") || is("lvl") || is("severity");
        if !value.is_empty() && (is("type") || self.event_type.is_empty() && is_level()) {
            self.suggest_type(value);
        }
    }

    pub fn suggest_type(&mut self, name: &str) {
        name.clone_into(&mut self.event_type);
    }

    pub fn suggested_type(&self) -> Option<&str> {
        Some(&*self.event_type).filter(|name| !name.is_empty())
    }

    pub fn finish(&mut self) {
        self.json.push(b'}');
    }

    pub fn json(&self) -> &[u8] {
        &self.json
    }

    fn name(&mut self, name: &str) {
        if self.json.len() > 1 {
            self.json.push(b',');
        }
        self.write(name);
        self.json.push(b':');
    }

    fn write(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut self.json, &value).expect("it has a JSON form");
    }
}

/// JSON's grammar leaves out `007` and `+49`. An exponent needs its sign, as programs print it,
/// since `12e34` is more often part of a hash.
pub fn is_quantity(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "+0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let significant = match whole {
        "0" => fraction.trim_start_matches('0').len(),
        _ => whole.len() + fraction.len(),
    };
    Reader::new(text.as_bytes()).number() == Some(text.as_bytes())
        && matches!(exponent.as_bytes(), [b'+' | b'-', _] | [b'+' | b'-', _, _])
        && whole.len() <= MAX_WHOLE_DIGITS
        && significant <= MAX_DIGITS
}

/// Undoes the backslash escapes of C, which nginx, Apache and Go write. Others stay as they are.
pub fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while let [first, ..] = *rest {
        let mut coded = [0];
        let (byte, len) = match *rest {
            [b'\\', byte @ (b'"' | b'\\'), ..] => (byte, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'x', high, low, ..]
                if hex::decode_to_slice([high, low], &mut coded).is_ok() =>
            {
                (coded[0], 4)
            }
            _ => (first, 1),
        };
        bytes.push(byte);
        rest = &rest[len..];
    }
    // Bytes that are no text are better left escaped than replaced.
    String::from_utf8(bytes).map_or(text.into(), Cow::Owned)
}
