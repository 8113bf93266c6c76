//! Addresses within the console.

use std::collections::BTreeMap;
use std::fmt;

use maud::Render;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b':');

#[derive(Clone)]
pub struct Link {
    path: &'static str,
    parameters: Vec<(&'static str, Vec<u8>)>,
}

impl Link {
    pub fn new(path: &'static str, parameters: &BTreeMap<&'static str, Vec<u8>>) -> Link {
        Link {
            path,
            parameters: parameters.clone().into_iter().collect(),
        }
    }

    pub fn with(self, name: &'static str, value: impl ToString) -> Link {
        self.with_bytes(name, value.to_string().as_bytes())
    }

    pub fn with_bytes(self, name: &'static str, value: &[u8]) -> Link {
        let mut link = self.without(name);
        link.parameters.push((name, value.to_vec()));
        link
    }

    pub fn without(mut self, name: &str) -> Link {
        self.parameters.retain(|(other, _)| *other != name);
        self
    }

    pub fn keeping_only(mut self, name: &str) -> Link {
        self.parameters.retain(|(other, _)| *other == name);
        self
    }

    pub fn path(&self) -> &'static str {
        self.path
    }

    pub fn parameters(&self) -> &[(&'static str, Vec<u8>)] {
        &self.parameters
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.path)?;
        for (index, (name, value)) in self.parameters.iter().enumerate() {
            let separator = if index == 0 { '?' } else { '&' };
            write!(f, "{separator}{name}={}", percent_encode(value, ESCAPED))?;
        }
        Ok(())
    }
}

impl Render for Link {
    fn render_to(&self, html: &mut String) {
        self.to_string().render_to(html);
    }
}
