//! MASK, which lays a template over a string to hide part of it.

use foldhash::HashSet;

use super::arguments::Options;
use super::pattern::regex;
use super::{Function, Moment};
use crate::query::{Result, Value};

pub static FUNCTIONS: &[Function] = &[Function::new(&["mask"], 1..=2, mask)];

struct Template {
    /// Characters of the template that let the source show through.
    holes: HashSet<char>,
    /// Characters of the template that are added without covering anything.
    injected: HashSet<char>,
    /// How much of the source comes before the template.
    offset: usize,
    keeps_length: bool,
}

fn mask(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let (source, options) = (
        need!(arguments[0].as_str()),
        need!(Options::at(arguments, 1)),
    );
    let (offset, from_end) = match options.get("anchor") {
        Some(Value::Text(anchor)) if anchor.eq_ignore_ascii_case("start") => (0, false),
        Some(Value::Text(anchor)) if anchor.eq_ignore_ascii_case("end") => (0, true),
        Some(Value::Text(pattern)) => {
            match regex(pattern, moment.budget)?.find(source, moment.budget)? {
                Some(found) => (source[..found.start].chars().count(), false),
                None => return Ok(source.into()),
            }
        }
        anchor => {
            let position = anchor.and_then(Value::as_f64).unwrap_or(0.0);
            (position.abs() as usize, position <= -1.0)
        }
    };
    if offset > source.chars().count() {
        return Ok(source.into());
    }
    let template = Template {
        holes: options.text("hole").unwrap_or(" ").chars().collect(),
        injected: options.text("inject").unwrap_or("").chars().collect(),
        offset,
        keeps_length: options
            .text("length")
            .is_some_and(|length| length.eq_ignore_ascii_case("source")),
    };
    let mask = options
        .text("mask")
        .filter(|mask| !mask.is_empty())
        .unwrap_or("********");
    Ok(Value::from(if from_end {
        template
            .cover(source.chars().rev(), mask.chars().rev())
            .chars()
            .rev()
            .collect()
    } else {
        template.cover(source.chars(), mask.chars())
    }))
}

impl Template {
    fn cover(
        &self,
        mut source: impl Iterator<Item = char>,
        mask: impl Iterator<Item = char>,
    ) -> String {
        let mut masked: String = source.by_ref().take(self.offset).collect();
        for c in mask {
            if self.injected.contains(&c) && !self.holes.contains(&c) {
                masked.push(c);
                continue;
            }
            match source.next() {
                None if self.keeps_length => break,
                Some(shown) if self.holes.contains(&c) => masked.push(shown),
                _ => masked.push(c),
            }
        }
        if self.keeps_length {
            masked.extend(source);
        }
        masked
    }
}
