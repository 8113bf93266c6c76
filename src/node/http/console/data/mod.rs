//! What each page and its JSON route show. A struct's serialised form is the documented reply.

mod counts;
mod events;
mod keys;
mod status;
mod value;

use std::fmt::Display;

use serde::{Serialize, Serializer};

use super::problem::Problem;
use super::visit::Visit;
pub use counts::{Counts, Order, Row};
pub use events::{Entry, Events};
pub use keys::{Document, Listing, View, Whole};
pub use status::Status;
pub use value::{Content, Value, printable};

pub trait Reading: Sized + 'static {
    /// Those it takes besides `bucket`.
    const PARAMETERS: &[&str];
    /// Whether its cost grows with the data.
    const SCANS: bool = false;

    fn read(visit: &Visit) -> Result<Self, Problem>;
}

/// Goes into JSON as a string.
#[derive(Clone, Copy)]
pub struct Text<T>(pub T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}
