//! The data port's open sockets, as `stats conns` lists them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;
use strum::{FromRepr, IntoStaticStr};

/// What a socket is doing, under the name of memcached's nearest state.
#[derive(Clone, Copy, FromRepr, IntoStaticStr)]
#[repr(u8)]
pub enum Activity {
    #[strum(serialize = "conn_listening")]
    Listening,
    #[strum(serialize = "conn_waiting")]
    Idle,
    #[strum(serialize = "conn_nread")]
    Receiving,
    #[strum(serialize = "conn_parse_cmd")]
    Running,
    #[strum(serialize = "conn_mwrite")]
    Replying,
}

pub struct Socket {
    /// A client's address, or a listener's own.
    pub address: String,
    /// The address that a client connected to.
    pub listener: Option<String>,
    activity: AtomicU8,
    /// The Unix time of the last activity.
    since: AtomicU32,
}

impl Socket {
    /// What it is doing, and since when.
    pub fn activity(&self) -> (Activity, u32) {
        let activity = Activity::from_repr(self.activity.load(Relaxed));
        (
            activity.expect("only activities are stored"),
            self.since.load(Relaxed),
        )
    }
}

#[derive(Default)]
pub struct SocketList(Mutex<BTreeMap<u64, Arc<Socket>>>);

impl SocketList {
    /// A socket with no `listener` is one itself.
    pub fn add(
        self: &Arc<Self>,
        address: String,
        listener: Option<String>,
        now: u32,
    ) -> ListedSocket {
        let activity = listener
            .as_ref()
            .map_or(Activity::Listening, |_| Activity::Idle);
        let socket = Arc::new(Socket {
            address,
            listener,
            activity: (activity as u8).into(),
            since: now.into(),
        });
        let mut open = self.0.lock();
        let number = open.last_key_value().map_or(1, |(last, _)| last + 1);
        open.insert(number, socket.clone());
        let list = self.clone();
        ListedSocket {
            list,
            number,
            socket,
        }
    }

    /// Each socket, by its number.
    pub(super) fn all(&self) -> BTreeMap<u64, Arc<Socket>> {
        self.0.lock().clone()
    }
}

/// A socket is on the list until this is dropped.
pub struct ListedSocket {
    list: Arc<SocketList>,
    number: u64,
    socket: Arc<Socket>,
}

impl ListedSocket {
    #[inline]
    pub(super) fn note(&self, activity: Activity, now: u32) {
        self.socket.activity.store(activity as u8, Relaxed);
        self.socket.since.store(now, Relaxed);
    }
}

impl Drop for ListedSocket {
    fn drop(&mut self) {
        self.list.0.lock().remove(&self.number);
    }
}
