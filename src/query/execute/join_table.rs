//! The table of a hash join. The statement builds it once, and lends it to its helpers.

use super::Saved;
use super::key_table::KeyTable;

/// The rows of the join's source, by their side of its equalities.
#[derive(Default)]
pub struct Rows {
    pub(super) keys: KeyTable,
    pub(super) lists: Vec<Vec<Saved>>,
}
