//! Writing a changed document over its old text.

use foldhash::HashMap;

use super::{Array, Object, Value};
use crate::model::json::Reader;
use crate::query::budget::table_entry;
use crate::query::{Account, Result};

/// Writes `new`, which was made from `old`, which was read from `text`. What has not changed keeps
/// its text, so an update loses neither the order of members nor the digits of long numbers.
/// `memory` is charged for the result.
pub fn rewrite(text: &[u8], old: &Value, new: &Value, memory: &mut Account) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    // Most updates add little, and growing would need room for two copies.
    memory.reserve(&mut out, text.len() + text.len() / 32 + 64)?;
    let mut rewriter = Rewriter { out, memory };
    rewriter.value(text, old, new).map(|()| rewriter.out)
}

struct Rewriter<'a, 'b> {
    out: Vec<u8>,
    memory: &'a mut Account<'b>,
}

impl Rewriter<'_, '_> {
    fn value(&mut self, text: &[u8], old: &Value, new: &Value) -> Result<()> {
        self.memory.budget().work_on(text.len())?;
        match (old, new) {
            _ if is_same(old, new) => self.copy(text),
            (Value::Object(old), Value::Object(new)) => self.object(text, old, new),
            (Value::Array(old), Value::Array(new)) => self.array(text, old, new),
            _ => self.write(new),
        }
    }

    fn object(&mut self, text: &[u8], old: &Object, new: &Object) -> Result<()> {
        let (mut members, mut scratch) = (Vec::new(), self.memory.budget().account());
        let mut pushed = Ok(());
        Reader::new(text).members(|reader, name| {
            pushed = scratch.push(&mut members, (name, reader.raw_value()?));
            pushed.as_ref().ok().copied()
        });
        pushed?;
        let start = self.open(b"{")?;
        for (written_name, text) in members {
            let name = written_name.text();
            if let Some((old, new)) = old.get(&name).zip(new.get(&name)) {
                self.separate(start)?;
                for part in [b"\"", written_name.as_written(), b"\":"] {
                    self.copy(part)?;
                }
                self.value(text, old, new)?;
            }
        }
        for (name, value) in new.iter().filter(|(name, _)| old.get(name).is_none()) {
            self.separate(start)?;
            self.write(&name.clone().into())?;
            self.copy(b":")?;
            self.write(value)?;
        }
        self.copy(b"}")
    }

    fn array(&mut self, text: &[u8], old: &Array, new: &Array) -> Result<()> {
        let mut scratch = self.memory.budget().account();
        scratch.charge(old.len() * (size_of::<&[u8]>() + table_entry::<(&Value, &[u8])>()))?;
        let mut texts = Vec::with_capacity(old.len());
        Reader::new(text).elements(|reader| reader.raw_value().map(|text| texts.push(text)));
        // Items may have moved, so each is also looked for by its value.
        let known: HashMap<_, _> = old.iter().zip(&texts).collect();
        let start = self.open(b"[")?;
        for (index, item) in new.iter().enumerate() {
            self.separate(start)?;
            let moved = (known.get_key_value(item)).filter(|(old, _)| is_same(old, item));
            match (moved, old.get(index).zip(texts.get(index))) {
                (_, Some((old, text))) if is_same(old, item) => self.copy(text),
                (Some((_, text)), _) => self.copy(text),
                (None, Some((old, text))) => self.value(text, old, item),
                (None, None) => self.write(item),
            }?;
        }
        self.copy(b"]")
    }

    /// Returns where the first item will start.
    fn open(&mut self, bracket: &[u8]) -> Result<usize> {
        self.copy(bracket).map(|()| self.out.len())
    }

    fn separate(&mut self, start: usize) -> Result<()> {
        self.copy(if self.out.len() > start { b"," } else { b"" })
    }

    fn copy(&mut self, text: &[u8]) -> Result<()> {
        self.memory.reserve(&mut self.out, text.len())?;
        self.out.extend_from_slice(text);
        Ok(())
    }

    fn write(&mut self, value: &Value) -> Result<()> {
        value.append_json(&mut self.out, self.memory)
    }
}

/// Equality alone takes two long numbers for the same if one double stands for both.
fn is_same(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(&new[..]).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(old), Value::Object(new)) => {
            let mut members = old.iter().zip(&new[..]);
            old.len() == new.len() && members.all(|(a, b)| a.0 == b.0 && is_same(&a.1, &b.1))
        }
        (Value::Float(..), _) | (_, Value::Float(..)) => {
            old == new && old.to_string() == new.to_string()
        }
        _ => old == new,
    }
}
