//! A document variable: a copy of the stored bytes, the fields that the query uses, and the whole
//! value only if it is asked for.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::peek::value_of;
use crate::model::Attributes;
use crate::model::event_key::Event;
use crate::model::json::{self, Leads, Outline, Quoted, Span};
use crate::query::plan::{EventPart, Part};
use crate::query::value::{Object, Text, read_fields, total_weight};
use crate::query::{Account, Budget, Result, Value};

/// A larger buffer is freed when its variable is cleared.
const KEPT_BUFFER: usize = 64 << 10;
/// A longer array or object in a large document is left as text until it is needed.
pub const LONGEST_PARSED_PART: usize = 4096;

pub struct Document<'p> {
    /// Empty if there is no document, as on the right of an outer join.
    pub key: Vec<u8>,
    pub bytes: Vec<u8>,
    pub attributes: Attributes,
    fields: Vec<Value>,
    /// If a scan loaded it, where the fields are that have not been made values.
    outline: Outline,
    /// Whether all of `fields` are known to be MISSING.
    is_blank: bool,
    whole: Option<Value>,
    /// The parts of a large document that are still only text, and where they are in `bytes`.
    unparsed: Vec<(Part, Range<usize>)>,
    names: &'p [Text],
    /// Pays for the capacity of `bytes`, and for what has been parsed.
    memory: Account<'p>,
}

/// Where a value is.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    InText(&'a Document<'a>, Span),
    Value(&'a Value),
}

/// A document that is kept to be put back.
#[derive(Serialize, Deserialize)]
pub struct SavedDocument {
    #[serde(with = "serde_bytes")]
    key_and_bytes: Box<[u8]>,
    key_len: usize,
    attributes: Attributes,
    fields: Box<[Value]>,
    unparsed: Box<[(Part, Range<usize>)]>,
    whole: Option<Value>,
}

/// The value of a variable, kept to be put back.
#[derive(Serialize, Deserialize)]
pub(super) enum Saved {
    Value(Value),
    Document(Box<SavedDocument>),
}

impl Saved {
    pub fn weight(&self) -> usize {
        size_of::<Saved>()
            + match self {
                Saved::Value(value) => value.weight(),
                Saved::Document(document) => document.weight(),
            }
    }
}

impl SavedDocument {
    pub fn weight(&self) -> usize {
        saved_weight(self.key_and_bytes.len(), &self.fields, &self.whole)
    }

    /// Once it is put back, only its fields and its id are to be asked for.
    pub fn forget_text(&mut self) {
        if self.unparsed.is_empty() {
            (self.key_and_bytes, self.whole) = (self.key_and_bytes[..self.key_len].into(), None);
        }
    }
}

fn saved_weight(len: usize, fields: &[Value], whole: &Option<Value>) -> usize {
    size_of::<SavedDocument>() + len + total_weight(fields.iter().chain(whole))
}

