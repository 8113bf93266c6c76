//! What all sessions share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use crate::engine::{Engine, Handle, Stat};

/// How the server was started.
#[derive(Clone, Debug)]
pub struct Settings {
    pub threads: usize,
    pub max_connections: usize,
    pub port: u16,
    pub interfaces: Option<String>,
    pub unix_socket: Option<String>,
    pub unix_mask: u32,
    pub verbosity: u8,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            threads: 2,
            max_connections: 1024,
            port: 11211,
            interfaces: None,
            unix_socket: None,
            unix_mask: 0o700,
            verbosity: 0,
        }
    }
}

pub struct Service {
    pub engine: Arc<Engine>,
    pub settings: Settings,
    pub(super) started: u32,
    connections: AtomicUsize,
    last_warning: AtomicU32,
}

impl Service {
    pub fn new(engine: Arc<Engine>, settings: Settings) -> Arc<Service> {
        Arc::new(Service {
            started: engine.now(),
            engine,
            settings,
            connections: AtomicUsize::new(0),
            last_warning: AtomicU32::new(0),
        })
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    /// True at most once a second, so that no client can flood the log.
    pub fn may_warn(&self) -> bool {
        let now = self.engine.now();
        self.last_warning.swap(now, Relaxed) != now
    }
}

/// One connection's state, apart from its dialect's.
pub(super) struct Client {
    pub service: Arc<Service>,
    pub handle: Handle,
}

impl Client {
    pub fn new(service: Arc<Service>) -> Client {
        let handle = Handle::new(service.engine.clone());
        handle.note(Stat::TotalConnections);
        service.connections.fetch_add(1, Relaxed);
        Client { service, handle }
    }

    pub fn max_value(&self) -> usize {
        self.handle.engine().config().max_value
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.service.connections.fetch_sub(1, Relaxed);
    }
}
