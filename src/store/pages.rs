//! How memory comes from the system, and how it goes back.

/// Huge pages make a large data set cheaper to fill and to read, but round a small one up by
/// many megabytes. They only exist on Linux.
pub fn allow_huge(allowed: bool) {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(!allowed);
    let _ = allowed;
}

/// Returns free pages now, which the allocator would otherwise do only when it is next busy.
pub fn release() {
    mimalloc::collect(true);
}
