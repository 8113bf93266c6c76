//! String functions. The plain forms count bytes, and the `MB_` forms count characters.

use foldhash::HashSet;
use unicode_segmentation::UnicodeSegmentation;

use super::arguments::{append, array_of, count, optional, whole};
use super::{Function, MANY, Moment};

use crate::query::{Result, Value};
use Unit::{Bytes, Chars};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["concat"], 2..=MANY, |a, moment| {
        join(a.iter(), "", moment)
    }),
    Function::new(&["concat2", "array_to_string"], 2..=MANY, |a, moment| {
        let parts = a[1..]
            .iter()
            .flat_map(|part| part.as_array().unwrap_or(std::slice::from_ref(part)));
        join(parts, need!(a[0].as_str()), moment)
    }),
    Function::new(&["contains"], 2..=2, |a, _| {
        Ok(need!(a[0].as_str()).contains(need!(a[1].as_str())).into())
    })
    .only_reading(),
    Function::new(&["initcap", "title"], 1..=1, title),
    Function::new(&["length"], 1..=1, |a, _| of(a, str::len)).only_reading(),
    Function::new(&["mb_length"], 1..=1, |a, _| of(a, |text| Chars.len(text))).only_reading(),
    Function::new(&["lower"], 1..=1, |a, moment| in_parts(a, moment, lower)),
    Function::new(&["upper"], 1..=1, |a, moment| in_parts(a, moment, upper)),
    Function::new(&["lpad"], 2..=3, |a, moment| {
        pad(a, moment, Bytes, Side::Start)
    }),
    Function::new(&["rpad"], 2..=3, |a, moment| {
        pad(a, moment, Bytes, Side::End)
    }),
    Function::new(&["mb_lpad"], 2..=3, |a, moment| {
        pad(a, moment, Chars, Side::Start)
    }),
    Function::new(&["mb_rpad"], 2..=3, |a, moment| {
        pad(a, moment, Chars, Side::End)
    }),
    Function::new(&["ltrim"], 1..=2, |a, _| trim(a, &[Side::Start])),
    Function::new(&["rtrim"], 1..=2, |a, _| trim(a, &[Side::End])),
    Function::new(&["trim"], 1..=2, |a, _| trim(a, &[Side::Start, Side::End])),
    Function::new(&["position", "position0", "pos", "pos0"], 2..=2, |a, _| {
        position(a, Bytes, 0)
    })
    .only_reading(),
    Function::new(&["position1", "pos1"], 2..=2, |a, _| position(a, Bytes, 1)).only_reading(),
    Function::new(
        &["mb_position", "mb_position0", "mb_pos", "mb_pos0"],
        2..=2,
        |a, _| position(a, Chars, 0),
    )
    .only_reading(),
    Function::new(&["mb_position1", "mb_pos1"], 2..=2, |a, _| {
        position(a, Chars, 1)
    })
    .only_reading(),
    Function::new(&["repeat"], 2..=2, |a, moment| {
        let (text, times) = (need!(a[0].as_str()), need!(count(&a[1])));
        moment.make_room(text.len().saturating_mul(times))?;
        Ok(text.repeat(times).into())
    }),
    Function::new(&["replace"], 3..=4, replace),
    Function::new(&["reverse"], 1..=1, |a, moment| {
        let backwards = need!(a[0].as_str()).graphemes(true).rev();
        let counted = backwards.map(|grapheme| moment.budget.work(1).map(|()| grapheme));
        Ok(counted.collect::<Result<String>>()?.into())
    }),
    Function::new(&["split"], 1..=2, split),
    Function::new(&["substr", "substr0"], 2..=3, |a, moment| {
        substring(a, moment, Bytes, 0)
    })
    .only_reading(),
    Function::new(&["substr1"], 2..=3, |a, moment| {
        substring(a, moment, Bytes, 1)
    })
    .only_reading(),
    Function::new(&["mb_substr", "mb_substr0"], 2..=3, |a, moment| {
        substring(a, moment, Chars, 0)
    })
    .only_reading(),
    Function::new(&["mb_substr1"], 2..=3, |a, moment| {
        substring(a, moment, Chars, 1)
    })
    .only_reading(),
    Function::new(&["suffixes"], 1..=1, |a, moment| {
        let text = need!(a[0].as_str());
        moment.make_room(text.len().saturating_mul(Chars.len(text)) / 2)?;
        array_of(text.char_indices().map(|(start, _)| &text[start..]), moment)
    }),
];

#[derive(Clone, Copy)]
enum Unit {
    Bytes,
    Chars,
}

enum Side {
    Start,
    End,
}

impl Unit {
    fn len(self, text: &str) -> usize {
        match self {
            Bytes => text.len(),
            Chars => text.chars().count(),
        }
    }

    /// Part of a character becomes U+FFFD.
    fn slice(self, text: &str, start: usize, len: usize) -> String {
        match self {
            Bytes => {
                let rest = text.as_bytes().get(start..).unwrap_or_default();
                String::from_utf8_lossy(&rest[..len.min(rest.len())]).into_owned()
            }
            Chars => text.chars().skip(start).take(len).collect(),
        }
    }
}

fn of<T: Into<Value>>(arguments: &[Value], body: impl FnOnce(&str) -> T) -> Result<Value> {
    Ok(arguments[0].as_str().map(body).into())
}

