//! A path as messages show it.

use std::path::Path;

pub(super) fn name_of(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "\u{fffd}")
}
