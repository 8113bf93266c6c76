//! The data port's sockets and threads, and what the HTTP port shares with it.

mod allowance;
mod buffers;
mod cluster_port;
mod cluster_tls;
mod connection;
mod dispatcher;
mod listener;
mod log_notifier;
mod port;
mod tls;

pub use cluster_port::{ClusterPort, ClusterRuntime};
pub use cluster_tls::ClusterTls;
pub use dispatcher::LOGIN_DEADLINE;
pub use listener::{ACCEPT_PAUSE, Endpoint, bind_tcp};
pub use port::{DataPort, STOP_GRACE};
pub use tls::{Certificate, Tls};
