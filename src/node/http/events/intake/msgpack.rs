//! Fluent Bit's own format: MessagePack entries of `[time, record]` or `[[time, metadata], record]`.
//!
//! Each becomes what its JSON formats would have sent: the record, with the time in `date`.

use rmp::Marker;
use rmp::decode as read;

use super::draft::{Draft, Sink, Written};
use crate::node::http::events::problem::Problem;
use crate::query::Budget;

/// The type of the extension that holds seconds and nanoseconds.
const EVENT_TIME: i8 = 0;

enum Token<'a> {
    Nil,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(&'a [u8]),
    Extension(i8, &'a [u8]),
    /// This many values follow.
    Array(u32),
    /// This many pairs follow.
    Map(u32),
}

fn malformed() -> Problem {
    Problem::bad_request("the body is not MessagePack as Fluent Bit sends it")
}

pub fn each_record(mut body: &[u8], budget: &Budget, sink: Sink) -> Written {
    let (rest, mut draft) = (&mut body, Draft::new(budget));
    while !rest.is_empty() {
        let (Token::Array(2), mut time) = (next(rest)?, next(rest)?) else {
            return Err(malformed());
        };
        if let Token::Array(2) = time {
            time = next(rest)?;
            skip(rest, 1)?;
        }
        let seconds = match time {
            Token::Int(seconds) => seconds as f64,
            Token::Float(seconds) => seconds,
            Token::Extension(EVENT_TIME, &[a, b, c, d, e, f, g, h]) => {
                let micros = u32::from_be_bytes([e, f, g, h]) / 1000;
                f64::from(i32::from_be_bytes([a, b, c, d])) + f64::from(micros) / 1e6
            }
            _ => return Err(malformed()),
        };
        let Token::Map(len) = next(rest)? else {
            return Err(malformed());
        };
        draft.clear();
        draft.raw(r#"{"date":"#)?;
        draft.float(seconds)?;
        write_members(rest, len, &mut draft, 1)?;
        // A time below zero marks where a group of records begins or ends.
        if seconds >= 0.0 {
            sink(draft.record())?;
        }
    }
    Ok(())
}

fn write_members(rest: &mut &[u8], len: u32, draft: &mut Draft, depth: usize) -> Written {
    for _ in 0..len {
        match next(rest)? {
            Token::Text(name) => draft.name(&String::from_utf8_lossy(name))?,
            Token::Int(number) => draft.name(&number.to_string())?,
            _ => return Err(malformed()),
        }
        write_value(rest, draft, depth)?;
    }
    draft.raw("}")
}

fn write_value(rest: &mut &[u8], draft: &mut Draft, depth: usize) -> Written {
    if !draft.may_nest(depth) {
        return skip(rest, 1);
    }
    match next(rest)? {
        Token::Nil => draft.raw("null"),
        Token::Bool(truth) => draft.json(&truth),
        Token::Int(number) => draft.json(&number),
        Token::Float(number) => draft.float(number),
        Token::Text(bytes) | Token::Extension(_, bytes) => {
            draft.json(&String::from_utf8_lossy(bytes))
        }
        Token::Array(len) => {
            draft.raw("[")?;
            for _ in 0..len {
                draft.element()?;
                write_value(rest, draft, depth + 1)?;
            }
            draft.raw("]")
        }
        Token::Map(len) => {
            draft.raw("{")?;
            write_members(rest, len, draft, depth + 1)
        }
    }
}

fn skip(rest: &mut &[u8], mut values: u64) -> Written {
    while values > 0 {
        values += match next(rest)? {
            Token::Array(len) => len.into(),
            Token::Map(len) => 2 * u64::from(len),
            _ => 0,
        };
        values -= 1;
    }
    Ok(())
}

fn next<'a>(rest: &mut &'a [u8]) -> Result<Token<'a>, Problem> {
    token(rest).ok_or_else(malformed)
}

fn token<'a>(rest: &mut &'a [u8]) -> Option<Token<'a>> {
    use Marker::*;
    let take = |len: u32, rest: &mut &'a [u8]| rest.split_off(..len as usize);
    Some(match Marker::from_u8(*rest.first()?) {
        Null => read::read_nil(rest).ok().map(|()| Token::Nil)?,
        True | False => Token::Bool(read::read_bool(rest).ok()?),
        F32 => Token::Float(read::read_f32(rest).ok()?.into()),
        F64 => Token::Float(read::read_f64(rest).ok()?),
        FixStr(_) | Str8 | Str16 | Str32 => {
            Token::Text(take(read::read_str_len(rest).ok()?, rest)?)
        }
        Bin8 | Bin16 | Bin32 => Token::Text(take(read::read_bin_len(rest).ok()?, rest)?),
        FixArray(_) | Array16 | Array32 => Token::Array(read::read_array_len(rest).ok()?),
        FixMap(_) | Map16 | Map32 => Token::Map(read::read_map_len(rest).ok()?),
        FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
            let extension = read::read_ext_meta(rest).ok()?;
            Token::Extension(extension.typeid, take(extension.size, rest)?)
        }
        _ => Token::Int(read::read_int(rest).ok()?),
    })
}
