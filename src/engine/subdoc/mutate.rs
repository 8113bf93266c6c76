//! Changing parts of a document. The changes are made to a copy, so a failure leaves no trace.

use std::num::NonZeroI64;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use super::limits::MAX_DEPTH;
use super::path::{self, Step};
use super::text::{self, Entry, Place};
use crate::model::json;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    /// Replaces the whole value. Neither the old nor the new has to be JSON.
    SetWhole,
    /// Removes the item. It must come last.
    RemoveWhole,
    Insert,
    Upsert,
    Replace,
    Remove,
    Append,
    Prepend,
    ArrayInsert,
    AddUnique,
    Counter,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Spec<'a> {
    pub operation: Operation,
    #[serde(with = "serde_bytes")]
    pub path: &'a [u8],
    #[serde(with = "serde_bytes")]
    pub value: &'a [u8],
    /// Make any objects that are missing along the path, and a missing array at its end.
    pub create_parents: bool,
}

pub enum Edited {
    To(Vec<u8>),
    Removed,
}

pub struct Mutated {
    pub document: Edited,
    /// The index and the new value of each counter.
    pub counters: Vec<(usize, i64)>,
}

/// The first spec that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub index: usize,
    pub fault: Fault,
}

/// Applies `specs` in order to `document`, or to a new and empty one.
pub fn mutate(document: Option<&[u8]>, specs: &[Spec]) -> Result<Mutated, Failure> {
    Draft::new(document, specs).finish()
}

fn empty_root(specs: &[Spec]) -> &'static [u8] {
    use Operation::*;
    match specs.first().map(|spec| (spec.operation, spec.path)) {
        Some((Append | Prepend | AddUnique, []) | (_, [b'[', ..])) => b"[]",
        _ => b"{}",
    }
}

/// The working copy of a document, with the specs that are yet to be applied to it.
pub struct Draft<'a> {
    text: Vec<u8>,
    is_validated: bool,
    specs: &'a [Spec<'a>],
}

impl<'a> Draft<'a> {
    /// The memory that a draft takes. It is allocated once, and no spec makes another copy.
    pub fn size(document: Option<&[u8]>, specs: &[Spec]) -> usize {
        // Each step of a path can add quotes, a colon and braces, and a counter 20 characters.
        const PUNCTUATION: usize = 5 * MAX_DEPTH + 32;
        let growth = |spec: &Spec| spec.path.len() + spec.value.len() + PUNCTUATION;
        document.map_or(0, <[u8]>::len) + specs.iter().map(growth).sum::<usize>()
    }

