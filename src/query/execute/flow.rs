//! Stopping early, once enough rows have been seen.

use crate::query::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Go,
    Stop,
}

/// Calls `visit` on each item until it says to stop.
#[inline]
pub(super) fn each<T>(
    items: impl IntoIterator<Item = T>,
    mut visit: impl FnMut(T) -> Result<Flow>,
) -> Result<Flow> {
    for item in items {
        if visit(item)? == Flow::Stop {
            return Ok(Flow::Stop);
        }
    }
    Ok(Flow::Go)
}
