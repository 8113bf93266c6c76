//! The data port's sockets and threads, and what the HTTP port shares with it.

mod backlog;
mod buffers;
mod connection;
mod dispatcher;
mod listener;
mod port;
mod relay;
mod tls;

pub use dispatcher::LOGIN_DEADLINE;
pub use listener::{ACCEPT_PAUSE, Endpoint, bind_tcp};
pub use port::{DataPort, STOP_GRACE};
pub use tls::{Certificate, Tls};
