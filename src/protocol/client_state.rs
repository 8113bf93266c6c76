//! What the server remembers about one client between its requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::service::Service;
use crate::cluster::Handle;
use crate::engine::Stat;
use crate::model::access::Actor;

/// What a connection has agreed with HELLO. The default is a plain memcached client.
#[derive(Clone, Copy, Default)]
pub struct Features {
    pub said_hello: bool,
    pub mutation_tokens: bool,
    pub collections: bool,
    pub map_push: bool,
    pub sdk: Sdk,
}

/// The SDKs that need a map of their own.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Sdk {
    /// That of C++, Python, Node.js, PHP and Ruby.
    CppCore,
    DotNet,
    #[default]
    Other,
}

/// Whether a connection has ever logged in, or needed not. Clones share the answer, so that the
/// login deadline can be checked from outside the session.
#[derive(Clone, Default)]
pub struct Admission(Arc<AtomicBool>);

impl Admission {
    pub fn is_granted(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(super) fn grant_if(&self, is_logged_in: bool) {
        self.0.fetch_or(is_logged_in, Relaxed);
    }
}

#[derive(Default)]
pub(super) struct LoginState {
    pub admission: Admission,
    /// The version of the roster from which the connection has its rights.
    pub version: u64,
    pub failures: u8,
    /// Whom a login has turned out to be, while the answer is held back.
    pub held: Option<Box<Actor>>,
}

/// One connection's state, apart from its dialect's.
pub(super) struct ClientState {
    pub service: Arc<Service>,
    pub handle: Handle,
    pub login: LoginState,
    pub features: Features,
    /// How much of its input has been run.
    pub consumed: u64,
}

impl ClientState {
    pub fn new(service: Arc<Service>) -> ClientState {
        let handle = Handle::new(&service.database);
        handle.note(Stat::TotalConnections);
        service.connections.fetch_add(1, Relaxed);
        let mut client = ClientState {
            login: LoginState::default(),
            consumed: 0,
            features: Features::default(),
            service,
            handle,
        };
        client.act_for(&Actor::stranger(None));
        client
    }

    pub fn max_value(&self) -> usize {
        self.handle.engine().config().max_value
    }
}

impl Drop for ClientState {
    fn drop(&mut self) {
        self.service.connections.fetch_sub(1, Relaxed);
    }
}
