//! Arrays and objects. Each knows its weight and depth, so limits are checked without a walk.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use super::{Text, Value};

const OVERHEAD: usize = 64;

#[derive(Debug)]
struct Measured<T> {
    parts: Vec<T>,
    weight: usize,
    depth: usize,
}

impl<T> Measured<T> {
    fn new(parts: Vec<T>, measure: impl Fn(&T) -> (usize, usize)) -> Arc<Measured<T>> {
        let sizes = parts.iter().map(measure);
        let (weight, depth) = sizes.fold((OVERHEAD, 1), |(total, deepest), (weight, depth)| {
            (
                usize::saturating_add(total, weight),
                usize::max(deepest, depth + 1),
            )
        });
        Arc::new(Measured {
            parts,
            weight,
            depth,
        })
    }
}

/// May hold MISSING, which is written as `null`.
#[derive(Clone, Debug)]
pub struct Array(Arc<Measured<Value>>);

/// Recognises one array without keeping its items in memory.
#[derive(Default)]
pub struct Identity(Weak<Measured<Value>>);

impl Identity {
    pub fn is(&self, array: &Array) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&array.0)
    }
}

impl Array {
    pub fn identity(&self) -> Identity {
        Identity(Arc::downgrade(&self.0))
    }

    pub(super) fn weight(&self) -> usize {
        self.0.weight
    }

    pub(super) fn depth(&self) -> usize {
        self.0.depth
    }
}

impl From<Vec<Value>> for Array {
    fn from(items: Vec<Value>) -> Array {
        Array(Measured::new(items, |item| (item.weight(), item.depth())))
    }
}

impl Deref for Array {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.parts
    }
}

/// Its members are in order of name, and none is MISSING.
#[derive(Clone, Debug)]
pub struct Object(Arc<Measured<(Text, Value)>>);

impl Object {
    #[inline]
    pub fn get(&self, name: &str) -> Option<&Value> {
        let index = self.binary_search_by(|(member, _)| member.as_str().cmp(name));
        index.ok().map(|index| &self[index].1)
    }

    /// A copy with one member set, or removed if `value` is MISSING.
    pub fn with(&self, name: Text, value: Value) -> Object {
        self.iter().cloned().chain([(name, value)]).collect()
    }

    pub(super) fn weight(&self) -> usize {
        self.0.weight
    }

    pub(super) fn depth(&self) -> usize {
        self.0.depth
    }
}

/// The last of a name wins, and a MISSING one is left out.
impl<N: Into<Text>> FromIterator<(N, Value)> for Object {
    fn from_iter<I: IntoIterator<Item = (N, Value)>>(members: I) -> Object {
        let named = members
            .into_iter()
            .map(|(name, value)| (name.into(), value));
        let mut members: Vec<(Text, Value)> = named.collect();
        members.reverse();
        members.sort_by(|a, b| a.0.cmp(&b.0));
        members.dedup_by(|earlier, later| earlier.0 == later.0);
        members.retain(|(_, value)| !value.is_missing());
        Object(Measured::new(members, |(name, value)| {
            (
                size_of::<Text>() + name.len() + value.weight(),
                value.depth(),
            )
        }))
    }
}

impl Deref for Object {
    type Target = [(Text, Value)];

    fn deref(&self) -> &[(Text, Value)] {
        &self.0.parts
    }
}
