//! Number functions. Integers stay exact wherever the result is one.

use std::f64::consts;

use super::Function;
use super::arguments::{optional, whole};
use crate::query::{Error, Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["abs"], 1..=1, |a, _| {
        exact_or(a, i128::checked_abs, f64::abs)
    }),
    Function::new(&["acos"], 1..=1, |a, _| of(a, f64::acos)),
    Function::new(&["asin"], 1..=1, |a, _| of(a, f64::asin)),
    Function::new(&["atan"], 1..=1, |a, _| of(a, f64::atan)),
    Function::new(&["atan2"], 2..=2, |a, _| {
        Ok(a[0].arithmetic(&a[1], |_, _| None, f64::atan2))
    }),
    Function::new(&["ceil"], 1..=1, |a, _| exact_or(a, Some, f64::ceil)),
    Function::new(&["cos"], 1..=1, |a, _| of(a, f64::cos)),
    Function::new(&["degrees", "deg"], 1..=1, |a, _| {
        of(a, |x| x * 180.0 / consts::PI)
    }),
    Function::new(&["e"], 0..=0, |_, _| Ok(consts::E.into())),
    Function::new(&["exp"], 1..=1, |a, _| of(a, f64::exp)),
    Function::new(&["floor"], 1..=1, |a, _| exact_or(a, Some, f64::floor)),
    Function::new(&["idiv"], 2..=2, |a, _| {
        divide(a, i128::checked_div, |a, b| (a / b).trunc())
    }),
    Function::new(&["imod"], 2..=2, |a, _| {
        divide(a, i128::checked_rem, |a, b| a % b)
    }),
    Function::new(&["ln"], 1..=1, |a, _| of(a, f64::ln)),
    Function::new(&["log"], 1..=1, |a, _| of(a, f64::log10)),
    Function::new(&["nan"], 0..=0, |_, _| Ok(f64::NAN.into())),
    Function::new(&["neginf", "neg_inf"], 0..=0, |_, _| {
        Ok(f64::NEG_INFINITY.into())
    }),
    Function::new(&["pi"], 0..=0, |_, _| Ok(consts::PI.into())),
    Function::new(&["posinf", "pos_inf", "inf"], 0..=0, |_, _| {
        Ok(f64::INFINITY.into())
    }),
    Function::new(&["power"], 2..=2, |a, _| {
        let exact = |base: i128, exponent: i128| base.checked_pow(exponent.try_into().ok()?);
        Ok(a[0].arithmetic(&a[1], exact, f64::powf))
    }),
    Function::new(&["radians", "rad"], 1..=1, |a, _| {
        of(a, |x| x * consts::PI / 180.0)
    }),
    Function::new(&["random"], 0..=1, |a, _| match a {
        [] => Ok(fastrand::f64().into()),
        _ => Err(Error::evaluation("RANDOM with a seed is not supported")),
    })
    .volatile(),
    Function::new(&["round", "round_even"], 1..=2, |a, _| {
        to_digits(a, f64::round_ties_even)
    }),
    Function::new(&["round_nearest"], 1..=2, |a, _| to_digits(a, f64::round)),
    Function::new(&["sign"], 1..=1, |a, _| {
        of(a, |x| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)))
    }),
    Function::new(&["sin"], 1..=1, |a, _| of(a, f64::sin)),
    Function::new(&["sqrt"], 1..=1, |a, _| of(a, f64::sqrt)),
    Function::new(&["tan"], 1..=1, |a, _| of(a, f64::tan)),
    Function::new(&["trunc"], 1..=2, |a, _| to_digits(a, f64::trunc)),
];

fn of(arguments: &[Value], body: fn(f64) -> f64) -> Result<Value> {
    Ok(arguments[0].as_f64().map(body).into())
}

fn exact_or(
    arguments: &[Value],
    exact: fn(i128) -> Option<i128>,
    approximate: fn(f64) -> f64,
) -> Result<Value> {
    match arguments[0].as_integer().and_then(exact) {
        Some(result) => Ok(result.into()),
        None => of(arguments, approximate),
    }
}

/// Drops the fractions of both operands first.
fn divide(
    arguments: &[Value],
    exact: fn(i128, i128) -> Option<i128>,
    approximate: fn(f64, f64) -> f64,
) -> Result<Value> {
    let truncated = |index: usize| exact_or(&arguments[index..], Some, f64::trunc);
    Ok(match truncated(1)? {
        Value::Int(0) => Value::Null,
        divisor => truncated(0)?.arithmetic(&divisor, exact, approximate),
    })
}

/// Rounds to so many digits after the point, or before it if they are negative.
fn to_digits(arguments: &[Value], round: fn(f64) -> f64) -> Result<Value> {
    let digits = need!(optional(arguments, 1, whole, 0));
    let scale = 10f64.powf(digits.unsigned_abs().min(308) as f64);
    Ok(match arguments[0].as_integer() {
        Some(number) if digits >= 0 => number.into(),
        Some(number) if digits >= -19 => round_integer(number, scale as i128, round),
        _ => {
            let number = need!(arguments[0].as_f64());
            Value::from(match number * scale {
                _ if digits < 0 => round(number / scale) * scale,
                scaled if scaled.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64 => {
                    round(scaled) / scale
                }
                // It has no more digits than that.
                _ => number,
            })
        }
    })
}

fn round_integer(number: i128, unit: i128, round: fn(f64) -> f64) -> Value {
    let (units, rest) = (number / unit, number % unit);
    // Rounding depends only on the sign, the parity and which side of a half the rest is.
    let fraction = 0.5 + 0.25 * (rest.abs() * 2 - unit).signum() as f64;
    let parity = units % 2;
    let rounded = round(parity as f64 + fraction * rest.signum() as f64) as i128;
    Value::from((units - parity + rounded) * unit)
}
