//! Ports for servers that must know their numbers before they start.

use std::net::TcpListener;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Below the ports that the system gives out by itself, so that it stays free while a node is down.
/// No two tests get the same.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..20_000).into());
    let mut ports =
        std::iter::repeat_with(|| (10_000 + NEXT.fetch_add(1, Relaxed) % 20_000) as u16);
    (ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())).expect("no end")
}
