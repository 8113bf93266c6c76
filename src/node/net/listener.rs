//! Accepting connections and passing them to the dispatcher.

use std::fmt;
use std::fs::{self, Permissions};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, Type};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::dispatcher::Dispatcher;

const ACCEPT_QUEUE: i32 = 4096;
/// The pause after a failed accept, which usually means that file descriptors have run out.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Debug)]
pub enum Endpoint {
    Tcp(SocketAddr),
    Unix { path: PathBuf, mode: u32 },
}

impl Endpoint {
    pub fn address(&self) -> Option<SocketAddr> {
        match self {
            Endpoint::Tcp(address) => Some(*address),
            Endpoint::Unix { .. } => None,
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Endpoint::Tcp(address) => address.fmt(f),
            Endpoint::Unix { path, .. } => path.display().fmt(f),
        }
    }
}

pub enum Listener {
    Tcp(TcpListener, Option<TlsAcceptor>),
    Unix(UnixListener, PathBuf),
}

impl Listener {
    /// A Unix socket never uses TLS.
    pub fn bind(endpoint: &Endpoint, tls: Option<TlsAcceptor>) -> io::Result<Listener> {
        match endpoint {
            Endpoint::Tcp(address) => {
                bind_tcp(*address).map(|listener| Listener::Tcp(listener, tls))
            }
            Endpoint::Unix { path, mode } => {
                bind_unix(path, *mode).map(|listener| Listener::Unix(listener, path.clone()))
            }
        }
        .map_err(|error| {
            let message = format!("cannot listen on {endpoint}: {error}");
            io::Error::new(error.kind(), message)
        })
    }

    pub fn address(&self) -> Option<SocketAddr> {
        match self {
            Listener::Tcp(listener, _) => listener.local_addr().ok(),
            Listener::Unix(..) => None,
        }
    }

    /// Its address as `stats conns` shows it.
    fn name(&self) -> String {
        match self {
            Listener::Tcp(..) => self.address().map(tcp_name).unwrap_or_default(),
            Listener::Unix(_, path) => format!("unix:{}", path.display()),
        }
    }

    pub async fn run(self, dispatcher: Arc<Dispatcher>, mut stop: watch::Receiver<bool>) {
        // Cloned before the signal is seen here, so that late connections see it too.
        let for_connections = stop.clone();
        let name = self.name();
        let _listed = dispatcher.service.list_socket(name.clone(), None);
        loop {
            tokio::select! {
                accepted = self.accept(&name, &dispatcher, &for_connections) => if let Err(error) = accepted {
                    if dispatcher.service.may_warn() {
                        tracing::warn!("cannot accept a connection: {error}");
                    }
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                },
                _ = stop.changed() => return,
            }
        }
    }

    async fn accept(
        &self,
        name: &str,
        dispatcher: &Dispatcher,
        stop: &watch::Receiver<bool>,
    ) -> io::Result<()> {
        let list = |address| dispatcher.service.list_socket(address, Some(name.into()));
        match self {
            Listener::Tcp(listener, tls) => {
                let (stream, peer) = listener.accept().await?;
                tracing::debug!(%peer, "accepted a connection");
                stream.set_nodelay(true)?;
                // Without it, a client whose host vanished would keep its place for ever.
                socket2::SockRef::from(&stream).set_keepalive(true)?;
                dispatcher.dispatch(
                    stream.into_std()?,
                    (list(tcp_name(peer)), Some(peer.ip())),
                    TcpStream::from_std,
                    tls.clone(),
                    stop.clone(),
                );
            }
            Listener::Unix(listener, _) => {
                let (stream, _) = listener.accept().await?;
                dispatcher.dispatch(
                    stream.into_std()?,
                    (list(name.into()), None),
                    UnixStream::from_std,
                    None,
                    stop.clone(),
                );
            }
        }
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Listener::Unix(_, path) = self {
            let _ = fs::remove_file(path);
        }
    }
}

fn tcp_name(address: SocketAddr) -> String {
    let family = if address.is_ipv6() { "tcp6" } else { "tcp" };
    format!("{family}:{address}")
}

pub fn bind_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        // So that `0.0.0.0` and `::` can both be given.
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(ACCEPT_QUEUE)?;
    socket.set_nonblocking(true)?;
    TcpListener::from_std(socket.into())
}

fn bind_unix(path: &Path, mode: u32) -> io::Result<UnixListener> {
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    // Any other error, such as a lack of permission, may come from a live server's socket.
    let is_refused = |error: io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err_and(is_refused) {
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    // Before listening, so that nobody can connect under the default permissions.
    fs::set_permissions(path, Permissions::from_mode(mode))?;
    socket.listen(ACCEPT_QUEUE)?;
    socket.set_nonblocking(true)?;
    UnixListener::from_std(socket.into())
}