    pub fn new(document: Option<&[u8]>, specs: &'a [Spec<'a>]) -> Draft<'a> {
        let mut text = Vec::with_capacity(Draft::size(document, specs));
        text.extend_from_slice(document.unwrap_or_else(|| empty_root(specs)));
        Draft {
            text,
            is_validated: false,
            specs,
        }
    }

    pub fn finish(mut self) -> Result<Mutated, Failure> {
        let (mut counters, capacity) = (Vec::new(), self.text.capacity());
        for (index, spec) in self.specs.iter().enumerate() {
            let counter = self.apply(spec).map_err(|fault| Failure { index, fault })?;
            counters.extend(counter.map(|number| (index, number)));
        }
        debug_assert_eq!(self.text.capacity(), capacity, "the draft outgrew its size");
        let document = match self.specs.last().map(|spec| spec.operation) {
            Some(Operation::RemoveWhole) => Edited::Removed,
            _ => Edited::To(self.text),
        };
        Ok(Mutated { document, counters })
    }

    /// Returns the new value of a counter.
    fn apply(&mut self, spec: &Spec) -> Result<Option<i64>, Fault> {
        use Operation::*;
        let path = path::parse(spec.path)?;
        match (spec.operation, path.as_slice()) {
            (SetWhole, []) => {
                spec.value.clone_into(&mut self.text);
                self.is_validated = false;
            }
            (RemoveWhole, []) => {}
            (Insert | Upsert, [.., Step::Name(_)]) | (Replace, [_, ..]) => self.put(spec, &path)?,
            (Remove, [_, ..]) => {
                let entry = self.find(&path)?.found()?;
                self.remove(entry);
            }
            (Append | Prepend | AddUnique, _) => self.add_to_array(spec, &path)?,
            (ArrayInsert, [array @ .., Step::Index(index)]) => {
                self.insert_in_array(spec, array, *index)?;
            }
            (Counter, [_, ..]) => return self.count(spec, &path).map(Some),
            _ => return Err(Fault::PathInvalid),
        }
        Ok(None)
    }

    fn put(&mut self, spec: &Spec, path: &[Step]) -> Result<(), Fault> {
        let value = check_value(spec.value, path.len())?;
        match (self.find(path)?, spec.operation) {
            (Place::Found(_), Operation::Insert) => return Err(Fault::PathExists),
            (place @ Place::Found(_), _) | (place, Operation::Replace) => {
                self.splice(place.found()?.value, &[value]);
            }
            (place, _) => self.create(place, path, &[value], spec.create_parents)?,
        }
        Ok(())
    }

    fn add_to_array(&mut self, spec: &Spec, path: &[Step]) -> Result<(), Fault> {
        let is_unique = spec.operation == Operation::AddUnique;
        if is_unique && json::depth(spec.value) != Some(0) {
            return Err(Fault::ValueInvalid);
        }
        let values = self.check_list(spec.value, path.len())?;
        let array = match self.find(path)? {
            place @ Place::Absent { .. } if spec.create_parents => {
                return self.create(place, path, &[b"[", values, b"]"], true);
            }
            place => self.array_at(place)?,
        };
        if is_unique {
            self.check_unique(&array, values)?;
        }
        let first = (spec.operation == Operation::Prepend)
            .then(|| text::entries(&self.text, &array).next())
            .flatten();
        self.add_entries(array, first, &[values]);
        Ok(())
    }

    fn check_unique(&self, array: &Range<usize>, value: &[u8]) -> Result<(), Fault> {
        text::entries(&self.text, array).try_for_each(|entry| match &self.text[entry.value] {
            element if element == value => Err(Fault::PathExists),
            element if text::is_container(element) => Err(Fault::PathMismatch),
            _ => Ok(()),
        })
    }

    fn insert_in_array(&mut self, spec: &Spec, path: &[Step], index: usize) -> Result<(), Fault> {
        let values = self.check_list(spec.value, path.len())?;
        let place = self.find(path)?;
        let array = self.array_at(place)?;
        let successor = {
            let mut elements = text::entries(&self.text, &array);
            if elements.by_ref().take(index).count() < index {
                return Err(Fault::PathNotFound);
            }
            elements.next()
        };
        self.add_entries(array, successor, &[values]);
        Ok(())
    }

    fn count(&mut self, spec: &Spec, path: &[Step]) -> Result<i64, Fault> {
        let delta = integer(spec.value).ok().and_then(NonZeroI64::new);
        let delta = delta.ok_or(Fault::DeltaInvalid)?.get();
        match self.find(path)? {
            Place::Found(entry) => {
                let old = integer(&self.text[entry.value.clone()])?;
                let new = old.checked_add(delta).ok_or(Fault::ValueInvalid)?;
                self.splice(entry.value, &[new.to_string().as_bytes()]);
                Ok(new)
            }
            place => {
                let digits = delta.to_string();
                self.create(place, path, &[digits.as_bytes()], spec.create_parents)?;
                Ok(delta)
            }
        }
    }

    fn find(&mut self, path: &[Step]) -> Result<Place, Fault> {
        if !self.is_validated {
            text::validate_document(&self.text)?;
            self.is_validated = true;
        }
        Ok(text::find(&self.text, path))
    }

    fn array_at(&self, place: Place) -> Result<Range<usize>, Fault> {
        let value = place.found()?.value;
        let is_array = self.text[value.start] == b'[';
        is_array.then_some(value).ok_or(Fault::PathMismatch)
    }

    /// Adds a `value`, given in parts, at the end of a `path` that was not found, but stopped at `place`.
    fn create(
        &mut self,
        place: Place,
        path: &[Step],
        value: &[&[u8]],
        create_parents: bool,
    ) -> Result<(), Fault> {
        let Place::Absent {
            container,
            steps_left,
        } = place
        else {
            return Err(Fault::PathMismatch);
        };
        if steps_left > 1 && !create_parents {
            return Err(Fault::PathNotFound);
        }
        let names = path[path.len() - steps_left..]
            .iter()
            .map(|step| match step {
                Step::Name(name) => Ok(format!("{}:", serde_json::Value::from(name.as_str()))),
                Step::Index(_) | Step::Last => Err(Fault::PathNotFound),
            });
        let opening = names.collect::<Result<Vec<_>, _>>()?.join("{");
        let closing = "}".repeat(steps_left - 1);
        let member = [&[opening.as_bytes()], value, &[closing.as_bytes()]].concat();
        self.add_entries(container, None, &member);
        Ok(())
    }

    /// Checks one or more values, with commas between, for an array inside `depth` containers.
    fn check_list<'v>(&mut self, values: &'v [u8], depth: usize) -> Result<&'v [u8], Fault> {
        // They are put in brackets in the draft's spare room, which was reserved for them.
        let end = self.text.len();
        self.splice(end..end, &[b"[", values, b"]"]);
        let checked = check_value(&self.text[end..], depth).map(|_| values.trim_ascii());
        self.text.truncate(end);
        match checked? {
            [] => Err(Fault::ValueInvalid),
            values => Ok(values),
        }
    }

    /// Puts the entries that `parts` spell before `successor`, or else last.
    fn add_entries(&mut self, container: Range<usize>, successor: Option<Entry>, parts: &[&[u8]]) {
        let end = self.text[..container.end - 1].trim_ascii_end().len();
        match successor {
            Some(Entry { start, .. }) => self.splice(start..start, &[parts, &[b","]].concat()),
            None if end == container.start + 1 => self.splice(end..end, parts),
            None => self.splice(end..end, &[&[&b","[..]], parts].concat()),
        }
    }

    /// Takes a comma with it, unless it is the only entry.
    fn remove(&mut self, entry: Entry) {
        let before = self.text[..entry.start].trim_ascii_end();
        let after = self.text[entry.value.end..].trim_ascii_start();
        let range = match (before, after) {
            ([kept @ .., b','], _) => kept.len()..entry.value.end,
            (_, [b',', kept @ ..]) => entry.start..self.text.len() - kept.trim_ascii_start().len(),
            _ => entry.start..entry.value.end,
        };
        self.text.drain(range);
    }

    fn splice(&mut self, range: Range<usize>, parts: &[&[u8]]) {
        let (mut at, len) = (range.start, parts.iter().map(|part| part.len()).sum());
        self.text.splice(range, std::iter::repeat_n(0, len));
        for part in parts {
            self.text[at..at + part.len()].copy_from_slice(part);
            at += part.len();
        }
    }
}

/// Checks a value that is to lie inside `depth` containers, and trims it.
fn check_value(value: &[u8], depth: usize) -> Result<&[u8], Fault> {
    if depth + json::depth(value).ok_or(Fault::ValueInvalid)? > MAX_DEPTH {
        return Err(Fault::ValueTooDeep);
    }
    Ok(value.trim_ascii())
}

fn integer(text: &[u8]) -> Result<i64, Fault> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return Err(Fault::PathMismatch);
    }
    let text = str::from_utf8(text).expect("digits are ASCII");
    text.parse().map_err(|_| Fault::NumberTooBig)
}
