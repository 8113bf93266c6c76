//! The HTML. maud escapes all that is spliced in, and nothing here opts out of that.

mod chart;
mod cluster;
mod counts;
mod events;
mod heat_map;
mod keys;
mod layout;
mod query;
mod result_chart;
mod search;
mod search_link;
mod status;
mod value;
mod widgets;

pub use cluster::cluster;
pub use counts::counts;
pub use events::events;
pub use keys::{document, listing};
pub use layout::problem;
pub use query::{Answer, Asked, query};
pub use search::search;
pub use status::status;
