//! A document variable: a copy of the stored bytes, the fields that the query uses, and the whole
//! value only if it is asked for.

use crate::model::{Attributes, json};
use crate::query::value::{Object, Text, read_fields, total_weight};
use crate::query::{Account, Budget, Result, Value};

/// A larger buffer is freed when its variable is cleared.
const KEPT_BUFFER: usize = 64 << 10;
/// A result that passes on a longer document gives its stored text. Parsed, it could take many
/// times as much memory.
const LONGEST_PARSED_FOR_RESULT: usize = 4 << 20;

pub struct Document<'p> {
    /// Empty if there is no document, as on the right of an outer join.
    pub key: Vec<u8>,
    pub bytes: Vec<u8>,
    pub attributes: Attributes,
    pub fields: Vec<Value>,
    whole: Option<Value>,
    unparsed: Option<Value>,
    names: &'p [Text],
    /// Pays for the capacity of `bytes`, and for what has been parsed.
    memory: Account<'p>,
}

/// A document that is kept to be put back.
pub struct SavedDocument {
    key_and_bytes: Box<[u8]>,
    key_len: usize,
    attributes: Attributes,
    fields: Box<[Value]>,
    whole: Option<Value>,
}

impl<'p> Document<'p> {
    /// `names` are the top-level fields that the query uses.
    pub fn absent(names: &'p [Text], budget: &'p Budget) -> Document<'p> {
        Document {
            key: Vec::new(),
            bytes: Vec::new(),
            attributes: Attributes::default(),
            fields: vec![Value::Missing; names.len()],
            whole: Some(Value::Missing),
            unparsed: None,
            names,
            memory: budget.account(),
        }
    }

    pub fn clear(&mut self) {
        if self.bytes.capacity() > KEPT_BUFFER {
            self.bytes = Vec::new();
        }
        self.copy(&[], &[], Attributes::default());
        self.whole = Some(Value::Missing);
        self.fields.fill(Value::Missing);
        self.memory.shrink_to(self.bytes.capacity());
    }

    #[inline]
    pub fn load(&mut self, key: &[u8], bytes: &[u8], attributes: Attributes) -> Result<()> {
        self.make_room(bytes.len())?;
        self.copy(key, bytes, attributes);
        self.parse()
    }

    /// Reads only the fields, without a copy of the bytes. The whole is then not to be asked for.
    pub fn load_fields(&mut self, key: &[u8], bytes: &[u8]) -> Result<()> {
        self.copy(key, &[], Attributes::default());
        self.memory.budget().work_on(bytes.len())?;
        read_fields(bytes, self.names, &mut self.fields, &mut self.memory)
    }

    #[inline]
    pub fn has_room_for(&self, len: usize) -> bool {
        len <= self.bytes.capacity()
    }

    /// The first of the three steps of [`Document::load`]. Only the second needs the stored bytes,
    /// so only it runs under their lock.
    #[inline]
    pub fn make_room(&mut self, len: usize) -> Result<()> {
        if self.has_room_for(len) {
            return Ok(());
        }
        self.bytes = Vec::new();
        self.clear();
        self.memory.budget().note_input(len);
        self.memory
            .reserve(&mut self.bytes, len.next_multiple_of(256))
    }

    #[inline]
    pub fn copy(&mut self, key: &[u8], bytes: &[u8], attributes: Attributes) {
        key.clone_into(&mut self.key);
        bytes.clone_into(&mut self.bytes);
        (self.attributes, self.whole, self.unparsed) = (attributes, None, None);
    }

    #[inline]
    pub fn parse(&mut self) -> Result<()> {
        self.memory.shrink_to(self.bytes.capacity());
        if self.names.is_empty() {
            return Ok(());
        }
        read_fields(&self.bytes, self.names, &mut self.fields, &mut self.memory)
    }

    pub fn whole(&mut self) -> Result<Value> {
        if self.whole.is_none() {
            self.whole = Some(Value::parse_stored(&self.bytes, &mut self.memory)?);
        }
        Ok(self.whole.clone().unwrap_or_default())
    }

    /// The whole, in a form that may only be fit to be written.
    pub fn unread(&mut self) -> Result<Value> {
        let is_large = self.bytes.len() > LONGEST_PARSED_FOR_RESULT;
        if is_large && self.whole.is_none() && self.unparsed.is_none() && self.is_json() {
            self.memory.charge(self.bytes.len())?;
            self.unparsed = Some(Value::unparsed(&self.bytes));
        }
        self.unparsed.clone().map_or_else(|| self.whole(), Ok)
    }

    /// As [`Document::unread`], but an empty object unless the document is an object.
    pub fn unread_members(&mut self) -> Result<Value> {
        let starts_as_object = json::Reader::new(&self.bytes).peek() == Some(b'{');
        Ok(match starts_as_object.then(|| self.unread()).transpose()? {
            Some(object @ Value::Object(_)) => object,
            Some(text) if self.unparsed.is_some() => text,
            _ => Object::from_iter(None::<(Text, Value)>).into(),
        })
    }

    fn is_json(&self) -> bool {
        json::depth(&self.bytes).is_some()
    }

    pub fn id(&self) -> Value {
        match &self.key[..] {
            [] => Value::Missing,
            key => (*String::from_utf8_lossy(key)).into(),
        }
    }

    pub fn meta(&self) -> Result<Value> {
        if self.key.is_empty() {
            return Ok(Value::Missing);
        }
        self.memory.budget().work_on(self.bytes.len())?;
        let kind = if self.is_json() { "json" } else { "base64" };
        let Attributes {
            cas, flags, expiry, ..
        } = self.attributes;
        Ok(Value::from(Object::from_iter([
            ("id", self.id()),
            ("cas", cas.into()),
            ("flags", i64::from(flags).into()),
            ("expiration", expiry.unix_time().map_or(0, i64::from).into()),
            ("type", kind.into()),
        ])))
    }

    pub fn save(&self, memory: &mut Account) -> Result<Box<SavedDocument>> {
        let values = total_weight(self.fields.iter().chain(&self.whole));
        memory.charge(size_of::<SavedDocument>() + self.key.len() + self.bytes.len() + values)?;
        Ok(Box::new(SavedDocument {
            key_and_bytes: [&self.key[..], &self.bytes].concat().into(),
            key_len: self.key.len(),
            attributes: self.attributes,
            fields: self.fields[..].into(),
            whole: self.whole.clone(),
        }))
    }

    /// The parsed values are shared with `saved`, whose owner pays for them.
    pub fn restore(&mut self, saved: &SavedDocument) -> Result<()> {
        let (key, bytes) = saved.key_and_bytes.split_at(saved.key_len);
        self.memory.budget().work_on(bytes.len())?;
        self.make_room(bytes.len())?;
        self.copy(key, bytes, saved.attributes);
        self.memory.shrink_to(self.bytes.capacity());
        self.fields.clone_from_slice(&saved.fields);
        self.whole = saved.whole.clone();
        Ok(())
    }
}
