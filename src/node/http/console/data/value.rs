//! A stored value, cut to what is worth showing and sorted into JSON, text or bytes.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::model::Attributes;
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::Visit;

#[derive(Serialize)]
pub struct Value {
    pub size: usize,
    pub truncated: bool,
    #[serde(flatten)]
    pub content: Content,
    /// What is shown of it.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    /// It is kept as text, since parsing would round numbers and reorder members.
    Json(Box<RawValue>),
    Text(String),
    #[serde(rename = "base64", serialize_with = "base64")]
    Binary(Vec<u8>),
}

fn base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

impl Value {
    /// The first `most` bytes, and the attributes of the same version of the item.
    pub fn read(
        visit: &Visit,
        key: &[u8],
        most: usize,
    ) -> Result<Option<(Value, Attributes)>, Problem> {
        // Only the copy is made under the partition's lock.
        let found = visit.inspect(key, |item, cas| {
            let (value, attributes) = (item.value(), item.attributes());
            let shown = value[..value.len().min(most)].to_vec();
            (shown, value.len(), Attributes { cas, ..attributes })
        })?;
        Ok(found.map(|(bytes, size, attributes)| {
            let truncated = bytes.len() < size;
            let content = Content::of(&bytes, truncated);
            let value = Value {
                size,
                truncated,
                content,
                bytes,
            };
            (value, attributes)
        }))
    }
}

impl Content {
    fn of(bytes: &[u8], truncated: bool) -> Content {
        if !truncated && let Ok(json) = serde_json::from_slice(bytes) {
            return Content::Json(json);
        }
        let text = match str::from_utf8(bytes) {
            // The cut fell inside a character.
            Err(error) if truncated && error.error_len().is_none() => {
                str::from_utf8(&bytes[..error.valid_up_to()])
            }
            text => text,
        };
        match text {
            Ok(text) if !text.contains('\0') => Content::Text(text.to_owned()),
            _ => Content::Binary(bytes.to_vec()),
        }
    }
}

/// Text in which control characters and bytes that are not UTF-8 can be seen.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}
