use jiff::Timestamp;

use super::*;

fn context(zone: &TimeZone) -> Context<'_> {
    Context {
        zone,
        now: "2016-01-01T06:00:00Z".parse().unwrap(),
        previous: None,
    }
}

fn parse(text: &str, zone: &TimeZone) -> Result<Timestamp, Problem> {
    read(text, None)?.instant(&context(zone))
}

#[test]
fn spellings_of_one_second_agree() {
    for text in [
        "2015-06-22T16:59:59Z",
        "2015-06-22t16:59:59.999999999z",
        "2015-06-23T02:44:59+09:45",
        "2015-06-22 16:59:59,747",
        "2015-06-22 16:59:60",
        "2015-06-22 09:59:59 -0700",
        "2015-06-22 16:59:59 +0000 UTC",
        "2015/06/22 16:59:59",
        "Mon, 22 Jun 2015 16:59:59 GMT",
        "22/Jun/2015:19:59:59 +0300", // nginx, Apache
        "[22/Jun/2015:16:59:59 +0000]",
        "22/Jun/2015:16:59:59.747",        // HAProxy
        "Mon Jun 22 16:59:59.747123 2015", // Apache's error log
        "Jun 22 16:59:59",                 // syslog
        "2015-06-22 18:59:59.747+02",      // PostgreSQL
        "2015-06-22 16:59:59.747 UTC",
        "2015-06-22T16:59:59.747123Z",                    // MySQL
        "22 Jun 2015 16:59:59.747",                       // Redis
        "2015-06-22-16.59.59.747123",                     // Db2
        "22-JUN-15 04.59.59.747000 PM",                   // Oracle
        "2015-06-22 18:59:59.747 +0200 CEST m=+0.000012", // Go
        "Mon Jun 22 09:59:59 PDT 2015",                   // Java, date
        "Jun 22, 2015 4:59:59\u{202f}PM",
        "2015-06-22T18:59:59.747+02:00[Europe/Berlin]",
        "22-Jun-2015 16:59:59.747",           // Tomcat
        "22-Jun-2015 18:59:59 Europe/Berlin", // PHP
        "22/Jun/2015 16:59:59",               // Django
        "Mon Jun 22 16:59:59 2015",           // ctime
        "Mon Jun 22 18:59:59 2015 +0200",     // git
        "Mon 22 Jun 2015 04:59:59 PM UTC",    // GNU date
        "Mon Jun 22 2015 18:59:59 GMT+0200 (Central European Summer Time)", // JavaScript
        "Monday, 22-Jun-15 16:59:59 GMT",     // RFC 850
        "June 22, 2015 at 4:59:59 pm",
        "I0622 16:59:59.747123", // Kubernetes
        "20150622T165959Z",
        "1434992399",
        "1434992399.999999999",
        "1.434992399e9",
        "1434992399999",
        "1434992399999999",
        "1434992399999999999",
    ] {
        let second = parse(text, &TimeZone::UTC).map(|time| time.as_second());
        assert_eq!(second, Ok(1_434_992_399), "{text}");
    }
}

#[test]
fn an_abbreviation_is_read_by_the_zone_or_refused() {
    let refused = || Err(Problem::Abbreviation);
    for (zone, text, expected) in [
        (
            "Europe/Berlin",
            "Mon, 01 Jul 2024 10:04:05 CEST",
            Ok("2024-07-01T08:04:05Z"),
        ),
        (
            "Europe/Berlin",
            "1 Jul 2024 10:04 cest (summer)",
            Ok("2024-07-01T08:04:00Z"),
        ),
        (
            "Europe/Berlin",
            "2024-01-01 10:04:05 CET",
            Ok("2024-01-01T09:04:05Z"),
        ),
        (
            "Europe/Berlin",
            "2024/10/27 02:30:00 CEST",
            Ok("2024-10-27T00:30:00Z"),
        ),
        (
            "Europe/Berlin",
            "2024/10/27 02:30:00 CET",
            Ok("2024-10-27T01:30:00Z"),
        ),
        (
            "Europe/Berlin",
            "Mon, 01 Jul 2024 10:04:05 GMT",
            Ok("2024-07-01T10:04:05Z"),
        ),
        (
            "Asia/Shanghai",
            "Mon, 01 Jul 2024 10:04:05 CST",
            Ok("2024-07-01T02:04:05Z"),
        ),
        (
            "UTC",
            "Mon, 01 Jul 2024 10:04:05 PDT",
            Ok("2024-07-01T17:04:05Z"),
        ),
        (
            "UTC",
            "2024-07-01 10:04:05 +0200 CEST",
            Ok("2024-07-01T08:04:05Z"),
        ),
        (
            "UTC",
            "Mon, 01 Jul 2024 10:04:05 +0200 (CEST)",
            Ok("2024-07-01T08:04:05Z"),
        ),
        ("UTC", "Mon, 01 Jul 2024 10:04:05 CEST", refused()),
        ("UTC", "Mon, 01 Jul 2024 10:04:05\tCEST (summer)", refused()),
        ("UTC", "Mon, 01 Jul 2024 10:04:05 B", refused()),
        (
            "UTC",
            "Mon, 01 Jul 2024 10:04:05 PM",
            Ok("2024-07-01T22:04:05Z"),
        ),
        ("UTC", "2024-07-01 10:04:05 CST", refused()),
        ("UTC", "2024-07-01 10:04:05 (CEST)", Err(Problem::Unknown)),
        ("UTC", "2024-07-01T10:04:05CEST", Err(Problem::Unknown)),
        ("Europe/Berlin", "Mon, 01 Jul 2024 10:04:05 JST", refused()),
        ("Europe/Berlin", "2024-07-01 10:04:05 CET", refused()),
        (
            "Europe/Moscow",
            "2014-10-26 01:30:00 MSK",
            Err(Problem::Repeated),
        ),
    ] {
        let time = parse(text, &parse_zone(zone).unwrap());
        assert_eq!(
            time,
            expected.map(|time| time.parse().unwrap()),
            "{text} in {zone}"
        );
    }
}