/// Changes a string part by part, watching the clock, as case tables are slow for a long one.
fn in_parts(
    arguments: &[Value],
    moment: &Moment,
    mut change: impl FnMut(&str) -> String,
) -> Result<Value> {
    const PART: usize = 64 << 10;
    let mut rest = need!(arguments[0].as_str());
    if rest.len() <= PART {
        return Ok(change(rest).into());
    }
    let mut changed = String::with_capacity(rest.len());
    while let Some((part, after)) = (1..=PART).rev().find_map(|len| rest.split_at_checked(len)) {
        moment.budget.work_on(part.len())?;
        changed += &change(part);
        rest = after;
    }
    Ok(changed.into())
}

/// Like [`upper`], it maps one character to one, whatever its neighbours.
pub fn lower(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars()
        .filter_map(|c| c.to_lowercase().next())
        .collect()
}

pub fn upper(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_uppercase();
    }
    text.chars().map(capital).collect()
}

fn capital(c: char) -> char {
    let mut capitals = c.to_uppercase();
    capitals.next().filter(|_| capitals.len() == 0).unwrap_or(c)
}

fn title(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let mut starts_word = true;
    let mut capitalise = |c: char| {
        let shown = if starts_word { capital(c) } else { c };
        starts_word = c.is_whitespace() || (c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_');
        shown
    };
    in_parts(arguments, moment, |part| {
        lower(part).chars().map(&mut capitalise).collect()
    })
}

fn join<'a>(
    parts: impl Iterator<Item = &'a Value> + Clone,
    separator: &str,
    moment: &Moment,
) -> Result<Value> {
    if parts.clone().any(Value::is_missing) {
        return Ok(Value::Missing);
    }
    let mut joined = String::new();
    for (index, part) in parts.enumerate() {
        append(&mut joined, if index > 0 { separator } else { "" }, moment)?;
        append(&mut joined, need!(part.as_str()), moment)?;
    }
    Ok(joined.into())
}

fn pad(arguments: &[Value], moment: &Moment, unit: Unit, side: Side) -> Result<Value> {
    let (text, len) = (need!(arguments[0].as_str()), need!(count(&arguments[1])));
    let filler =
        need!(optional(arguments, 2, Value::as_str, " ").filter(|filler| !filler.is_empty()));
    let Some(lacking) = len.checked_sub(unit.len(text)) else {
        return Ok(unit.slice(text, 0, len).into());
    };
    let (times, rest) = (lacking / unit.len(filler), lacking % unit.len(filler));
    moment.make_room(
        filler
            .len()
            .saturating_mul(times)
            .saturating_add(text.len()),
    )?;
    let mut padded = String::with_capacity(filler.len() * (times + 1) + text.len());
    padded.extend(std::iter::repeat_n(filler, times));
    padded += &unit.slice(filler, 0, rest);
    match side {
        Side::Start => padded.push_str(text),
        Side::End => padded.insert_str(0, text),
    }
    Ok(padded.into())
}

fn trim(arguments: &[Value], sides: &[Side]) -> Result<Value> {
    let mut text = need!(arguments[0].as_str());
    let listed: Option<HashSet<char>> = match arguments.get(1) {
        Some(listed) => Some(need!(listed.as_str()).chars().collect()),
        None => None,
    };
    let is_trimmed = |c: char| {
        listed
            .as_ref()
            .map_or(c.is_ascii_whitespace(), |listed| listed.contains(&c))
    };
    for side in sides {
        text = match side {
            Side::Start => text.trim_start_matches(is_trimmed),
            Side::End => text.trim_end_matches(is_trimmed),
        };
    }
    Ok(text.into())
}

fn position(arguments: &[Value], unit: Unit, base: i64) -> Result<Value> {
    let text = need!(arguments[0].as_str());
    let found = text.find(need!(arguments[1].as_str()));
    Ok((found.map_or(-1, |at| unit.len(&text[..at]) as i64) + base).into())
}

fn replace(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let [text, old, new] = [0, 1, 2].map(|index| arguments[index].as_str());
    let (text, old, new) = (need!(text), need!(old), need!(new));
    let most = usize::try_from(need!(optional(arguments, 3, whole, -1))).unwrap_or(usize::MAX);
    let found = text.matches(old).take(most).count();
    moment.make_room(found.saturating_mul(new.len()).saturating_add(text.len()))?;
    Ok(text.replacen(old, new, most).into())
}

fn split(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let text = need!(arguments[0].as_str());
    match arguments.get(1).map(Value::as_str) {
        None => array_of(text.split_whitespace(), moment),
        Some(Some("")) => array_of(text.matches(|_| true), moment),
        Some(separator) => array_of(text.split(need!(separator)), moment),
    }
}

/// A negative position counts from the end. One outside the string gives NULL.
fn substring(arguments: &[Value], moment: &Moment, unit: Unit, base: i64) -> Result<Value> {
    let text = need!(arguments[0].as_str());
    let total = unit.len(text) as i64;
    let start = match need!(whole(&arguments[1])) {
        position @ ..0 => total + position,
        position => (position - base).max(0),
    };
    let len = need!(optional(arguments, 2, count, usize::MAX));
    moment.make_room(text.len().min(len.saturating_mul(size_of::<char>())))?;
    Ok((0..total)
        .contains(&start)
        .then(|| unit.slice(text, start as usize, len))
        .into())
}
