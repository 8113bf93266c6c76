//! The scalar functions, in one table for each family.

mod pattern;

use std::collections::HashMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use jiff::Timestamp;

use super::{Result, Value};
pub use pattern::{like, like_prefix};

/// As the most arguments: any number.
pub const MANY: usize = usize::MAX;

static FAMILIES: &[&[Function]] = &[];

/// What a function can know besides its arguments.
pub struct Moment {
    /// When the statement began.
    pub started: Timestamp,
}

type Body = fn(&[Value], &Moment) -> Result<Value>;

pub struct Function {
    /// In lower case. The first is the main one.
    names: &'static [&'static str],
    pub arity: RangeInclusive<usize>,
    sees_unknowns: bool,
    /// It can give different results for the same arguments, so it cannot be indexed or folded.
    pub is_volatile: bool,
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
            sees_unknowns: false,
            is_volatile: false,
            body,
        }
    }

    /// The body deals with MISSING and NULL itself.
    pub const fn seeing_unknowns(mut self) -> Function {
        self.sees_unknowns = true;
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
            Some(unknown) if !self.sees_unknowns => Ok(unknown.clone()),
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
