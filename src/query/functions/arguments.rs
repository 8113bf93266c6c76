//! Reading arguments, and building results whose size the arguments do not bound.

use super::Moment;
use crate::query::{Result, Value};

/// A whole number, with those beyond 64 bits taken as the nearest within.
pub fn whole(value: &Value) -> Option<i64> {
    match *value {
        Value::Float(number, _) if number.fract() == 0.0 => Some(number as i64),
        Value::Uint(_) => Some(i64::MAX),
        _ => value.as_i64(),
    }
}

/// A whole number that is not negative.
pub fn count(value: &Value) -> Option<usize> {
    usize::try_from(whole(value)?).ok()
}

pub fn boolean(value: &Value) -> Option<bool> {
    match *value {
        Value::Bool(truth) => Some(truth),
        _ => None,
    }
}

/// The argument at `index` if there is one. `None` if it has the wrong type.
pub fn optional<'a, T>(
    arguments: &'a [Value],
    index: usize,
    read: impl Fn(&'a Value) -> Option<T>,
    default: T,
) -> Option<T> {
    arguments.get(index).map_or(Some(default), read)
}

/// An object of options. As in Couchbase, a member of the wrong type counts as not given.
#[derive(Clone, Copy)]
pub struct Options<'a>(Option<&'a Value>);

impl<'a> Options<'a> {
    /// `None` if the argument at `index` is there and is not an object.
    pub fn at(arguments: &'a [Value], index: usize) -> Option<Options<'a>> {
        let given = arguments.get(index);
        given
            .is_none_or(|options| options.as_object().is_some())
            .then_some(Options(given))
    }

    pub fn get(self, name: &str) -> Option<&'a Value> {
        self.0?.as_object()?.get(name)
    }

    pub fn flag(self, name: &str, default: bool) -> bool {
        self.get(name).and_then(boolean).unwrap_or(default)
    }

    pub fn text(self, name: &str) -> Option<&'a str> {
        self.get(name)?.as_str()
    }
}

/// An array being built, which is refused as soon as there is no room for it.
pub struct Items<'a> {
    pub values: Vec<Value>,
    weight: usize,
    moment: &'a Moment<'a>,
}

impl<'a> Items<'a> {
    pub fn new(moment: &'a Moment) -> Items<'a> {
        Items {
            values: Vec::new(),
            weight: 0,
            moment,
        }
    }

    pub fn push(&mut self, item: impl Into<Value>) -> Result<()> {
        let item = item.into();
        self.weight += item.weight();
        self.moment.make_room(self.weight)?;
        self.moment.budget.work(1)?;
        self.values.push(item);
        Ok(())
    }
}

pub fn array_of(
    source: impl IntoIterator<Item = impl Into<Value>>,
    moment: &Moment,
) -> Result<Value> {
    let mut items = Items::new(moment);
    source.into_iter().try_for_each(|item| items.push(item))?;
    items.values.shrink_to_fit();
    Ok(items.values.into())
}

/// An array that has about as many items as the arguments had.
pub fn cloned<'v>(items: impl IntoIterator<Item = &'v Value>) -> Result<Value> {
    Ok(items.into_iter().cloned().collect())
}

/// Adds to a string being built, if there is room.
pub fn append(text: &mut String, more: &str, moment: &Moment) -> Result<()> {
    moment.make_room(text.len() + more.len())?;
    text.push_str(more);
    Ok(())
}
