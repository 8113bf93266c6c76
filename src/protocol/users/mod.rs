//! Who may log in. No password or hash can be printed, so none reaches a log.

mod configured;
mod directory;
mod listed;
mod roster;
mod scram;
mod throttle;
mod verifier;

pub use configured::ConfiguredUsers;
pub use directory::{Account, Directory, NeedsHashing};
pub use listed::ListedUser;
pub use roster::{NoUsersLeft, Roster, WithoutUsers};
pub use scram::Scram;
pub use throttle::Verdict;
pub use verifier::{Mechanism, hash_password};
