//! SQL++'s date functions take any format and any text. A time that they read, and a duration, read
//! back from the form in which they write it.
//!
//! The input is a line for the format, and then the text.

use jiff::Timestamp;
use tallyd::query::functions::{Function, Moment};
use tallyd::query::{Budget, Value};

use super::shared::{each_of, two_texts};

/// NULL for an error too.
pub fn call(name: &str, arguments: &[&Value]) -> Value {
    let (started, budget) = (Timestamp::UNIX_EPOCH, &Budget::fixed(1 << 20, 16 << 20));
    let arguments = Vec::from_iter(arguments.iter().copied().cloned());
    let result = Function::named(name).unwrap().call(
        &arguments,
        &Moment { started, budget },
        &mut budget.account(),
    );
    result.unwrap_or(Value::Null)
}

pub fn check(input: &[u8]) -> bool {
    let [format, text] = &two_texts(input).map(Value::from);
    let sample = call(
        "millis_to_tz",
        &[
            &Value::Int(1_434_991_304_747),
            &"Asia/Kolkata".into(),
            format,
        ],
    );
    call("str_to_millis", &[&sample, format]);
    call(
        "date_add_str",
        &[text, &Value::Int(1), &"calendar_month".into()],
    );
    call("str_to_tz", &[text, format]);

    let (millis, nanos) = (
        call("str_to_millis", &[text, format]),
        call("str_to_duration", &[text]),
    );
    let written = call("millis_to_utc", &[&millis]);
    if !written.is_unknown() {
        assert_eq!(call("str_to_millis", &[&written]), millis, "{written}");
        call("millis_to_utc", &[&millis, format]);
    }
    for style in ["legacy", "interval", "compatible", "seconds"].map(Value::from) {
        let written = call("duration_to_str", &[&nanos, &style]);
        assert_eq!(
            call("str_to_duration", &[&written, &style]),
            nanos,
            "{written}"
        );
    }
    !millis.is_unknown() || !nanos.is_unknown()
}

pub fn seeds() -> Vec<Vec<u8>> {
    each_of(&[
        "\n2017-02-02T16:19:45.2792288-05:00",
        "1111-11-11 11:11:11\n2024-02-29 23:59:59",
        "YYYY/MM/DD HH12:MI:SS.s am TZD\n2012/01/02 03:04:05.678 pm +01:00",
        "Dy, DD MONTH CCYY hh TZF\nMon, 22 JUNE 2015 16 Europe/Berlin",
        "Mon Jan _2 15:04:05.999 2006 -07:00:00\nMon Jun 22 16:59:59.7 2015 +02:00:00",
        "2006 002 3PM MST\n2015 173 4PM UTC",
        "%a %-d%f %^b %C%y %r %:z\nMon 22nd JUN 2015 04:59:59 PM +02:00",
        "%Y %j %T.%6N %Z\n2015 173 16:59:59.747123 UTC",
        "%s\n1434991304",
        "%G %V %u %U %q %@\n-1h2m3.5s",
        "\n1:02:03.500",
    ])
}
