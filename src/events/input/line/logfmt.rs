//! logfmt: `level=info msg="Stopping all fetchers" took=1.5`.
//!
//! The crates for it leave escapes in, and drop an unclosed value in silence.

use winnow::Parser;
use winnow::ascii::{space0, take_escaped};
use winnow::combinator::{alt, not, opt, preceded, terminated};
use winnow::error::EmptyError;
use winnow::token::{any, take_till};

use crate::events::input::flaw::Flaw;
use crate::events::input::object::{Object, unescape};
use crate::model::json::Quoted;

const NOT_LOGFMT: Flaw = Flaw::Expected("logfmt's key=value pairs");

pub fn convert(line: &str, object: &mut Object) -> Result<(), Flaw> {
    let (mut rest, mut is_first) = (line.trim_start(), true);
    while !rest.is_empty() {
        let (key, value) = pair(&mut rest).map_err(|_| NOT_LOGFMT)?;
        match value {
            // Any sentence would pass for a list of keys.
            None if is_first => return Err(NOT_LOGFMT),
            None => object.add(key, true),
            Some(quoted) if quoted.starts_with('"') => {
                let as_json = Quoted::parse(quoted.as_bytes()).map(Quoted::text);
                let text = as_json.unwrap_or_else(|| unescape(&quoted[1..quoted.len() - 1]));
                object.consider_as_type(key, &text);
                object.add(key, text);
            }
            Some(bare) => {
                object.consider_as_type(key, bare);
                object.add_inferred(key, bare);
            }
        }
        is_first = false;
    }
    Ok(())
}

/// A key, and its value as it is written.
fn pair<'a>(rest: &mut &'a str) -> Result<(&'a str, Option<&'a str>), EmptyError> {
    let key = take_till(1.., [' ', '\t', '=', '"']);
    let quoted = (
        '"',
        take_escaped(take_till(1.., ['"', '\\']), '\\', any),
        '"',
    );
    let bare = preceded(not('"'), take_till(0.., [' ', '\t']));
    terminated(
        (key, opt(preceded('=', alt((quoted.take(), bare))))),
        space0,
    )
    .parse_next(rest)
}
