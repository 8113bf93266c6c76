//! A log's time is refused, or is an instant that reads back from RFC 3339. If it is in that form,
//! it is the one that `jiff` reads.
//!
//! The input is a line for the time, and optionally its format.

use jiff::Timestamp;
use tallyd::model::log_time::{Context, TimeFormat, parse_zone, read, read_start};

use super::shared::{NOW, each_of, two_texts};

pub fn check(input: &[u8]) -> bool {
    let [text, format] = two_texts(input);
    let (format, now) = (
        format.parse::<TimeFormat>().ok(),
        Timestamp::constant(NOW.into(), 0),
    );
    let context = Context {
        zone: &parse_zone("Europe/Berlin").unwrap(),
        now,
        previous: Some(now).filter(|_| input.len().is_multiple_of(2)),
    };
    if let Some((written, rest)) = read_start(&text, format.as_ref()) {
        assert!(text.ends_with(rest));
        let _ = written.instant(&context);
    }
    let instant_of = |text: &str, format| read(text, format)?.instant(&context);
    let Ok(instant) = instant_of(&text, format.as_ref()) else {
        return false;
    };
    assert_eq!(instant_of(&instant.to_string(), None), Ok(instant));
    if let (Ok(expected), None) = (text.parse::<Timestamp>(), &format) {
        let rounding = u64::from(has_fraction_in_offset(&text));
        assert!(instant.as_second().abs_diff(expected.as_second()) <= rounding);
    }
    true
}

fn has_fraction_in_offset(time: &str) -> bool {
    let before_zone = time.split_once('[').map_or(time, |(before, _)| before);
    let after_sign = before_zone.rsplit_once(['+', '-']);
    after_sign.is_some_and(|(_, rest)| rest.contains(['.', ',']) && !rest.contains(['Z', 'z']))
}

pub fn seeds() -> Vec<Vec<u8>> {
    each_of(&[
        "2015-06-23T02:44:59.999999999+09:45",
        "2015-06-22T18:59:59.747+02:00[Europe/Berlin]",
        "2015-06-22 18:59:59,747 +0200 CEST m=+0.000012",
        "2015/10/25 02:30:00 CET",
        "2015-06-22-16.59.59.747123",
        "20150622T165959Z",
        "[22/Jun/2015:16:59:59 +0000]",
        "22-JUN-15 04.59.59.747000 PM",
        "22-Jun-2015 18:59:59 Europe/Berlin",
        "Mon Jun 22 09:59:59 PDT 2015",
        "Mon Jun 22 2015 18:59:59 GMT+0200 (Central European Summer Time)",
        "June 22, 2015 at 4:59:59\u{202f}pm",
        "Feb 29 12:00:00",
        "I0622 16:59:59.747123",
        "1434992399999",
        "1.434992399e9",
        "1/2/15 5:30 PM\n%m/%d/%y %I:%M %p",
        "03-17 16:13:38.5 +0000\n%m-%d %T%.f %z",
        "25.10.2015 02:30 CET\n%d.%m.%Y %R %Z",
        "20150622\n%s",
    ])
}
