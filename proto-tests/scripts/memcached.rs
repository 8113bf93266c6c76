//! The reference server, started afresh for each script.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use super::target::{Options, Target, exchange_over_tcp};

pub struct Memcached {
    child: Child,
    address: SocketAddr,
}

impl Memcached {
    fn start(options: Options) -> Memcached {
        // Given port -1, memcached takes a free one and names it in this file once it listens.
        let folder = tempfile::tempdir().unwrap();
        let port_file = folder.path().join("port");
        let child = Command::new("memcached")
            .env("MEMCACHED_PORT_FILENAME", &port_file)
            .args(["-l", "127.0.0.1", "-p", "-1", "-U", "0"])
            // Required of root, and ignored for anyone else.
            .args(["-u", "root"])
            .args(["-m", &options.megabytes.to_string()])
            .args((!options.flush_enabled).then_some("-F"))
            .spawn()
            .expect("memcached must be installed");
        let mut server = Memcached {
            child,
            address: (Ipv4Addr::LOCALHOST, 0).into(),
        };
        while !port_file.exists() {
            assert_eq!(server.child.try_wait().unwrap(), None, "memcached stopped");
            sleep(Duration::from_millis(5));
        }
        let text = std::fs::read_to_string(port_file).unwrap();
        let port = text.trim().strip_prefix("TCP INET: ").unwrap();
        server.address.set_port(port.parse().unwrap());
        server
    }
}

impl Default for Memcached {
    fn default() -> Memcached {
        Memcached::start(Options::default())
    }
}

impl Target for Memcached {
    const NAME: &str = "memcached";

    fn restart(&mut self, options: Options) {
        *self = Memcached::start(options);
    }

    fn exchange(&mut self, requests: &[u8]) -> Vec<u8> {
        exchange_over_tcp(self.address, requests)
    }

    fn now(&self) -> u32 {
        UNIX_EPOCH.elapsed().unwrap().as_secs().try_into().unwrap()
    }

    /// memcached's clock cannot be moved. It ticks once a second, so it may lag by one.
    fn advance(&mut self, seconds: u32) {
        sleep(Duration::from_secs(u64::from(seconds) + 1));
    }
}

impl Drop for Memcached {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
