//! Debian's memcached as a child process.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command};

use super::eventually;

/// On a port of its own, and killed when dropped.
pub struct Memcached {
    child: Child,
    pub address: SocketAddr,
}

impl Memcached {
    pub fn start(flags: &[&str]) -> Memcached {
        // Given port -1, memcached takes a free one and names it in this file once it listens.
        let folder = tempfile::tempdir().unwrap();
        let port_file = folder.path().join("port");
        let child = Command::new("memcached")
            .env("MEMCACHED_PORT_FILENAME", &port_file)
            .args(["-l", "127.0.0.1", "-p", "-1", "-U", "0"])
            // Required of root, and ignored for anyone else.
            .args(["-u", "root"])
            .args(flags)
            .spawn()
            .expect("memcached must be installed");
        let mut server = Memcached {
            child,
            address: (Ipv4Addr::LOCALHOST, 0).into(),
        };
        eventually("memcached listens", || {
            assert_eq!(server.child.try_wait().unwrap(), None, "memcached stopped");
            port_file.exists()
        });
        let text = std::fs::read_to_string(port_file).unwrap();
        let port = text.trim().strip_prefix("TCP INET: ").unwrap();
        server.address.set_port(port.parse().unwrap());
        server
    }
}

impl Drop for Memcached {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
