//! Values from JSON text and back.

use std::fmt;

use jiter::{Jiter, Peek};
use serde::{Serialize, Serializer};

use super::{Object, Text, Value};

/// jiter skips no deeper, and a document must read the same whichever of its fields are skipped.
pub const MAX_NESTING: usize = 200;

impl Value {
    pub fn from_json(text: &[u8]) -> Option<Value> {
        let mut jiter = Jiter::new(text);
        let first = jiter.peek().ok()?;
        let value = read(&mut jiter, first, 0)?;
        jiter.finish().ok().map(|()| value)
    }

    /// A stored value: JSON if it parses, whatever its flags, and otherwise binary.
    pub fn from_stored(bytes: &[u8]) -> Value {
        Value::from_json(bytes).unwrap_or_else(|| Value::Binary(bytes.into()))
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, self).expect("every value has a JSON form");
    }
}

fn read(jiter: &mut Jiter, first: Peek, depth: usize) -> Option<Value> {
    Some(match first {
        Peek::String => jiter.known_str().ok()?.into(),
        Peek::Null => jiter.known_null().map(|()| Value::Null).ok()?,
        Peek::True | Peek::False => jiter.known_bool(first).ok()?.into(),
        Peek::Array | Peek::Object if depth > MAX_NESTING => return None,
        Peek::Array => {
            let (mut items, mut next) = (Vec::new(), jiter.known_array().ok()?);
            while let Some(first) = next {
                items.push(read(jiter, first, depth + 1)?);
                next = jiter.array_step().ok()?;
            }
            items.into()
        }
        Peek::Object => {
            let (mut members, mut next) = (Vec::new(), jiter.known_object().ok()?.map(Text::from));
            while let Some(name) = next {
                let first = jiter.peek().ok()?;
                members.push((name, read(jiter, first, depth + 1)?));
                next = jiter.next_key().ok()?.map(Text::from);
            }
            Object::from_iter(members).into()
        }
        _ => {
            let digits = str::from_utf8(jiter.known_number_bytes(first).ok()?).ok()?;
            let exact = digits.parse().map(Value::Int);
            exact
                .or_else(|_| digits.parse::<f64>().map(Value::from))
                .ok()?
        }
    })
}

/// Sets each of `values` to the top-level member with that one of `names`, skipping the others.
/// All are MISSING unless `document` is a JSON object.
#[inline]
pub fn read_fields(document: &[u8], names: &[Text], values: &mut [Value]) {
    let mut read_all = || {
        values.fill(Value::Missing);
        let mut jiter = Jiter::new(document);
        // Skipping does not check it.
        str::from_utf8(document).ok()?;
        (jiter.peek().ok()? == Peek::Object).then_some(())?;
        let mut next = jiter.next_object_bytes().ok()?;
        while let Some(name) = next {
            let has_escape = name.contains(&b'\\');
            let wanted = names.iter().position(|wanted| match has_escape {
                false => wanted.as_bytes() == name,
                true => unescape(name).is_some_and(|name| name == *wanted),
            });
            let first = jiter.peek().ok()?;
            match wanted {
                Some(index) => values[index] = read(&mut jiter, first, 1)?,
                None => jiter.known_skip(first).ok()?,
            }
            next = jiter.next_key_bytes().ok()?;
        }
        jiter.finish().ok()
    };
    if read_all().is_none() {
        values.fill(Value::Missing);
    }
}

fn unescape(name: &[u8]) -> Option<Text> {
    Jiter::new(&[b"\"", name, b"\""].concat())
        .next_str()
        .ok()
        .map(Text::from)
}

/// Writes `new`, which was made from `old`, which was read from `text`. What has not changed keeps
/// its text, so an update loses neither the order of members nor the digits of long numbers.
pub fn rewrite(text: &[u8], old: &Value, new: &Value, out: &mut Vec<u8>) {
    let start = out.len();
    if rewrite_parts(text, old, new, out).is_none() {
        out.truncate(start);
        new.write_json(out);
    }
}

fn rewrite_parts(text: &[u8], old: &Value, new: &Value, out: &mut Vec<u8>) -> Option<()> {
    let mut jiter = Jiter::new(text);
    let next_text = |jiter: &mut Jiter| {
        jiter.peek().ok()?;
        let start = jiter.current_index();
        jiter
            .next_skip()
            .ok()
            .map(|()| &text[start..jiter.current_index()])
    };
    let start = out.len();
    let separate = |out: &mut Vec<u8>| out.extend((out.len() > start + 1).then_some(b','));
    match (old, new) {
        _ if old == new => out.extend_from_slice(text),
        (Value::Object(old), Value::Object(new)) => {
            let begin_member = |name: &Text, out: &mut Vec<u8>| {
                separate(out);
                Value::from(name.clone()).write_json(out);
                out.push(b':');
            };
            out.push(b'{');
            let mut next = jiter.next_object().ok()?.map(Text::from);
            while let Some(name) = next {
                let text = next_text(&mut jiter)?;
                if let Some(value) = new.get(&name) {
                    begin_member(&name, out);
                    rewrite(text, old.get(&name)?, value, out);
                }
                next = jiter.next_key().ok()?.map(Text::from);
            }
            for (name, value) in new.iter().filter(|(name, _)| old.get(name).is_none()) {
                begin_member(name, out);
                value.write_json(out);
            }
            out.push(b'}');
        }
        (Value::Array(old), Value::Array(new)) => {
            let (mut texts, mut next) = (Vec::new(), jiter.next_array().ok()?);
            while next.is_some() {
                texts.push(next_text(&mut jiter)?);
                next = jiter.array_step().ok()?;
            }
            // Items may have moved, so each is looked for by its value first.
            let known: foldhash::HashMap<_, _> = old.iter().zip(&texts).collect();
            out.push(b'[');
            for (index, item) in new.iter().enumerate() {
                separate(out);
                match (known.get(item), old.get(index).zip(texts.get(index))) {
                    (_, Some((old, text))) if old == item => out.extend_from_slice(text),
                    (Some(text), _) => out.extend_from_slice(text),
                    (None, Some((old, text))) => rewrite(text, old, item, out),
                    (None, None) => item.write_json(out),
                }
            }
            out.push(b']');
        }
        _ => return None,
    }
    Some(())
}

/// What JSON has no form for is written as Couchbase writes it.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Missing | Value::Null => serializer.serialize_unit(),
            Value::Bool(truth) => truth.serialize(serializer),
            Value::Int(number) => number.serialize(serializer),
            Value::Float(number) if number.is_nan() => "NaN".serialize(serializer),
            Value::Float(f64::INFINITY) => "+Infinity".serialize(serializer),
            Value::Float(f64::NEG_INFINITY) => "-Infinity".serialize(serializer),
            Value::Float(number) => number.serialize(serializer),
            Value::Text(text) => text.as_str().serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter()),
            Value::Object(members) => {
                serializer.collect_map(members.iter().map(|(name, value)| (name.as_str(), value)))
            }
            Value::Binary(bytes) => format!("<binary ({} b)>", bytes.len()).serialize(serializer),
        }
    }
}

/// As JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
