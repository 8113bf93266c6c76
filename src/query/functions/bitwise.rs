//! Functions on the bits of 64-bit integers. Positions run from 1, the least significant.

use super::arguments::{boolean, optional};
use super::{Function, MANY};
use crate::query::{Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["bitand"], 2..=MANY, |a, _| fold(a, -1, |a, b| a & b)),
    Function::new(&["bitor"], 2..=MANY, |a, _| fold(a, 0, |a, b| a | b)),
    Function::new(&["bitxor"], 2..=MANY, |a, _| fold(a, 0, |a, b| a ^ b)),
    Function::new(
        &["bitnot"],
        1..=1,
        |a, _| Ok((!need!(a[0].as_i64())).into()),
    ),
    Function::new(&["bitset"], 2..=2, |a, _| {
        Ok((need!(a[0].as_i64()) | need!(mask(&a[1]))).into())
    }),
    Function::new(&["bitclear"], 2..=2, |a, _| {
        Ok((need!(a[0].as_i64()) & !need!(mask(&a[1]))).into())
    }),
    Function::new(&["bitshift"], 2..=3, |a, _| shift(a)),
    Function::new(&["bittest", "isbitset"], 2..=3, |a, _| {
        let mask = need!(mask(&a[1]));
        let set = need!(a[0].as_i64()) & mask;
        let needs_all = need!(optional(a, 2, boolean, false));
        Ok(if needs_all { set == mask } else { set != 0 }.into())
    }),
];

fn fold(arguments: &[Value], identity: i64, combine: fn(i64, i64) -> i64) -> Result<Value> {
    let step = |bits, next: &Value| Some(combine(bits, next.as_i64()?));
    Ok(arguments.iter().try_fold(identity, step).into())
}

/// The bits at one position or an array of them.
fn mask(positions: &Value) -> Option<i64> {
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
    let (bits, left) = (
        need!(arguments[0].as_i64()) as u64,
        need!(arguments[1].as_i64()),
    );
    let distance = left.unsigned_abs().min(64) as u32;
    let shifted = match need!(optional(arguments, 2, boolean, false)) {
        true => bits.rotate_left(left.rem_euclid(64) as u32),
        false if left < 0 => bits.unbounded_shr(distance),
        false => bits.unbounded_shl(distance),
    };
    Ok(Value::Int(shifted as i64))
}
