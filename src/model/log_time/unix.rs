//! Unix times, whose size gives their unit.

use jiff::Timestamp;
use jiff::civil::DateTime;

use super::{Problem, Written};

/// Unix times stay below this many seconds (the year 2286), which tells their units apart.
const MAX_SECONDS: u64 = 10_000_000_000;
const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// `None` if the text is no number.
pub fn read(text: &str) -> Option<Result<Written<'static>, Problem>> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    // A float would round, which could carry into the next hour.
    let (whole, billionths) = match (whole.parse::<u64>(), billionths(fraction.as_bytes())) {
        (Ok(whole), (billionths, len)) if len == fraction.len() => (whole.into(), billionths),
        _ => {
            let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
            (
                float.floor() as i128,
                ((float - float.floor()) * 1e9) as u32,
            )
        }
    };
    Some(instant(whole, billionths).map(Written::from))
}

/// The fraction whose digits `text` starts with, and how many there are.
pub fn billionths(text: &[u8]) -> (u32, usize) {
    let len = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let digits = &text[..len.min(9)];
    let number = (digits.iter()).fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
    (number * 10u32.pow(9 - digits.len() as u32), len)
}

fn instant(whole: i128, billionths: u32) -> Result<Timestamp, Problem> {
    if u64::try_from(whole).is_ok_and(is_compact_date) {
        return Err(Problem::CompactDate);
    }
    let per_second = [1, 1_000, 1_000_000, NANOS_PER_SECOND]
        .into_iter()
        .find(|per_second| whole.unsigned_abs() < (MAX_SECONDS * per_second).into())
        .ok_or(Problem::OutOfRange)?;
    let nanos = whole * i128::from(NANOS_PER_SECOND / per_second)
        + i128::from(u64::from(billionths) / per_second);
    Timestamp::from_nanosecond(nanos).map_err(|_| Problem::OutOfRange)
}

/// `YYYYMMDD`, alone or with minutes, seconds or milliseconds, in the years 1900 to 2099.
fn is_compact_date(number: u64) -> bool {
    [1, 10_000, 1_000_000, 1_000_000_000]
        .into_iter()
        .filter(|scale| (19_000_101 * scale..21_000_000 * scale).contains(&number))
        .any(|scale| {
            let digits = format!(
                "{:0<14.14}",
                (number / (scale / 1_000_000).max(1)).to_string()
            );
            DateTime::strptime("%Y%m%d%H%M%S", digits).is_ok()
        })
}
