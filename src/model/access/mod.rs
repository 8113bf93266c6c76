//! Who may do what. A command or a route names the [`Right`] that it needs, and
//! [`Actor::rights_in`] is the one place that says who has it.

mod actor;
mod password_hash;
mod right;
mod role;
mod users;

pub use actor::Actor;
pub use password_hash::PasswordHash;
pub use right::{Right, Rights};
pub use role::{ROLE_KINDS, Role, RoleKind};
pub use users::{MAX_ROLES, MAX_USERS, User, UserChange, UserFault, UserOrder, UserUpdate, Users};
