//! Date functions. A date is a string, or a number of milliseconds since 1970.
//! One that cannot be read gives NULL.

mod calendar;
mod duration;
mod layout;
mod names;
mod notations;
mod read;
mod shape;
mod time;
mod write;
mod zone;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::arguments::{array_of, optional, whole};
use super::{Function, Moment};

use crate::query::{Error, Result, Value};
use calendar::Part;
use layout::{Layout, WEEKDAYS};
use names::{check_part, check_period, check_style, check_unit, check_zone, part_of, zone_of};
use time::Time;

/// Keeps the text made from a format small.
const MAX_FORMAT_LEN: usize = 1024;

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["clock_millis"], 0..=0, |_, _| {
        Ok(Timestamp::now().as_millisecond().into())
    })
    .volatile(),
    Function::new(&["clock_str", "clock_local"], 0..=1, |a, _| {
        show_instant(Timestamp::now(), zone::local(), a)
    })
    .volatile(),
    Function::new(&["clock_tz"], 1..=2, |a, _| {
        show_instant(Timestamp::now(), need!(zone_of(&a[0])), &a[1..])
    })
    .checking(&[(0, check_zone)])
    .volatile(),
    Function::new(&["clock_utc"], 0..=1, |a, _| {
        show_instant(Timestamp::now(), TimeZone::UTC, a)
    })
    .volatile(),
    Function::new(&["now_millis"], 0..=0, |_, now| {
        Ok(now.started.as_millisecond().into())
    })
    .reading_moment(),
    Function::new(&["now_str", "now_local"], 0..=1, |a, now| {
        show_instant(now.started, zone::local(), a)
    })
    .reading_moment(),
    Function::new(&["now_tz"], 1..=2, |a, now| {
        show_instant(now.started, need!(zone_of(&a[0])), &a[1..])
    })
    .checking(&[(0, check_zone)])
    .reading_moment(),
    Function::new(&["now_utc"], 0..=1, |a, now| {
        show_instant(now.started, TimeZone::UTC, a)
    })
    .reading_moment(),
    Function::new(&["date_add_millis"], 3..=3, |a, _| {
        Ok(need!(add(local_millis(&a[0]), a)).millis().into())
    })
    .checking(&[(2, check_unit)]),
    Function::new(&["date_add_str"], 3..=3, |a, _| {
        let (time, layout) = need!(with_layout(&a[0]));
        Ok(layout.write(&need!(add(Some(time), a))).into())
    })
    .checking(&[(2, check_unit)]),
    Function::new(&["date_diff_millis"], 3..=3, |a, _| {
        Ok(difference(a, local_millis).into())
    })
    .checking(&[(2, check_unit)]),
    Function::new(&["date_diff_str"], 3..=3, |a, _| {
        Ok(difference(a, from_text).into())
    })
    .checking(&[(2, check_unit)]),
    Function::new(&["date_diff_abs_millis"], 3..=3, |a, _| {
        Ok(difference(a, local_millis).map(i64::abs).into())
    })
    .checking(&[(2, check_unit)]),
    Function::new(&["date_diff_abs_str"], 3..=3, |a, _| {
        Ok(difference(a, from_text).map(i64::abs).into())
    })
    .checking(&[(2, check_unit)]),
    Function::new(&["date_format_str"], 2..=3, |a, _| {
        let (output, input) = need!(a[1..].split_last());
        show(&need!(parse(&a[0], input.first())?), Some(output))
    }),
    Function::new(&["date_part_millis"], 2..=3, |a, _| {
        let time = need!(from_millis(
            &a[0],
            need!(optional(a, 2, zone_of, zone::local()))
        ));
        Ok(time.part(need!(part_of(&a[1]))).into())
    })
    .checking(&[(1, check_part), (2, check_zone)]),
    Function::new(&["date_part_str"], 2..=2, |a, _| {
        Ok(need!(from_text(&a[0])).part(need!(part_of(&a[1]))).into())
    })
    .checking(&[(1, check_part)]),
    Function::new(&["date_range_millis"], 3..=4, |a, moment| {
        range(
            moment,
            need!(local_millis(&a[0])),
            need!(local_millis(&a[1])),
            a,
            |time| time.millis().into(),
        )
    })
    .checking(&[(2, check_unit)]),
    Function::new(&["date_range_str"], 3..=4, |a, moment| {
        let (start, layout) = need!(with_layout(&a[0]));
        range(moment, start, need!(from_text(&a[1])), a, |time| {
            layout.write(&time).into()
        })
    })
    .checking(&[(2, check_unit)]),
    Function::new(&["date_trunc_millis"], 2..=2, |a, _| {
        Ok(
            need!(truncate(need!(from_millis(&a[0], TimeZone::UTC)), &a[1])?)
                .millis()
                .into(),
        )
    })
    .checking(&[(1, check_period)]),
    Function::new(&["date_trunc_str"], 2..=3, |a, _| {
        convert(&a[0], &a[2..], |time| truncate(time, &a[1]))
    })
    .checking(&[(1, check_period)]),
    Function::new(&["millis_to_str", "millis_to_local"], 1..=2, |a, _| {
        show(&need!(local_millis(&a[0])), a.get(1))
    }),
    Function::new(&["millis_to_tz", "millis_to_zone_name"], 2..=3, |a, _| {
        show(&need!(from_millis(&a[0], need!(zone_of(&a[1])))), a.get(2))
    })
    .checking(&[(1, check_zone)]),
    Function::new(&["millis_to_utc"], 1..=2, |a, _| {
        show(&need!(from_millis(&a[0], TimeZone::UTC)), a.get(1))
    }),
    Function::new(&["str_to_millis", "millis"], 1..=2, |a, _| {
        Ok(need!(parse(&a[0], a.get(1))?).millis().into())
    }),
    Function::new(&["str_to_tz", "str_to_zone_name"], 2..=4, |a, _| {
        let zone = need!(zone_of(&a[1]));
        convert(&a[0], &a[2..], |time| {
            Ok(Time::at(time.since_epoch(), zone))
        })
    })
    .checking(&[(1, check_zone)]),
    Function::new(&["str_to_utc"], 1..=3, |a, _| {
        convert(&a[0], &a[1..], |time| {
            Ok(Time::at(time.since_epoch(), TimeZone::UTC))
        })
    }),
    Function::new(&["weekday_millis"], 1..=2, |a, _| {
        Ok(
            from_millis(&a[0], need!(optional(a, 1, zone_of, zone::local())))
                .map(weekday)
                .into(),
        )
    })
    .checking(&[(1, check_zone)]),
    Function::new(&["weekday_str"], 1..=1, |a, _| {
        Ok(from_text(&a[0]).map(weekday).into())
    }),
    Function::new(&["duration_to_str"], 1..=2, |a, _| {
        let nanos = need!(a[0].as_i64().or(a[0].as_f64().map(|nanos| nanos as i64)));
        Ok(duration::write(
            nanos,
            need!(optional(a, 1, duration::style, duration::Style::Default)),
        )
        .into())
    })
    .checking(&[(1, check_style)]),
    Function::new(&["str_to_duration"], 1..=2, |a, _| {
        Ok(duration::read(
            need!(a[0].as_str()),
            need!(optional(a, 1, duration::style, duration::Style::Default)),
        )
        .into())
    })
    .checking(&[(1, check_style)]),
];

