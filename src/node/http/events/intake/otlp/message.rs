//! Going through a protobuf message's fields in either of OTLP's encodings.
//!
//! Generated code would build a tree, which can be a hundred times the size of its request and
//! could not be paid for beforehand.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::model::json::{Quoted, Reader};
use crate::node::http::events::intake::draft::Written;
use crate::node::http::events::problem::Problem;

const VARINT: u64 = 0;
const EIGHT_BYTES: u64 = 1;
const WITH_LENGTH: u64 = 2;
const FOUR_BYTES: u64 = 5;

#[derive(Clone, Copy)]
pub enum Encoding {
    Protobuf,
    Json,
}

/// Its number, its name in JSON, and its type.
pub type Field = (u64, &'static str, Kind);

#[derive(Clone, Copy)]
pub enum Kind {
    Message,
    Messages,
    String,
    /// They are read as base64.
    Bytes,
    /// Bytes that are read as hex.
    Id,
    Bool,
    Varint,
    Fixed32,
    Fixed64,
    Double,
}

pub enum Value<'a> {
    Message(&'a [u8]),
    Text(Cow<'a, str>),
    Bool(bool),
    Int(i128),
    Double(f64),
}

impl Encoding {
    pub fn media_type(self) -> &'static str {
        match self {
            Encoding::Protobuf => "application/x-protobuf",
            Encoding::Json => "application/json",
        }
    }

    /// Gives `each` the name and value of each of `fields` that is there, and passes over others.
    pub fn read<'a>(
        self,
        message: &'a [u8],
        fields: &[Field],
        mut each: impl FnMut(&'static str, Value<'a>) -> Written,
    ) -> Written {
        let mut problem = None;
        let mut each = |name, value| each(name, value).map_err(|it| problem = Some(it)).ok();
        let read = match self {
            Encoding::Protobuf => read_protobuf(message, fields, &mut each),
            Encoding::Json => read_json(message, fields, &mut each),
        };
        read.map_err(|field| {
            problem.unwrap_or_else(|| {
                let what = field.map_or("the body".into(), |name| format!("the field {name}"));
                Problem::bad_request(format!("{what} is not valid OTLP in {}", self.media_type()))
            })
        })
    }
}

type Each<'e, 'a> = &'e mut dyn FnMut(&'static str, Value<'a>) -> Option<()>;
/// Fails with the field that is wrong, if it is known.
type Read = Result<(), Option<&'static str>>;

fn read_protobuf<'a>(mut rest: &'a [u8], fields: &[Field], each: Each<'_, 'a>) -> Read {
    while !rest.is_empty() {
        let (tag, number, bytes) = next_field(&mut rest).ok_or(None)?;
        let Some(&(_, name, kind)) = fields.iter().find(|field| field.0 == tag >> 3) else {
            continue;
        };
        let value = match (kind, tag & 7) {
            (Kind::Message | Kind::Messages, WITH_LENGTH) => Value::Message(bytes),
            (Kind::String, WITH_LENGTH) => Value::Text(String::from_utf8_lossy(bytes)),
            (Kind::Bytes, WITH_LENGTH) => Value::Text(BASE64_STANDARD.encode(bytes).into()),
            (Kind::Id, WITH_LENGTH) => Value::Text(hex::encode(bytes).into()),
            (Kind::Bool, VARINT) => Value::Bool(number != 0),
            (Kind::Varint, VARINT) => Value::Int(number.cast_signed().into()),
            (Kind::Fixed32, FOUR_BYTES) | (Kind::Fixed64, EIGHT_BYTES) => Value::Int(number.into()),
            (Kind::Double, EIGHT_BYTES) => Value::Double(f64::from_bits(number)),
            _ => return Err(Some(name)),
        };
        each(name, value).ok_or(None)?;
    }
    Ok(())
}

/// Its tag, and its number or its bytes.
fn next_field<'a>(rest: &mut &'a [u8]) -> Option<(u64, u64, &'a [u8])> {
    let tag = varint(rest).filter(|tag| tag >> 3 != 0)?;
    let number = match tag & 7 {
        VARINT => varint(rest)?,
        EIGHT_BYTES => u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?),
        FOUR_BYTES => u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?).into(),
        WITH_LENGTH => {
            let len = usize::try_from(varint(rest)?).ok()?;
            return Some((tag, 0, rest.split_off(..len)?));
        }
        _ => return None,
    };
    Some((tag, number, &[]))
}

/// postcard writes an unsigned number as protobuf does.
fn varint(rest: &mut &[u8]) -> Option<u64> {
    let number;
    (number, *rest) = postcard::take_from_bytes(rest).ok()?;
    Some(number)
}

pub fn number_field(field: u64, number: u64) -> Vec<u8> {
    postcard::to_stdvec(&(field << 3 | VARINT, number)).expect("a vector takes everything")
}

pub fn bytes_field(field: u64, bytes: &[u8]) -> Vec<u8> {
    postcard::to_stdvec(&(field << 3 | WITH_LENGTH, bytes)).expect("a vector takes everything")
}

fn read_json<'a>(message: &'a [u8], fields: &[Field], each: Each<'_, 'a>) -> Read {
    let (mut reader, mut wrong) = (Reader::new(message), None);
    let read = reader.members(|reader, name| {
        let field = fields.iter().find(|field| name.spells(field.1));
        let Some(&(_, name, kind)) = field.filter(|_| reader.peek() != Some(b'n')) else {
            return reader.skip().map(drop);
        };
        let mut one = |reader: &mut Reader<'a>| each(name, json_value(reader.raw_value()?, kind)?);
        let read = match kind {
            Kind::Messages => reader.elements(one),
            _ => one(reader),
        };
        wrong = read.is_none().then_some(name);
        read
    });
    read.and_then(|()| reader.finish()).ok_or(wrong)
}

fn json_value(json: &[u8], kind: Kind) -> Option<Value<'_>> {
    let string = || Quoted::parse(json).map(Quoted::text);
    // A number may be in quotes, and one of 64 bits usually is.
    let number = || string().unwrap_or_else(|| String::from_utf8_lossy(json));
    Some(match kind {
        Kind::Message | Kind::Messages => json.starts_with(b"{").then_some(Value::Message(json))?,
        Kind::String | Kind::Bytes => Value::Text(string()?),
        Kind::Id => Value::Text(string()?.to_ascii_lowercase().into()),
        Kind::Bool => Value::Bool(str::from_utf8(json).ok()?.parse().ok()?),
        Kind::Double => Value::Double(number().parse().ok()?),
        Kind::Varint => Value::Int(number().parse::<i64>().ok()?.into()),
        Kind::Fixed32 | Kind::Fixed64 => Value::Int(number().parse::<u64>().ok()?.into()),
    })
}
