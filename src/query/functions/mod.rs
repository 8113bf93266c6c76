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
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use jiff::Timestamp;

use super::{Result, Value};
pub use date::parse_duration;
pub use pattern::{like, like_prefix};

/// As the most arguments: any number.
pub const MANY: usize = usize::MAX;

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

/// What a function can know besides its arguments.
pub struct Moment {
    /// When the statement began.
    pub started: Timestamp,
    /// Whether a write is waiting for the result, to put it in an index.
    pub is_indexing: bool,
}

type Body = fn(&[Value], &Moment) -> Result<Value>;
/// The position of an argument, and what refuses a constant there before any row is read.
type ConstantCheck = (usize, fn(&Value) -> Result<()>);

pub struct Function {
    /// In lower case. The first is the main one.
    names: &'static [&'static str],
    pub arity: RangeInclusive<usize>,
    sees_null: bool,
    sees_missing: bool,
    /// It can give different results for the same arguments, so it cannot be indexed or folded.
    pub is_volatile: bool,
    /// Its result holds for one statement, so it can bound an index scan but cannot be indexed.
    pub reads_moment: bool,
    pub constant_checks: &'static [ConstantCheck],
    body: Body,
}

impl Function {
    /// `body` is not called if any argument is MISSING or NULL, which is then the result.
    /// A body must take time about linear in its arguments and result, as nothing can stop it, and
    /// must call [`super::value::check_weight`] before building a result far larger than they are.
    pub const fn new(
        names: &'static [&'static str],
        arity: RangeInclusive<usize>,
        body: Body,
    ) -> Function {
        Function {
            names,
            arity,
            sees_null: false,
            sees_missing: false,
            is_volatile: false,
            reads_moment: false,
            constant_checks: &[],
            body,
        }
    }

    /// The body deals with MISSING and NULL itself.
    pub const fn seeing_unknowns(mut self) -> Function {
        self.sees_missing = true;
        self.seeing_null()
    }

    /// The body deals with NULL itself.
    pub const fn seeing_null(mut self) -> Function {
        self.sees_null = true;
        self
    }

    pub const fn reading_moment(mut self) -> Function {
        self.reads_moment = true;
        self
    }

    pub const fn checking(mut self, checks: &'static [ConstantCheck]) -> Function {
        self.constant_checks = checks;
        self
    }

    pub const fn volatile(mut self) -> Function {
        self.is_volatile = true;
        self
    }

    /// `name` must be in lower case.
    pub fn named(name: &str) -> Option<&'static Function> {
        static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
            let functions = FAMILIES.iter().copied().flatten();
            let named = |f: &'static Function| f.names.iter().map(move |&name| (name, f));
            functions.flat_map(named).collect()
        });
        BY_NAME.get(name).copied()
    }

    /// There must be as many arguments as `arity` allows.
    #[inline]
    pub fn call(&self, arguments: &[Value], moment: &Moment) -> Result<Value> {
        let unknowns = arguments.iter().filter(|argument| argument.is_unknown());
        match unknowns.min() {
            Some(Value::Missing) if !self.sees_missing => Ok(Value::Missing),
            Some(Value::Null) if !self.sees_null => Ok(Value::Null),
            _ => (self.body)(arguments, moment)?.checked(),
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        self.names[0] == other.names[0]
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.names[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let moment = Moment {
            started: Timestamp::UNIX_EPOCH,
            is_indexing: false,
        };
        let mut random = fastrand::Rng::with_seed(7);
        for function in all() {
            let (&least, &most) = (function.arity.start(), function.arity.end());
            for _ in 0..4usize.pow(most.min(4) as u32) * 10 {
                let count = random.usize(least..=most.min(4));
                let arguments: Vec<_> = (0..count)
                    .map(|_| samples[random.usize(..samples.len())].clone())
                    .collect();
                let outcome = std::panic::catch_unwind(|| function.call(&arguments, &moment));
                assert!(outcome.is_ok(), "{function:?}{arguments:?}");
            }
        }
    }
}
