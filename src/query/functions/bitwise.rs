//! Functions on the bits of 64-bit integers. Positions run from 1, the least significant.
//!
//! Results are signed, as in Couchbase, unless an operand is too large to be.

use super::arguments::{boolean, optional};
use super::{Function, MANY};
use crate::query::{Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["bitand"], 2..=MANY, |a, _| fold(a, !0, |a, b| a & b)),
    Function::new(&["bitor"], 2..=MANY, |a, _| fold(a, 0, |a, b| a | b)),
    Function::new(&["bitxor"], 2..=MANY, |a, _| fold(a, 0, |a, b| a ^ b)),
    Function::new(&["bitnot"], 1..=1, |a, _| {
        Ok(number(!need!(bits(&a[0])), a))
    }),
    Function::new(&["bitset"], 2..=2, |a, _| {
        Ok(number(need!(bits(&a[0])) | need!(mask(&a[1])), a))
    }),
    Function::new(&["bitclear"], 2..=2, |a, _| {
        Ok(number(need!(bits(&a[0])) & !need!(mask(&a[1])), a))
    }),
    Function::new(&["bitshift"], 2..=3, |a, _| shift(a)),
    Function::new(&["bittest", "isbitset"], 2..=3, |a, _| {
        let mask = need!(mask(&a[1]));
        let set = need!(bits(&a[0])) & mask;
        let needs_all = need!(optional(a, 2, boolean, false));
        Ok(if needs_all { set == mask } else { set != 0 }.into())
    }),
];

fn bits(integer: &Value) -> Option<u64> {
    integer.as_integer().map(|integer| integer as u64)
}

fn number(bits: u64, operands: &[Value]) -> Value {
    match operands
        .iter()
        .any(|operand| matches!(operand, Value::Uint(_)))
    {
        true => bits.into(),
        false => bits.cast_signed().into(),
    }
}

fn fold(arguments: &[Value], identity: u64, combine: fn(u64, u64) -> u64) -> Result<Value> {
    let step = |so_far, next: &Value| Some(combine(so_far, bits(next)?));
    Ok(number(
        need!(arguments.iter().try_fold(identity, step)),
        arguments,
    ))
}

/// The bits at one position or an array of them.
fn mask(positions: &Value) -> Option<u64> {
    let positions = positions
        .as_array()
        .unwrap_or(std::slice::from_ref(positions));
    positions.iter().try_fold(0, |mask, position| {
        let position = position
            .as_i64()
            .filter(|position| (1..=64).contains(position))?;
        Some(mask | 1 << (position - 1))
    })
}

fn shift(arguments: &[Value]) -> Result<Value> {
    let (bits, left) = (need!(bits(&arguments[0])), need!(arguments[1].as_i64()));
    let distance = left.unsigned_abs().min(64) as u32;
    let shifted = match need!(optional(arguments, 2, boolean, false)) {
        true => bits.rotate_left(left.rem_euclid(64) as u32),
        false if left < 0 => bits.unbounded_shr(distance),
        false => bits.unbounded_shl(distance),
    };
    Ok(number(shifted, arguments))
}
