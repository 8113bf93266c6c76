//! Which items a scan is for.

use serde::{Deserialize, Serialize};

use super::is_counter_key;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Selection {
    All,
    /// The keys that end in `::counter`.
    Counters,
    /// The keys from the first up to but not including the second, by their bytes.
    Range(Vec<u8>, Option<Vec<u8>>),
}

impl Selection {
    pub fn prefix(prefix: &[u8]) -> Selection {
        let mut end = prefix.to_vec();
        while end.pop_if(|last| *last == u8::MAX).is_some() {}
        match end.last_mut() {
            Some(last) => *last += 1,
            None if prefix.is_empty() => return Selection::All,
            None => return Selection::Range(prefix.to_vec(), None),
        }
        Selection::Range(prefix.to_vec(), Some(end))
    }

    #[inline]
    pub fn admits(&self, key: &[u8]) -> bool {
        match self {
            Selection::All => true,
            Selection::Counters => is_counter_key(key),
            Selection::Range(start, end) => {
                **start <= *key && end.as_ref().is_none_or(|end| *key < **end)
            }
        }
    }
}
