//! Reading parts of a document.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::fault::Fault;
use super::{path, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// The whole value, JSON or not. The path is ignored.
    Whole,
    Get,
    Exists,
    /// The number of entries in an object or array.
    Count,
}

/// A stored value, validated by the first look-up that needs it to be JSON.
pub struct Document<'a> {
    text: &'a [u8],
    validity: OnceCell<Result<(), Fault>>,
}

impl<'a> Document<'a> {
    pub fn new(text: &'a [u8]) -> Document<'a> {
        let validity = OnceCell::new();
        Document { text, validity }
    }

    pub fn is_json(&self) -> bool {
        self.validity() != Err(Fault::NotJson)
    }

    /// The answer as JSON text, which for [`Lookup::Exists`] is empty.
    pub fn look_up(&self, lookup: Lookup, path: &[u8]) -> Result<Cow<'a, [u8]>, Fault> {
        let find = || {
            let path = path::parse(path)?;
            self.validity()?;
            text::find(self.text, &path).found()
        };
        Ok(match lookup {
            Lookup::Whole => self.text.into(),
            Lookup::Get => self.text[find()?.value].into(),
            Lookup::Exists => find().map(|_| Cow::default())?,
            Lookup::Count => {
                let container = find()?.value;
                if !text::is_container(&self.text[container.clone()]) {
                    return Err(Fault::PathMismatch);
                }
                let count = text::entries(self.text, &container).count();
                count.to_string().into_bytes().into()
            }
        })
    }

    fn validity(&self) -> Result<(), Fault> {
        *(self.validity).get_or_init(|| text::validate_document(self.text))
    }
}
