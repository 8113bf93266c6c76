//! Checking the parts, zones and styles that a statement names by a constant.
//!
//! A name that comes from a document gives NULL if it is unknown. A misspelt constant would do so
//! for every row, and the statement would match nothing without saying why.

use super::calendar::Part;
use super::{duration, zone};
use crate::query::{Error, Result, Value};

const UNITS: &str = "year, quarter, month, week, day, hour, minute, second or millisecond";

pub fn zone_of(name: &Value) -> Option<jiff::tz::TimeZone> {
    zone::named(name.as_str()?)
}

pub fn part_of(name: &Value) -> Option<Part> {
    name.as_str()?.parse().ok()
}

pub fn check_part(name: &Value) -> Result<()> {
    require(part_of(name).is_some(), name, "a part of a date", UNITS)
}

pub fn check_unit(name: &Value) -> Result<()> {
    require(
        part_of(name).is_some_and(Part::is_unit),
        name,
        "a unit of time",
        UNITS,
    )
}

pub fn check_period(name: &Value) -> Result<()> {
    let is_period = part_of(name).is_some_and(Part::is_period);
    require(is_period, name, "a period to truncate to", UNITS)
}

pub fn check_zone(name: &Value) -> Result<()> {
    require(
        zone_of(name).is_some(),
        name,
        "a time zone",
        "UTC, Europe/Berlin or +05:30",
    )
}

pub fn check_style(name: &Value) -> Result<()> {
    let examples = "legacy, interval, compatible or seconds";
    require(
        duration::style(name).is_some(),
        name,
        "a style of duration",
        examples,
    )
}

fn require(is_known: bool, name: &Value, kind: &str, examples: &str) -> Result<()> {
    if is_known || name.is_unknown() {
        return Ok(());
    }
    let shown = match name.as_str() {
        Some(name) => format!("{:?}", name.chars().take(40).collect::<String>()),
        None => format!("this {}", name.type_name()),
    };
    Err(Error::evaluation(format!(
        "{shown} is not {kind}, such as {examples}"
    )))
}