/// Nanoseconds, from any notation that Couchbase has for a duration.
pub fn parse_duration(text: &str) -> Option<i64> {
    duration::read(text, duration::Style::Default)
}

fn from_millis(millis: &Value, zone: TimeZone) -> Option<Time> {
    Time::from_millis(millis.as_f64()?, zone)
}

fn local_millis(millis: &Value) -> Option<Time> {
    from_millis(millis, zone::local())
}

fn from_text(text: &Value) -> Option<Time> {
    Some(shape::read(text.as_str()?)?.0)
}

fn with_layout(text: &Value) -> Option<(Time, Layout)> {
    shape::read(text.as_str()?).map(|(time, shape)| (time, shape.layout()))
}

fn format_of(format: Option<&Value>) -> Result<Option<&str>> {
    match format.map_or(Some(""), Value::as_str) {
        Some(format) if format.len() > MAX_FORMAT_LEN => Err(Error::evaluation(format!(
            "a date format is over {MAX_FORMAT_LEN} bytes long"
        ))),
        format => Ok(format),
    }
}

fn parse(text: &Value, format: Option<&Value>) -> Result<Option<Time>> {
    Ok(format_of(format)?.and_then(|format| match format {
        "" => from_text(text),
        format => Layout::for_reading(format)?.read(text.as_str()?),
    }))
}

fn show(time: &Time, format: Option<&Value>) -> Result<Value> {
    Ok(need!(Layout::for_writing(need!(format_of(format)?)))
        .write(time)
        .into())
}

fn show_instant(instant: Timestamp, zone: TimeZone, format: &[Value]) -> Result<Value> {
    show(
        &need!(Time::at(instant.as_duration(), zone)),
        format.first(),
    )
}

/// Reads by the first of `formats` and writes by the last. With none, the date keeps its shape.
fn convert(
    text: &Value,
    formats: &[Value],
    change: impl FnOnce(Time) -> Result<Option<Time>>,
) -> Result<Value> {
    if formats.is_empty() {
        let (time, layout) = need!(with_layout(text));
        return Ok(layout.write(&need!(change(time)?)).into());
    }
    show(
        &need!(change(need!(parse(text, formats.first())?))?),
        formats.last(),
    )
}

fn add(time: Option<Time>, arguments: &[Value]) -> Option<Time> {
    time?.add(whole(&arguments[1])?, part_of(&arguments[2])?)
}

fn difference(arguments: &[Value], read: fn(&Value) -> Option<Time>) -> Option<i64> {
    read(&arguments[0])?.since(&read(&arguments[1])?, part_of(&arguments[2])?)
}

fn truncate(time: Time, part: &Value) -> Result<Option<Time>> {
    if part.as_str().is_some() {
        check_period(part)?;
    }
    Ok(part_of(part).and_then(|part| time.truncate(part)))
}

fn weekday(time: Time) -> &'static str {
    WEEKDAYS[time.part(Part::DayOfWeek) as usize]
}

fn range(
    moment: &Moment,
    start: Time,
    end: Time,
    arguments: &[Value],
    present: impl Fn(Time) -> Value,
) -> Result<Value> {
    let end_millis = end.millis();
    let direction = (end_millis - start.millis()).signum();
    let part = need!(part_of(&arguments[2]));
    let step = match need!(optional(
        arguments,
        3,
        whole,
        if direction < 0 { -1 } else { 1 }
    )) {
        0 => return array_of([present(start)], moment),
        step if step.signum() != direction => return Ok(Vec::new().into()),
        step => step,
    };
    let steps = need!(end.since(&start, part)) / step;
    moment.make_room((steps.unsigned_abs() as usize).saturating_mul(size_of::<Value>()))?;
    let mut taken = 0i64;
    let next = |previous: &Time| {
        taken += 1;
        match part {
            // From the start each time, so that a short month does not shorten those after it.
            Part::CalendarMonth => start.add(step.checked_mul(taken)?, part),
            _ => previous.add(step, part),
        }
    };
    let times = std::iter::successors(Some(start.clone()), next);
    array_of(
        times
            .take_while(|time| (end_millis - time.millis()).signum() == direction)
            .map(present),
        moment,
    )
}
