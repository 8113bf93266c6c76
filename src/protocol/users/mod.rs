//! Who may log in. Nothing here can be printed, so no secret reaches a log.

mod list;
mod scram;
mod verifier;

pub use list::Users;
pub use scram::Scram;
pub use verifier::Mechanism;
