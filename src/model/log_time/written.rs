//! A time as it is written, and the instant that it stands for.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::Problem;

/// The US abbreviations that RFC 2822 defines, with their offsets in hours.
const RFC_2822_ZONES: [(&str, i8); 8] = [
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
];
/// How far ahead a time without a year may be, for clocks that are fast or in another zone.
const MAX_LEAD: SignedDuration = SignedDuration::from_hours(48);
/// The longest wait for a 29 February.
const MAX_YEARS_BACK: i16 = 8;
/// How much earlier than the line before it a line of a log may have been stamped.
const MAX_DISORDER: SignedDuration = SignedDuration::from_mins(5);

pub struct Written<'a> {
    /// In the year 0, a leap year, if none is written.
    pub civil: DateTime,
    pub has_year: bool,
    pub zone: Zone<'a>,
}

pub enum Zone<'a> {
    Unstated,
    Offset(Offset),
    Named(TimeZone),
    Abbreviated {
        name: &'a str,
        /// Whether the time is in one of the forms whose US zones RFC 2822 defines.
        has_month_name: bool,
    },
}

/// What supplies the parts that a time leaves out.
pub struct Context<'a> {
    /// Applies to a time that has no offset, and gives an abbreviation its meaning.
    pub zone: &'a TimeZone,
    /// A time without a year is the latest that is not after this.
    pub now: Timestamp,
    /// In a log, the line before. It tells the two passes through a repeated hour apart.
    pub previous: Option<Timestamp>,
}

impl From<Timestamp> for Written<'_> {
    fn from(instant: Timestamp) -> Self {
        Written {
            civil: Offset::UTC.to_datetime(instant),
            has_year: true,
            zone: Zone::Offset(Offset::UTC),
        }
    }
}

impl Written<'_> {
    pub fn instant(&self, context: &Context) -> Result<Timestamp, Problem> {
        let civil = match self.has_year {
            true => self.civil,
            false => self.with_year(context.now).ok_or(Problem::OutOfRange)?,
        };
        let offset = match &self.zone {
            Zone::Offset(offset) => *offset,
            Zone::Unstated => offset_in(context.zone, civil, context.previous)?,
            Zone::Named(zone) => offset_in(zone, civil, context.previous)?,
            // The zone's own meaning goes before RFC 2822's: CST is also China's time.
            Zone::Abbreviated {
                name,
                has_month_name,
            } => offset_called(name, context.zone, civil)?
                .or_else(|| rfc_2822_offset(name).filter(|_| *has_month_name))
                .ok_or(Problem::Abbreviation)?,
        };
        offset.to_timestamp(civil).map_err(|_| Problem::OutOfRange)
    }

    fn with_year(&self, now: Timestamp) -> Option<DateTime> {
        let latest = Offset::UTC.to_datetime(now.checked_add(MAX_LEAD).ok()?);
        (0..=MAX_YEARS_BACK)
            .filter_map(|back| self.civil.with().year(latest.year() - back).build().ok())
            .find(|&civil| civil <= latest)
    }
}

fn offset_in(
    zone: &TimeZone,
    civil: DateTime,
    previous: Option<Timestamp>,
) -> Result<Offset, Problem> {
    match zone.to_ambiguous_timestamp(civil).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok(offset),
        AmbiguousOffset::Gap { .. } => Err(Problem::Skipped),
        AmbiguousOffset::Fold { before, after } => {
            let previous = previous.ok_or(Problem::Repeated)?;
            let first = before.to_timestamp(civil);
            match first.is_ok_and(|first| previous.duration_since(first) > MAX_DISORDER) {
                true => Ok(after),
                false => Ok(before),
            }
        }
    }
}

fn rfc_2822_offset(abbreviation: &str) -> Option<Offset> {
    let mut zones = RFC_2822_ZONES.into_iter();
    let (_, hours) = zones.find(|(name, _)| name.eq_ignore_ascii_case(abbreviation))?;
    Some(Offset::constant(hours))
}

/// The offset that `zone` has at this local time, if it then goes by this abbreviation.
fn offset_called(
    abbreviation: &str,
    zone: &TimeZone,
    time: DateTime,
) -> Result<Option<Offset>, Problem> {
    let is_called_so = |offset: &Offset| {
        offset.to_timestamp(time).is_ok_and(|instant| {
            let info = zone.to_offset_info(instant);
            info.abbreviation().eq_ignore_ascii_case(abbreviation)
        })
    };
    match zone.to_ambiguous_timestamp(time).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok(Some(offset).filter(is_called_so)),
        AmbiguousOffset::Fold { before, after } if [before, after].iter().all(is_called_so) => {
            Err(Problem::Repeated)
        }
        AmbiguousOffset::Fold { before, after } => {
            Ok([before, after].into_iter().find(is_called_so))
        }
        AmbiguousOffset::Gap { .. } => Ok(None),
    }
}
