//! What each page and its JSON route show. A struct's serialised form is the documented reply.

mod cluster;
mod counts;
mod events;
mod keys;
mod reading;
mod search;
mod status;
mod survey;
mod value;

pub use counts::{Counts, Order, Row};
pub use events::{Entry, Events};
pub use keys::{Document, Listing, View, Whole};
pub use reading::{Effort, Reading};
pub use search::{MAX_SECONDS, Match, Search, SearchPage, Test};
pub use status::Status;
pub use value::{Content, Value, printable};
