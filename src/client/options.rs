//! Everything that is needed to reach a server.

use std::fmt;
use std::time::Duration;

use super::error::{Error, Fault};
use super::servers::Servers;
use super::tls::Trust;

#[derive(Clone, Debug)]
pub struct ConnectOptions {
    pub servers: Servers,
    /// The longest wait for the server to accept, take or send anything.
    pub timeout: Duration,
    pub login: Option<Login>,
    /// Use TLS, with these authorities.
    pub tls: Option<Trust>,
    pub bucket: String,
}

impl ConnectOptions {
    pub fn in_bucket(&self, name: &str) -> ConnectOptions {
        ConnectOptions {
            bucket: name.to_owned(),
            ..self.clone()
        }
    }

    /// The same, but it does not tell of each move to another server.
    pub fn quiet(&self) -> ConnectOptions {
        let mut quiet = self.clone();
        quiet.servers.on_failover = |_| {};
        quiet
    }

    pub fn with_servers(&self, servers: Servers) -> ConnectOptions {
        ConnectOptions {
            servers,
            ..self.clone()
        }
    }

    /// Names the server in use beside the fault.
    pub(super) fn error(&self, fault: Fault) -> Error {
        Error {
            server: self.servers.address().to_owned(),
            fault,
            earlier: Vec::new(),
        }
    }
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

/// Leaves the password out.
impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut login = f.debug_struct("Login");
        login.field("user", &self.user).finish_non_exhaustive()
    }
}
