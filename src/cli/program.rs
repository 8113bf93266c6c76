//! The names that the program can be called by.

use std::ffi::OsStr;
use std::path::Path;

pub const TALLYD: &str = "tallyd";
pub const MEMCACHED: &str = "memcached";

pub fn is_own_name(word: &OsStr) -> bool {
    let path = Path::new(word);
    path.ends_with(TALLYD) || path.ends_with(MEMCACHED)
}
