//! Values from JSON text and back.

use std::{fmt, io};

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::exact::Exact;
use super::{COLLECTION_OVERHEAD, Object, TEXT_OVERHEAD, Text, Value};
use crate::model::json::{Quoted, Reader};
use crate::query::{Account, Budget, Error, Result};

/// An array or object inside this many others is kept as its text, so that work on values can
/// recurse and the rest of its document can still be queried.
pub const MAX_NESTING: usize = 200;
/// Fewer digits than this cannot overflow an `i64`.
const SHORT_NUMBER: usize = 19;
/// The longest string that a [`Text`] holds without allocating.
pub const INLINE_TEXT: usize = 23;
/// A passing copy of this many bytes is not worth a charge.
const SMALL_COPY: usize = 4096;
/// An array or object starts with room for this many parts.
const USUAL_PARTS: usize = 8;
/// Doubles hold every whole number below this.
pub(super) const MAX_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

impl Value {
    /// For text whose size is no danger. A server reads its clients' with [`Value::parse`].
    pub fn from_json(text: &[u8]) -> Option<Value> {
        Value::parse(text, &mut Budget::unlimited().account()).ok()?
    }

    /// As [`Value::parse_stored`], for bytes whose size is no danger.
    pub fn from_stored(bytes: &[u8]) -> Value {
        Value::parse_stored(bytes, &mut Budget::unlimited().account()).unwrap_or_default()
    }

    /// `None` if it is not JSON. `memory` is charged for each part before it is made.
    pub fn parse(text: &[u8], memory: &mut Account) -> Result<Option<Value>> {
        Builder::run(text, memory, |builder, reader| builder.value(reader, 0))
    }

    /// A stored value: JSON if it parses, whatever its flags, and otherwise binary.
    pub fn parse_stored(bytes: &[u8], memory: &mut Account) -> Result<Value> {
        match Value::parse(bytes, memory)? {
            Some(value) => Ok(value),
            None => (memory.charge(bytes.len())).map(|()| Value::Binary(bytes.into())),
        }
    }

    /// A value that is only fit to be written, and is then written as the JSON in `text`. Its line
    /// breaks become spaces, as a row is printed on one line.
    pub fn unparsed(text: &[u8]) -> Value {
        let on_one_line = |&byte| match byte {
            b'\n' | b'\r' => b' ',
            other => other,
        };
        Value::Binary(text.iter().map(on_one_line).collect())
    }

    /// A number in decimal, perhaps with an exponent.
    #[inline]
    pub fn from_digits(text: &str) -> Option<Value> {
        if let Ok(whole) = text.parse() {
            return Some(Value::Int(whole));
        }
        if let Ok(whole) = text.parse() {
            return Some(Value::Uint(whole));
        }
        let number: f64 = text.parse().ok()?;
        let (value, given) = (Value::from(number), significant_digits(text));
        let is_short = given.len() <= f64::DIGITS as usize && number.abs() < MAX_EXACT;
        let is_printed_alike = || {
            let printed = value.to_string();
            let digits = |text| str::bytes(text).filter(u8::is_ascii_digit);
            digits(given).eq(digits(significant_digits(&printed)))
        };
        if is_short || is_printed_alike() {
            return Some(value);
        }
        let digits = RawValue::from_string(text.to_owned());
        Some(digits.map_or(value, |digits| Value::Float(number, Some(digits.into()))))
    }

    /// The length of what [`Value::write_json`] writes.
    pub fn json_len(&self) -> usize {
        let mut counter = ByteCounter(0);
        serde_json::to_writer(&mut counter, self).expect("every value has a JSON form");
        counter.0
    }

    /// As [`Value::write_json`], where `memory` pays for the capacity of `out`.
    pub fn append_json(&self, out: &mut Vec<u8>, memory: &mut Account) -> Result<()> {
        memory.budget().work_on(self.weight())?;
        memory
            .reserve(out, self.json_len())
            .map(|()| self.write_json(out))
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, self).expect("every value has a JSON form");
    }
}

/// With the decimal point, if it is among them.
fn significant_digits(number: &str) -> &str {
    let before_exponent = number.split(['e', 'E']).next().unwrap_or(number);
    before_exponent.trim_matches(['-', '0', '.'])
}

struct ByteCounter(usize);

impl io::Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes values from a [`Reader`]. Short strings and whole numbers take no memory of their own, so
/// the usual field is read with no charge.
pub(super) struct Builder<'a, 'b> {
    memory: &'a mut Account<'b>,
    /// Why it stopped, if the text is not at fault.
    refusal: Option<Error>,
}

impl<'a, 'b> Builder<'a, 'b> {
    /// `None` unless `read` takes all of `text`.
    #[inline]
    pub fn run<T>(
        text: &[u8],
        memory: &'a mut Account<'b>,
        read: impl FnOnce(&mut Self, &mut Reader) -> Option<T>,
    ) -> Result<Option<T>> {
        let (before, refusal) = (memory.bytes(), None);
        let (mut builder, mut reader) = (Builder { memory, refusal }, Reader::new(text));
        let made = read(&mut builder, &mut reader).filter(|_| reader.finish().is_some());
        if made.is_none() {
            builder.memory.shrink_to(before);
        }
        builder.refusal.map_or(Ok(made), Err)
    }

