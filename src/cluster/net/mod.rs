//! How nodes talk: one connection to each peer, which carries all groups in both directions.

mod greeting;
mod link;
mod messages;
mod peers;
mod report;

pub use greeting::{Greeting, Hello, Intent, LEVELS, greet};
pub use link::{Link, Lost};
pub use messages::{Answer, Drawn, Opened, Page, Question, Request, Response, Walk};
pub use peers::Peers;
pub use report::{CopyReport, Report, Unfit};
