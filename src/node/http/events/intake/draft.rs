//! Writing a record that came in another encoding as JSON, in memory that is paid for.

use std::io::{self, Write};

use axum::http::StatusCode;
use serde::Serialize;

use super::body::MAX_BODY;
use crate::node::http::events::problem::Problem;
use crate::query::{Account, Budget};

/// How deep a value may nest in a record.
const MAX_DEPTH: usize = 32;
/// For all of a request's records. OTLP's resource is repeated in each.
const MAX_WRITTEN: usize = 512 << 20;

pub type Written = Result<(), Problem>;
/// Takes a record, or the reason why it is rejected.
pub type Sink<'s> = &'s mut dyn FnMut(Result<&[u8], &'static str>) -> Written;

pub struct Draft<'b> {
    text: Vec<u8>,
    /// Why the text is not the whole record.
    flaw: Option<&'static str>,
    written: usize,
    memory: Account<'b>,
}

impl<'b> Draft<'b> {
    pub fn new(budget: &'b Budget) -> Draft<'b> {
        Draft {
            text: Vec::new(),
            flaw: None,
            written: 0,
            memory: budget.account(),
        }
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.flaw = None;
    }

    pub fn record(&self) -> Result<&[u8], &'static str> {
        self.flaw.map_or(Ok(&self.text), Err)
    }

    /// If not, the record is rejected, and the value at this depth need not be written.
    pub fn may_nest(&mut self, depth: usize) -> bool {
        if depth > MAX_DEPTH {
            self.flaw = Some("a value nests deeper than the limit of 32 levels");
        }
        depth <= MAX_DEPTH
    }

    #[inline]
    pub fn raw(&mut self, text: impl AsRef<[u8]>) -> Written {
        let text = text.as_ref();
        self.written += text.len();
        if self.written > MAX_WRITTEN {
            let message = format!(
                "as JSON, its records would take over {} MiB",
                MAX_WRITTEN >> 20
            );
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        if self.text.len() + text.len() > MAX_BODY {
            self.flaw = Some("as JSON, the record is larger than the limit of 20 MiB");
            return Ok(());
        }
        self.memory.reserve(&mut self.text, text.len())?;
        self.text.extend_from_slice(text);
        Ok(())
    }

    pub fn json(&mut self, value: &(impl Serialize + ?Sized)) -> Written {
        serde_json::to_writer(&mut *self, value)
            .map_err(|error| (io::Error::from(error).downcast()).expect("only a write can fail"))
    }

    /// JSON has no numbers for these, and protobuf's own JSON spells them so.
    pub fn float(&mut self, number: f64) -> Written {
        match number {
            f64::INFINITY => self.json("Infinity"),
            f64::NEG_INFINITY => self.json("-Infinity"),
            _ if number.is_nan() => self.json("NaN"),
            _ => self.json(&number),
        }
    }

    /// Must come before each element of an array.
    pub fn element(&mut self) -> Written {
        match self.text.last() {
            Some(b'{' | b'[') => Ok(()),
            _ => self.raw(","),
        }
    }

    /// Starts a member of an object, whose value must follow.
    pub fn name(&mut self, name: &str) -> Written {
        self.element()?;
        self.json(name)?;
        self.raw(":")
    }

    pub fn member(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Written {
        self.name(name)?;
        self.json(value)
    }

    pub fn append(&mut self, other: &Draft) -> Written {
        self.flaw = self.flaw.or(other.flaw);
        self.raw(&other.text)
    }
}

impl Write for Draft<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.raw(bytes)
            .map(|()| bytes.len())
            .map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