    /// Reads the next value, which is inside `depth` arrays and objects.
    #[inline]
    pub fn value(&mut self, reader: &mut Reader, depth: usize) -> Option<Value> {
        match reader.peek()? {
            b'"' => self.text(reader.string()?).map(Value::Text),
            b'n' => reader.token("null").map(|()| Value::Null),
            b't' => reader.token("true").map(|()| true.into()),
            b'f' => reader.token("false").map(|()| false.into()),
            b'[' | b'{' if depth == MAX_NESTING => {
                let text = reader.raw_value()?;
                self.charge(text.len() + TEXT_OVERHEAD)?;
                Some(Value::unparsed(text))
            }
            b'[' => self.array(reader, depth + 1),
            b'{' => self.object(reader, depth + 1),
            _ => self.number(reader.number()?),
        }
    }

    #[inline]
    fn text(&mut self, quoted: Quoted) -> Option<Text> {
        let written = quoted.as_written();
        if written.len() > INLINE_TEXT {
            self.charge(written.len() + TEXT_OVERHEAD)?;
            // A string with escapes is decoded first, and then copied.
            if written.len() > SMALL_COPY && written.contains(&b'\\') {
                self.spend(|memory| memory.budget().make_room(written.len()))?;
            }
        }
        Some(Text::new(quoted.text()))
    }

    /// Like [`Builder::value`]. A number goes straight to its place, as copying a value that was
    /// just made stalls the processor.
    #[inline(always)]
    pub fn value_into(
        &mut self,
        reader: &mut Reader,
        depth: usize,
        place: &mut Value,
    ) -> Option<()> {
        if !reader.peek()?.is_ascii_digit() {
            return self.value(reader, depth).map(|value| *place = value);
        }
        let text = reader.number()?;
        match short_integer(text) {
            Some(integer) => *place = Value::Int(integer),
            None => *place = self.number(text)?,
        }
        Some(())
    }

    #[inline]
    fn number(&mut self, text: &[u8]) -> Option<Value> {
        if let Some(integer) = short_integer(text) {
            return Some(Value::Int(integer));
        }
        if text.len() > f64::DIGITS as usize {
            self.charge(text.len() + 2 * TEXT_OVERHEAD)?;
        }
        Value::from_digits(str::from_utf8(text).ok()?)
    }

    fn array(&mut self, reader: &mut Reader, depth: usize) -> Option<Value> {
        let mut items = self.start()?;
        reader.elements(|reader| {
            let item = self.value(reader, depth)?;
            self.push(&mut items, item)
        })?;
        self.finish(items).map(Value::from)
    }

    fn object(&mut self, reader: &mut Reader, depth: usize) -> Option<Value> {
        let mut members = self.start()?;
        reader.members(|reader, name| {
            let member = (self.text(name)?, self.value(reader, depth)?);
            self.push(&mut members, member)
        })?;
        // Sorting the members takes as much again.
        self.spend(|memory| memory.budget().make_room(size_of_val(&members[..])))?;
        Some(Object::from_iter(self.finish(members)?).into())
    }

    fn start<T>(&mut self) -> Option<Vec<T>> {
        let mut parts = Vec::new();
        self.spend(|memory| memory.reserve(&mut parts, USUAL_PARTS))
            .map(|()| parts)
    }

    fn push<T>(&mut self, parts: &mut Vec<T>, part: T) -> Option<()> {
        self.spend(|memory| {
            memory
                .budget()
                .work(1)
                .and_then(|()| memory.push(parts, part))
        })
    }

    fn finish<T>(&mut self, mut parts: Vec<T>) -> Option<Vec<T>> {
        let spare = (parts.capacity() - parts.len()) * size_of::<T>();
        parts.shrink_to_fit();
        self.memory.release(spare);

        self.charge(COLLECTION_OVERHEAD).map(|()| parts)
    }

    #[inline]
    fn charge(&mut self, bytes: usize) -> Option<()> {
        self.spend(|memory| memory.charge(bytes))
    }

    #[inline]
    fn spend(&mut self, spend: impl FnOnce(&mut Account) -> Result<()>) -> Option<()> {
        (spend(self.memory).map_err(|refusal| self.refusal = Some(refusal))).ok()
    }
}

/// What JSON has no form for is written as Couchbase writes it. A binary format gets [`Exact`].
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return Exact::of(self).serialize(serializer);
        }
        match self {
            Value::Missing | Value::Null => serializer.serialize_unit(),
            Value::Bool(truth) => truth.serialize(serializer),
            Value::Int(number) => number.serialize(serializer),
            Value::Uint(number) => number.serialize(serializer),
            Value::Float(_, Some(digits)) => (**digits).serialize(serializer),
            Value::Float(number, _) if number.is_nan() => "NaN".serialize(serializer),
            Value::Float(f64::INFINITY, _) => "+Infinity".serialize(serializer),
            Value::Float(f64::NEG_INFINITY, _) => "-Infinity".serialize(serializer),
            Value::Float(number, _) => number.serialize(serializer),
            Value::Text(text) => text.as_str().serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter()),
            Value::Object(members) => {
                serializer.collect_map(members.iter().map(|(name, value)| (name.as_str(), value)))
            }
            Value::Binary(bytes) => match serde_json::from_slice::<&RawValue>(bytes) {
                Ok(unparsed) => unparsed.serialize(serializer),
                Err(_) => format!("<binary ({} b)>", bytes.len()).serialize(serializer),
            },
        }
    }
}

/// As JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

#[inline(always)]
fn short_integer(text: &[u8]) -> Option<i64> {
    let push = |number, digit: &u8| number * 10 + i64::from(digit - b'0');
    (text.len() < SHORT_NUMBER && text.iter().all(u8::is_ascii_digit))
        .then(|| text.iter().fold(0, push))
}
