//! The HTML. maud escapes all that is spliced in, and nothing here opts out of that.

mod cluster;
mod counts;
mod events;
mod keys;
mod layout;
mod query;
mod status;
mod value;
mod widgets;

pub use cluster::cluster;
pub use counts::counts;
pub use events::events;
pub use keys::{document, listing};
pub use layout::problem;
pub use query::{Answer, Asked, query};
pub use status::status;
