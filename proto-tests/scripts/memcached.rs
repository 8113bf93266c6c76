//! The reference server, started afresh for each script.

use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use super::target::{Options, Target, exchange_over_tcp};
use crate::support::Memcached;

fn start(options: Options) -> Memcached {
    let megabytes = options.megabytes.to_string();
    let mut flags = vec!["-m", &megabytes];
    flags.extend((!options.flush_enabled).then_some("-F"));
    Memcached::start(&flags)
}

impl Default for Memcached {
    fn default() -> Memcached {
        start(Options::default())
    }
}

impl Target for Memcached {
    const NAME: &str = "memcached";

    fn restart(&mut self, options: Options) {
        *self = start(options);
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