impl<'p> Document<'p> {
    /// `names` are the top-level fields that the query uses.
    pub fn absent(names: &'p [Text], budget: &'p Budget) -> Document<'p> {
        Document {
            key: Vec::new(),
            bytes: Vec::new(),
            attributes: Attributes::default(),
            fields: vec![Value::Missing; names.len()],
            outline: Outline::default(),
            is_blank: true,
            whole: Some(Value::Missing),
            unparsed: Vec::new(),
            names,
            memory: budget.account(),
        }
    }

    pub fn clear(&mut self) {
        if self.bytes.capacity() > KEPT_BUFFER {
            self.bytes = Vec::new();
        }
        if self.outline.footprint() > 0 {
            self.outline = Outline::default();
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

    /// As [`Document::load`], for one of many. A field is made a value only if that is needed.
    #[inline]
    pub fn load_scanned(
        &mut self,
        (key, padded, attributes): (&[u8], &[u8], Attributes),
        leads: &mut Leads,
    ) -> Result<()> {
        let bytes = &padded[..padded.len() - Outline::PADDING.len()];
        if self.names.is_empty() {
            return self.load(key, bytes, attributes);
        }
        if !self.is_blank {
            self.fields.fill(Value::Missing);
        }
        self.make_room(bytes.len())?;
        self.copy(key, bytes, attributes);
        let number_of = |name: Quoted| self.names.iter().position(|wanted| name.spells(wanted));
        let read = (self.outline).read(padded, leads, (self.names.len(), &number_of));
        if read.is_none() {
            self.outline.fields.clear();
            return self.parse();
        }
        self.is_blank = true;
        // A scanned document is short, so its outline can be charged once it is made.
        let kept = self.bytes.capacity() + self.outline.footprint();
        self.memory.shrink_to(kept);
        self.memory.charge(kept - self.memory.bytes())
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
        (self.attributes, self.whole) = (attributes, None);
        self.unparsed.clear();
        self.outline.fields.clear();
        self.is_blank = false;
    }

    #[inline]
    pub fn parse(&mut self) -> Result<()> {
        self.memory.shrink_to(self.bytes.capacity());
        if self.memory.budget().is_large_input(self.bytes.len()) {
            return self.parse_large();
        }
        if self.names.is_empty() {
            return Ok(());
        }
        read_fields(&self.bytes, self.names, &mut self.fields, &mut self.memory)
    }

    /// Parses only the fields that are short or are not collections.
    #[cold]
    fn parse_large(&mut self) -> Result<()> {
        self.fields.fill(Value::Missing);
        let mut reader = json::Reader::new(&self.bytes);
        let Some(whole) = reader.raw_value().filter(|_| reader.finish().is_some()) else {
            return Ok(());
        };
        let mut texts = vec![None; self.names.len()];
        json::Reader::new(whole).members(|reader, name| {
            let (text, mut names) = (reader.raw_value()?, self.names.iter());
            if let Some(field) = names.position(|wanted| name.spells(wanted)) {
                texts[field] = Some(text);
            }
            Some(())
        });
        self.unparsed
            .push((Part::Whole, range_within(&self.bytes, whole)));
        for (field, text) in texts.into_iter().enumerate() {
            match text {
                Some(text @ [b'[' | b'{', ..]) if text.len() > LONGEST_PARSED_PART => {
                    self.unparsed
                        .push((Part::Field(field), range_within(&self.bytes, text)));
                }
                Some(text) => self.fields[field] = Value::parse_stored(text, &mut self.memory)?,
                None => {}
            }
        }
        Ok(())
    }

    #[inline]
    pub fn has_unparsed(&self) -> bool {
        !self.unparsed.is_empty()
    }

    #[inline]
    pub fn unparsed(&self, part: Part) -> Option<Range<usize>> {
        let found = self.unparsed.iter().find(|(unparsed, _)| *unparsed == part);
        found.map(|(_, range)| range.clone())
    }

    /// `None` if it is a large document's.
    #[inline(always)]
    pub fn place_of(&self, field: usize) -> Option<Place<'_>> {
        match self.outline.fields.get(field) {
            Some(&Some(span)) => Some(Place::InText(self, span)),
            _ => (!self.has_unparsed()).then(|| Place::Value(&self.fields[field])),
        }
    }

    #[inline(always)]
    pub fn outline(&self) -> &Outline {
        &self.outline
    }

    #[inline(always)]
    pub fn text_of(&self, span: Span) -> &[u8] {
        &self.bytes[span.range()]
    }

    #[inline]
    fn read_if_unread(&mut self, field: usize) -> Result<()> {
        if let Some(span) = self.outline.fields.get_mut(field).and_then(Option::take) {
            self.is_blank = false;
            self.fields[field] = value_of(&self.bytes[span.range()], span.form, &mut self.memory)?;
        }
        Ok(())
    }

    #[inline]
    pub fn field(&mut self, field: usize) -> Result<Value> {
        self.read_if_unread(field)?;
        if let Some(range) = self.unparsed(Part::Field(field)) {
            self.fields[field] = Value::parse_stored(&self.bytes[range], &mut self.memory)?;
            self.unparsed
                .retain(|(part, _)| *part != Part::Field(field));
        }
        Ok(self.fields[field].clone())
    }

    /// Of a variable that has been cleared. The owner of `value` pays for it.
    pub fn set_field(&mut self, field: usize, value: Value) {
        self.fields[field] = value;
    }

    pub fn whole(&mut self) -> Result<Value> {
        if self.whole.is_none() {
            self.whole = Some(Value::parse_stored(&self.bytes, &mut self.memory)?);
            self.unparsed.retain(|(part, _)| *part != Part::Whole);
        }
        Ok(self.whole.clone().unwrap_or_default())
    }

    pub fn id(&self) -> Value {
        match &self.key[..] {
            [] => Value::Missing,
            key => (*String::from_utf8_lossy(key)).into(),
        }
    }

    /// It needs only the key.
    #[inline]
    pub fn event(&self, part: EventPart) -> Value {
        Event::of(&self.key).map_or(Value::Missing, |event| part_of(&event, part))
    }

    /// Unlike the whole of `META()`, it takes no look at the text.
    pub fn cas(&self) -> Value {
        match self.key.is_empty() {
            true => Value::Missing,
            false => self.attributes.cas.into(),
        }
    }

    pub fn meta(&self) -> Result<Value> {
        if self.key.is_empty() {
            return Ok(Value::Missing);
        }
        self.memory.budget().work_on(self.bytes.len())?;
        let kind = if json::depth(&self.bytes).is_some() {
            "json"
        } else {
            "base64"
        };
        let Attributes { flags, expiry, .. } = self.attributes;
        Ok(Value::from(Object::from_iter([
            ("id", self.id()),
            ("cas", self.cas()),
            ("flags", i64::from(flags).into()),
            ("expiration", expiry.unix_time().map_or(0, i64::from).into()),
            ("type", kind.into()),
            ("event", self.event(EventPart::Whole)),
        ])))
    }

    pub fn save(&mut self, memory: &mut Account) -> Result<Box<SavedDocument>> {
        (0..self.outline.fields.len()).try_for_each(|field| self.read_if_unread(field))?;
        let len = self.key.len() + self.bytes.len();
        memory.charge(saved_weight(len, &self.fields, &self.whole))?;
        Ok(Box::new(SavedDocument {
            key_and_bytes: [&self.key[..], &self.bytes].concat().into(),
            key_len: self.key.len(),
            attributes: self.attributes,
            fields: self.fields[..].into(),
            unparsed: self.unparsed[..].into(),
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
        self.unparsed.extend_from_slice(&saved.unparsed);
        self.whole = saved.whole.clone();
        Ok(())
    }
}

fn part_of(event: &Event, part: EventPart) -> Value {
    match part {
        EventPart::Type => (*event.type_name()).into(),
        EventPart::Hour => event.hour.rfc_3339().into(),
        EventPart::Number => event.number.into(),
        EventPart::Whole => {
            let members = EventPart::MEMBERS.map(|(name, part)| (name, part_of(event, part)));
            Object::from_iter(members).into()
        }
    }
}

/// Where `part`, which must be a slice of `whole`, lies in it.
pub fn range_within(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}
