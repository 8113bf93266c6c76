//! What every route can reach. The state of a feature is an `Extension`.

use std::sync::Arc;

use crate::protocol::Service;

pub struct Site {
    pub service: Arc<Service>,
    /// The DNS names that may be used to reach it when there are no users.
    pub allowed_hosts: Vec<String>,
}
