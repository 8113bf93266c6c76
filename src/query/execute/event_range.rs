//! From tests on an event's type and hour to the events that can pass them.
//!
//! Both are strings, and the tests become spans of sort keys as they do for an index. So a bound with
//! an offset, a fraction or no time at all selects just the hours that comparing with it would.

use super::Machine;
use crate::model::{EventRanges, Hours};
use crate::query::plan::EventScan;
use crate::query::{Account, Result, Value};

/// Of looking for one hour among all.
const SEARCH_WORK: usize = 64;
/// The scan makes two ranges of its files for each type, with hours at both ends.
const FOOTPRINT_PER_TYPE: usize = 256;

impl<'p> Machine<'p> {
    /// They may hold more events than pass. `memory` is charged for them.
    pub fn event_ranges(
        &mut self,
        scan: &EventScan,
        memory: &mut Account<'p>,
    ) -> Result<EventRanges> {
        let (mut types, mut hours) = (Vec::new(), Vec::new());
        for span in self.spans_of_one_key(&scan.types, memory)? {
            let names = Value::first_text_from(&span.start)..Value::first_text_from(&span.end);
            // A name can grow threefold when it is escaped.
            memory.charge(FOOTPRINT_PER_TYPE + 5 * (names.start.len() + names.end.len()))?;
            types.push(names);
        }
        for span in self.spans_of_one_key(&scan.hours, memory)? {
            self.budget.work(2 * SEARCH_WORK)?;
            let places = hours_below(&span.start)..hours_below(&span.end);
            hours.extend(Hours::all().part(places));
        }
        Ok(EventRanges::new(types, hours))
    }
}

/// How many of all hours sort before this. Their texts are in the same order as they are.
fn hours_below(sort_key: &[u8]) -> usize {
    let text = Value::first_text_from(sort_key);
    Hours::all().partition_point(|hour| *hour.rfc_3339().as_bytes() < *text)
}
