//! What a cluster's node needs from its machine besides a disk and a clock. A simulation has its own.

use std::io;
use std::net::IpAddr;

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub trait Host: Send + Sync {
    /// Connects to a node that has proved the cluster's secret, and also returns this end's address.
    /// The name is looked up each time. A wrong secret is [`io::ErrorKind::PermissionDenied`].
    fn connect(&self, address: &str) -> BoxFuture<'static, io::Result<(Box<dyn Stream>, IpAddr)>>;

    /// Runs `work` where it may block.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>);
}

impl dyn Host {
    /// Never returns if the node stops first.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (done, outcome) = oneshot::channel();
        self.spawn_blocking(Box::new(move || drop(done.send(work()))));
        match outcome.await {
            Ok(outcome) => outcome,
            Err(_) => std::future::pending().await,
        }
    }
}
