//! What every route can reach.

use std::io;
use std::sync::Arc;

use super::events::{Followers, Intake};
use super::query::Statements;
use crate::protocol::Service;

pub struct Site {
    pub service: Arc<Service>,
    /// The DNS names that may be used to reach it when there are no users.
    pub allowed_hosts: Vec<String>,
    pub statements: Arc<Statements>,
    pub followers: Followers,
    pub intake: Intake,
}

impl Site {
    pub fn new(service: Arc<Service>, allowed_hosts: Vec<String>) -> io::Result<Site> {
        Ok(Site {
            service,
            allowed_hosts,
            statements: Arc::new(Statements::new()?),
            followers: Followers::new()?,
            intake: Intake::default(),
        })
    }
}
