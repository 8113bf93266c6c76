//! What all sessions share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicUsize, Ordering::Relaxed};

use super::sockets::{ListedSocket, SocketList};
use crate::cluster::Database;
use crate::engine::{Engine, Handle, Stat};
use crate::model::access::Actor;
use crate::model::histogram::Histogram;
use crate::protocol::users::{Roster, WithoutUsers};

/// The memcached release whose behaviour we follow. Clients parse it, and fail on any suffix.
pub const MEMCACHED_VERSION: &str = "1.6.45";

/// How the server was started.
#[derive(Clone)]
pub struct Settings {
    pub threads: usize,
    pub max_connections: usize,
    /// What to tell Couchbase clients, if they reach the ports under other numbers.
    pub advertised_port: Option<u16>,
    pub advertised_http_port: Option<u16>,
    pub interfaces: Option<String>,
    pub unix_socket: Option<String>,
    pub unix_mask: u32,
    pub verbosity: u8,
    pub tls: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            threads: 2,
            max_connections: 1024,
            advertised_port: None,
            advertised_http_port: None,
            interfaces: None,
            unix_socket: None,
            unix_mask: 0o700,
            verbosity: 0,
            tls: false,
        }
    }
}

pub struct Service {
    pub engine: Arc<Engine>,
    /// The buckets, which are that engine's unless this is a cluster.
    pub database: Database,
    pub settings: Settings,
    /// When the server started, as a Unix time.
    pub started: u32,
    /// Each is set once it is bound, and 0 if there is none.
    pub port: AtomicU16,
    pub http_port: AtomicU16,
    /// How long batches of requests take, with one histogram for each worker.
    pub latency: Vec<Histogram>,
    pub users: Roster,
    pub(super) connections: AtomicUsize,
    pub(super) sockets: Arc<SocketList>,
    last_warning: AtomicU32,
}

impl Service {
    /// It has no users, unless its cluster has.
    pub fn new(database: impl Into<Database>, settings: Settings) -> Arc<Service> {
        let database: Database = database.into();
        let users = Roster::new(database.cluster.clone(), WithoutUsers::default());
        Service::with_users(database, settings, users)
    }

    pub fn with_users(database: Database, settings: Settings, users: Roster) -> Arc<Service> {
        let engine = database.engine.clone();
        Arc::new(Service {
            started: engine.now(),
            latency: (0..settings.threads)
                .map(|_| Histogram::default())
                .collect(),
            engine,
            database,
            settings,
            port: AtomicU16::new(0),
            http_port: AtomicU16::new(0),
            users,
            connections: AtomicUsize::new(0),
            sockets: Arc::default(),
            last_warning: AtomicU32::new(0),
        })
    }

    /// The data port and the HTTP port, as clients reach them. One that is off is 0.
    pub fn advertised_ports(&self) -> (u16, u16) {
        let (data, http) = (self.port.load(Relaxed), self.http_port.load(Relaxed));
        let Settings {
            advertised_port,
            advertised_http_port,
            ..
        } = self.settings;
        (
            advertised_port.unwrap_or(data),
            advertised_http_port.filter(|_| http != 0).unwrap_or(http),
        )
    }

    /// The name is not logged, because it is often a password typed in the wrong place.
    pub fn note_failed_login(&self, client: &Actor) {
        Handle::new(self.engine.clone()).note(Stat::AuthErrors);
        if self.may_warn() {
            let origin = client.address.map(|address| format!(" from {address}"));
            tracing::warn!("a login failed{}", origin.unwrap_or_default());
        }
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    /// Shows a socket in `stats conns`. One with no `listener` is a listener itself.
    pub fn list_socket(&self, address: String, listener: Option<String>) -> ListedSocket {
        self.sockets.add(address, listener, self.engine.now())
    }

    /// True at most once a second, so that no client can flood the log.
    pub fn may_warn(&self) -> bool {
        let now = self.engine.now();
        self.last_warning.swap(now, Relaxed) != now
    }
}