#[test]
fn doubtful_times_are_refused_by_cause() {
    let berlin = parse_zone("Europe/Berlin").unwrap();
    for (text, problem) in [
        ("01/02/2015", Problem::FieldOrder),
        ("1.2.15 16:00", Problem::FieldOrder),
        ("20150622", Problem::CompactDate),
        ("201506221659", Problem::CompactDate),
        ("20150622165959", Problem::CompactDate),
        ("2015-10-25 02:30:00", Problem::Repeated),
        ("2015-03-29 02:30:00", Problem::Skipped),
        ("2015-06-22", Problem::DateOnly),
        ("1e300", Problem::OutOfRange),
        ("2015-02-30 00:00:00", Problem::Unknown),
        ("NaN", Problem::Unknown),
    ] {
        assert_eq!(parse(text, &berlin), Err(problem), "{text}");
    }
}

#[test]
fn a_time_without_a_year_is_the_latest_that_has_come() {
    for (text, expected) in [
        ("Dec 31 10:00:01", "2015-12-31T10:00:01Z"),
        ("Jan  1 18:00:00", "2016-01-01T18:00:00Z"),
        ("Jan  9 00:00:00", "2015-01-09T00:00:00Z"),
        ("Feb 29 12:00:00", "2012-02-29T12:00:00Z"),
    ] {
        assert_eq!(parse(text, &TimeZone::UTC), Ok(expected.parse().unwrap()));
    }
}

#[test]
fn the_line_before_tells_the_passes_through_a_repeated_hour_apart() {
    let berlin = parse_zone("Europe/Berlin").unwrap();
    for (previous, expected) in [
        ("2015-10-25T00:10:30Z", "2015-10-25T00:10:00Z"),
        ("2015-10-25T00:59:00Z", "2015-10-25T01:10:00Z"),
    ] {
        let context = Context {
            previous: previous.parse().ok(),
            ..context(&berlin)
        };
        let time = read("Oct 25 02:10:00", None).unwrap().instant(&context);
        assert_eq!(time, Ok(expected.parse().unwrap()));
    }
}

#[test]
fn the_words_after_a_time_are_left_alone() {
    for (time, rest) in [
        ("Jun 22 16:59:59", " pm-01 cron: up"),
        ("Jun 22 16:59:59", " 2001 cron: up"),
        ("2015-06-22 16:59:59,747", " - INFO - up"),
        ("2015-06-22 16:59:59", " GET /"),
        ("2015-06-22 16:59:59.747 UTC", " [7] LOG: up"),
        ("[Mon Jun 22 16:59:59.747 2015]", " [core:error] down"),
    ] {
        let line = format!("{time}{rest}");
        let (written, left) = read_start(&line, None).unwrap();
        let instant = written.instant(&context(&TimeZone::UTC)).unwrap();
        assert_eq!((instant.as_second(), left), (1_434_992_399, rest));
    }
}

#[test]
fn a_format_reads_the_rest() {
    let berlin = parse_zone("Europe/Berlin").unwrap();
    for (format, text, expected) in [
        ("%d/%m/%Y %H:%M", "01/02/2015 17:30", "2015-02-01T16:30:00Z"),
        (
            "%m/%d/%y %I:%M %p",
            "1/2/15 5:30 PM",
            "2015-01-02T16:30:00Z",
        ),
        ("%y%m%d %H%M%S", "081109 203615", "2008-11-09T19:36:15Z"),
        ("%d.%m.%Y", "22.06.2015", "2015-06-21T22:00:00Z"),
        (
            "%m-%d %T%.f %z",
            "03-17 16:13:38.5 +0000",
            "2015-03-17T16:13:38.5Z",
        ),
        (
            "%d.%m.%Y %R %Z",
            "25.10.2015 02:30 CET",
            "2015-10-25T01:30:00Z",
        ),
        ("%s", "20150622", "1970-08-22T05:23:42Z"),
    ] {
        let format = format.parse().unwrap();
        let time = read(text, Some(&format)).and_then(|time| time.instant(&context(&berlin)));
        assert_eq!(time, Ok(expected.parse().unwrap()), "{text}");
        assert!(read(&format!("{text} x"), Some(&format)).is_err());
    }
    for format in ["2006-01-02", "yyyy-MM-dd", "%H:%M", "%Y-%m-%d %!"] {
        assert!(format.parse::<TimeFormat>().is_err(), "{format}");
    }
}
