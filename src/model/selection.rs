//! Which items a scan is for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::event_key::{EventType, Series, split_counter_key};
use super::{EventRanges, Hours, is_counter_key};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Selection {
    All,
    /// The keys that end in `::counter`.
    Counters,
    /// The keys from the first up to but not including the second, by their bytes.
    Range(Vec<u8>, Option<Vec<u8>>),
    /// The counters of events in those hours, of one type as keys spell it, or of all.
    CountersIn(Option<String>, Hours),
    Events(Arc<EventRanges>),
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

    pub fn counters_in(only: Option<&EventType>, hours: Hours) -> Selection {
        Selection::CountersIn(only.map(|it| it.spelling().to_owned()), hours)
    }

    /// The lowest and the highest key, if it is the counters of one type.
    pub fn counter_bounds(&self) -> Option<[String; 2]> {
        let Selection::CountersIn(Some(spelling), hours) = self else {
            return None;
        };
        Some([hours.first, hours.last].map(|hour| {
            let event_type = EventType::verbatim(spelling);
            Series { event_type, hour }.keys().counter().to_owned()
        }))
    }

    #[inline]
    pub fn admits(&self, key: &[u8]) -> bool {
        match self {
            Selection::All => true,
            Selection::Counters => is_counter_key(key),
            Selection::CountersIn(only, hours) => {
                is_counter_key(key)
                    && split_counter_key(key).is_some_and(|(spelling, hour)| {
                        hours.contains(hour) && only.as_ref().is_none_or(|it| it == spelling)
                    })
            }
            Selection::Events(wanted) => wanted.admits(key),
            Selection::Range(start, end) => {
                **start <= *key && end.as_ref().is_none_or(|end| *key < **end)
            }
        }
    }
}
