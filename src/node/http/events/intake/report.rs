//! What became of a request's records.

use std::fmt::Display;

use serde::Serialize;

use crate::events::input::Position;
use crate::node::http::events::problem::Problem;

/// Any more rejected records are only counted.
pub const MAX_NAMED: usize = 1000;

#[derive(Default, Serialize)]
pub struct Report {
    pub stored: u64,
    pub rejected: u64,
    /// The first of those, in order.
    pub errors: Vec<Rejection>,
    /// Why the records that are neither were not stored. It may pass.
    #[serde(skip)]
    pub setback: Option<Problem>,
}

#[derive(Serialize)]
pub struct Rejection {
    /// From 1.
    pub record: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<u64>,
    pub error: String,
}

impl Report {
    #[cold]
    pub fn reject(&mut self, record: u64, position: Option<Position>, cause: &dyn Display) {
        self.rejected += 1;
        let place = self.errors.partition_point(|it| it.record < record);
        if place < MAX_NAMED {
            let rejection = Rejection {
                record,
                line: position.map(|it| it.line),
                column: position.map(|it| it.column),
                error: without_flags(&cause.to_string()),
            };
            self.errors.truncate(MAX_NAMED - 1);
            self.errors.insert(place, rejection);
        }
    }
}

/// A cause's advice names the flags of `tallyd ingest`. Here they are parameters, or are lacking.
fn without_flags(cause: &str) -> String {
    let advice = cause
        .rsplit_once("; ")
        .filter(|(_, advice)| advice.contains("--time-format"));
    (advice.map_or(cause, |(fault, _)| fault))
        .replace("--type-field", "type_field")
        .replace("--time-field", "time_field")
        .replace("--timezone", "timezone")
}
