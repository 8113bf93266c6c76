//! A document variable: a copy of the stored bytes, the fields that the query uses, and the whole
//! value only if it is asked for.

use crate::model::Attributes;
use crate::query::Value;
use crate::query::value::{Object, Text, read_fields};

#[derive(Clone)]
pub struct Document {
    /// Empty if there is no document, as on the right of an outer join.
    pub key: Vec<u8>,
    pub bytes: Vec<u8>,
    pub attributes: Attributes,
    pub fields: Vec<Value>,
    whole: Option<Value>,
}

impl Document {
    pub fn absent(fields: usize) -> Document {
        Document {
            key: Vec::new(),
            bytes: Vec::new(),
            attributes: Attributes::default(),
            fields: vec![Value::Missing; fields],
            whole: Some(Value::Missing),
        }
    }

    pub fn clear(&mut self) {
        *self = Document::absent(self.fields.len());
    }

    #[inline]
    pub fn load(&mut self, key: &[u8], bytes: &[u8], attributes: Attributes) {
        key.clone_into(&mut self.key);
        bytes.clone_into(&mut self.bytes);
        (self.attributes, self.whole) = (attributes, None);
    }

    /// Completes [`Document::load`], which may run under a lock.
    #[inline]
    pub fn parse(&mut self, names: &[Text]) {
        if !names.is_empty() {
            read_fields(&self.bytes, names, &mut self.fields);
        }
    }

    pub fn whole(&mut self) -> Value {
        self.whole
            .get_or_insert_with(|| Value::from_stored(&self.bytes))
            .clone()
    }

    pub fn id(&self) -> Value {
        match &self.key[..] {
            [] => Value::Missing,
            key => (*String::from_utf8_lossy(key)).into(),
        }
    }

    pub fn meta(&mut self) -> Value {
        let kind = match self.whole() {
            Value::Missing => return Value::Missing,
            Value::Binary(_) => "base64",
            _ => "json",
        };
        let Attributes {
            cas, flags, expiry, ..
        } = self.attributes;
        Value::from(Object::from_iter([
            ("id", self.id()),
            ("cas", cas.into()),
            ("flags", i64::from(flags).into()),
            ("expiration", expiry.unix_time().map_or(0, i64::from).into()),
            ("type", kind.into()),
        ]))
    }

    pub fn weight(&self) -> usize {
        let values = self.fields.iter().chain(&self.whole).map(Value::weight);
        size_of::<Document>() + self.key.len() + self.bytes.len() + values.sum::<usize>()
    }
}
