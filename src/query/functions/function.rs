//! What a scalar function is: its names, its body, and what the planner and the budget must know.

use std::fmt;
use std::ops::RangeInclusive;

use jiff::Timestamp;

use crate::query::value::{check_weight, total_weight};
use crate::query::{Account, Budget, Result, Value};

/// As the most arguments: any number.
pub const MANY: usize = usize::MAX;
/// A body may allocate this many times the weight of its arguments without asking. It covers a hash
/// table of an array's items, or a string that grows and is then copied into a value.
const FREE_GROWTH: usize = 4;

/// What a function can know besides its arguments.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    /// When the statement began.
    pub started: Timestamp,
    pub budget: &'a Budget,
}

impl Moment<'_> {
    /// To be called before building a value of this weight. Room is made for two, since it is built
    /// in a buffer that grows or that is copied at the end.
    pub fn make_room(&self, weight: usize) -> Result<()> {
        check_weight(weight)?;
        self.budget.make_room(2 * weight)
    }
}

type Body = fn(&[Value], &Moment) -> Result<Value>;

/// The position of an argument, and what refuses a constant there before any row is read.
type ConstantCheck = (usize, fn(&Value) -> Result<()>);

pub struct Function {
    /// In lower case. The first is the main one.
    pub names: &'static [&'static str],
    pub arity: RangeInclusive<usize>,
    sees_null: bool,
    sees_missing: bool,
    /// Whether it may allocate in proportion to its arguments.
    builds: bool,
    /// It can give different results for the same arguments, so it cannot be indexed or folded.
    pub is_volatile: bool,
    /// Its result holds for one statement, so it can bound an index scan but cannot be indexed.
    pub reads_moment: bool,
    pub constant_checks: &'static [ConstantCheck],
    body: Body,
}

impl Function {
    /// `body` is not called if any argument is MISSING or NULL, which is then the result.
    /// A body that is much slower than copying its arguments must count its work, as nothing else can
    /// stop it. One that allocates more than [`FREE_GROWTH`] must call [`Moment::make_room`] first.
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
            builds: true,
            is_volatile: false,
            reads_moment: false,
            constant_checks: &[],
            body,
        }
    }

    #[inline]
    pub fn name(&self) -> &'static str {
        self.names[0]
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

    /// The body returns a small value or a part of an argument, and copies nothing without asking.
    pub const fn only_reading(mut self) -> Function {
        self.builds = false;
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

    /// There must be as many arguments as `arity` allows. `memory` is charged for the result.
    #[inline]
    pub fn call(
        &self,
        arguments: &[Value],
        moment: &Moment,
        memory: &mut Account,
    ) -> Result<Value> {
        let unknowns = arguments.iter().filter(|argument| argument.is_unknown());
        match unknowns.min() {
            Some(Value::Missing) if !self.sees_missing => Ok(Value::Missing),
            Some(Value::Null) if !self.sees_null => Ok(Value::Null),
            _ => {
                let given = total_weight(arguments);
                if self.builds {
                    moment.budget.make_room(FREE_GROWTH * given)?;
                }
                moment.budget.work_on(given)?;
                let result = (self.body)(arguments, moment)?.checked()?;
                moment.budget.work_on(result.weight())?;
                memory.charge(result.weight()).map(|()| result)
            }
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
