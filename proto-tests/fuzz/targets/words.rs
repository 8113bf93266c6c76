//! Whatever is read as a role, a path, a duration, a period or a key is written in a form that reads
//! back as the same.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use jiff::Timestamp;
use tallyd::events::period::{Bound, Period, start_of};
use tallyd::model::access::Role;
use tallyd::model::duration::{format_duration, parse_duration};
use tallyd::model::event_key::{Day, Event, EventType, Hour, Series, split_counter_key};
use tallyd::model::{KeyspacePath, MaxTtl, parse_keyspace_name};

use super::shared::{NOW, each_of};

fn reads_back<T: FromStr + Display + PartialEq + Debug>(text: &str) -> Option<()> {
    let value = text.parse::<T>().ok();
    assert_eq!(value.as_ref()?.to_string().parse().ok(), value);
    Some(())
}

fn path(text: &str) -> Option<()> {
    assert_eq!(KeyspacePath::parse(text).ok()?.to_string(), text);
    let name = parse_keyspace_name(text).ok()?;
    assert_eq!(parse_keyspace_name(&name), Ok(name));
    Some(())
}

fn duration(text: &str) -> Option<()> {
    let seconds = u32::try_from(parse_duration(text).ok()?.as_secs()).ok()?;
    assert_eq!(
        parse_duration(&format_duration(seconds)).map(|it| it.as_secs()),
        Ok(seconds.into())
    );
    Some(())
}

fn period(text: &str) -> Option<()> {
    let (bound, now) = (
        text.parse::<Bound>().ok()?,
        Timestamp::constant(NOW.into(), 0),
    );
    let _ = Period::between(None, Some(bound), now).map_err(|it| it.to_string());
    let first_of = |bound| {
        Period::between(Some(bound), None, now)
            .unwrap()
            .first
            .unwrap()
    };
    let first = first_of(bound);
    assert_eq!(first_of(start_of(first).parse().unwrap()), first);
    Some(())
}

fn key(text: &str) -> Option<()> {
    let keys = |spelling, hour| {
        let event_type = EventType::verbatim(spelling);
        Series { event_type, hour }.keys()
    };
    if let Some((spelling, hour)) = split_counter_key(text.as_bytes()) {
        assert_eq!(keys(spelling, hour).counter(), text);
        return Some(());
    }
    let event = Event::of(text.as_bytes())?;
    assert_eq!(keys(event.spelling, event.hour).event(event.number), text);
    Some(())
}

pub fn check(input: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(input);
    if let Ok(event_type) = text.parse::<EventType>() {
        assert_eq!(event_type.name(), text);
    }
    let typed = [
        reads_back::<Role>,
        reads_back::<MaxTtl>,
        reads_back::<Day>,
        reads_back::<Hour>,
    ];
    let others = [path, duration, period, key];
    typed
        .into_iter()
        .chain(others)
        .filter_map(|read| read(text))
        .count()
        > 0
}

pub fn seeds() -> Vec<Vec<u8>> {
    each_of(&[
        "admin",
        "data_reader:b:*:*",
        "writer:b:s:c",
        "b-1.x:_default:_default",
        "none",
        "2147483647",
        "1h 30m",
        "P2W",
        "yesterday",
        "2015-06-22",
        "2015-06-22T16:30+02:00",
        "2015062216",
        "a%20b::2015062216::counter",
        "A::B::2015062216::18446744073709551615",
    ])
}
