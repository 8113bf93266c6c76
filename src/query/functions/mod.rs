//! The scalar functions, in one table for each family.

/// Unwraps an argument. One of the wrong type or range makes the function's result NULL.
macro_rules! need {
    ($argument:expr) => {
        match $argument {
            Some(argument) => argument,
            None => return Ok($crate::query::Value::Null),
        }
    };
}

mod arguments;
mod array;
mod bitwise;
mod conditional;
mod date;
mod encoding;
mod function;
mod mask;
mod nested;
mod number;
mod object;
mod path;
mod pattern;
mod regexp;
mod string;
mod token;
mod types;

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::de::{Deserialize, Deserializer, Error};
use serde::{Serialize, Serializer};

pub use array::{memory_to_transpose, transpose};
pub use date::parse_duration;
pub use function::{Function, MANY, Moment};
pub use pattern::{like, like_literals, like_prefix};
pub use string::{lower, upper};

static FAMILIES: &[&[Function]] = &[
    array::FUNCTIONS,
    bitwise::FUNCTIONS,
    conditional::FUNCTIONS,
    date::FUNCTIONS,
    encoding::FUNCTIONS,
    mask::FUNCTIONS,
    nested::FUNCTIONS,
    number::FUNCTIONS,
    object::FUNCTIONS,
    path::FUNCTIONS,
    regexp::FUNCTIONS,
    string::FUNCTIONS,
    token::FUNCTIONS,
    types::FUNCTIONS,
];

impl Function {
    /// `name` must be in lower case.
    pub fn named(name: &str) -> Option<&'static Function> {
        static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
            let functions = FAMILIES.iter().copied().flatten();
            let named = |f: &'static Function| f.names.iter().map(move |&name| (name, f));
            functions.flat_map(named).collect()
        });
        BY_NAME.get(name).copied()
    }
}

/// By name, so that nodes whose tables differ never take one function for another.
impl Serialize for Function {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.name().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for &'static Function {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Function::named(<&str>::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("an unknown function"))
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::query::{Budget, Value};

    fn all() -> impl Iterator<Item = &'static Function> {
        FAMILIES.iter().copied().flatten()
    }

    #[test]
    fn no_name_is_taken_twice() {
        for function in all() {
            for name in function.names {
                assert!(
                    std::ptr::eq(Function::named(name).unwrap(), function),
                    "{name}"
                );
            }
        }
    }

    #[test]
    fn every_function_is_in_the_manual() {
        let manual = include_str!("../../../docs/query-functions.md").to_lowercase();
        for name in all().map(|function| function.names[0]) {
            assert!(manual.contains(&format!("`{name}(")), "{name}");
        }
    }

    #[test]
    fn awkward_arguments_give_a_value_or_an_error() {
        let samples = r#"[null, true, 0, 1, -1, 3, 64, 0.5, 1e300, -1e300, 9223372036854775807,
            -9223372036854775808, 253402250399999, -377705073600000, "", "é", "añb€ c", "%", "%9", "%:",
            "(", "a[*].b[1:]", "day", "month", "calendar_month", "millennium", "iso_week", "Asia/Tokyo",
            "9999-12-31T23:59:59.999-12:00", "-9999-01-01", "12:30", "%s %@", "YYYY-é", "9999999999h",
            [], [1, null, "é", [2]], {}, {"a": [{"b": [1, 2]}], "pattern": "b", "anchor": -2}]"#;
        let mut samples = Value::from_json(samples.as_bytes())
            .unwrap()
            .as_array()
            .unwrap()
            .to_vec();
        samples.extend([
            Value::Missing,
            f64::NAN.into(),
            f64::INFINITY.into(),
            Value::from_stored(b"\xff"),
        ]);
        let budget = Budget::fixed(usize::MAX, 1 << 20);
        let moment = Moment {
            budget: &budget,
            started: Timestamp::UNIX_EPOCH,
        };
        let mut random = fastrand::Rng::with_seed(7);
        for function in all() {
            let (&least, &most) = (function.arity.start(), function.arity.end());
            for _ in 0..4usize.pow(most.min(4) as u32) * 10 {
                let count = random.usize(least..=most.min(4));
                let arguments: Vec<_> = (0..count)
                    .map(|_| samples[random.usize(..samples.len())].clone())
                    .collect();
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    function.call(&arguments, &moment, &mut budget.account())
                }));
                assert!(outcome.is_ok(), "{function:?}{arguments:?}");
            }
        }
    }
}
