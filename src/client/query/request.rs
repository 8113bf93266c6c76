//! A statement and its settings, as the query service takes them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

const READING_WORDS: [&str; 3] = ["SELECT", "WITH", "EXPLAIN"];

#[derive(Clone, Default, Serialize)]
pub struct StatementRequest<'a> {
    pub statement: &'a str,
    /// The values of `$1`, `$2` and so on.
    #[serde(rename = "args")]
    pub positional: &'a [Box<RawValue>],
    /// The values of named parameters. Each name starts with `$`.
    #[serde(flatten)]
    pub named: BTreeMap<&'a str, &'a RawValue>,
    #[serde(rename = "readonly")]
    pub read_only: bool,
    #[serde(rename = "timeout", serialize_with = "as_milliseconds")]
    pub time_limit: Duration,
}

impl StatementRequest<'_> {
    /// Whether it is sure to change nothing.
    pub(super) fn only_reads(&self) -> bool {
        let text = self
            .statement
            .trim_start_matches(|c: char| c.is_whitespace() || c == '(');
        let first_word = text
            .split(|c: char| !c.is_ascii_alphabetic())
            .next()
            .unwrap_or_default();
        self.read_only
            || READING_WORDS
                .iter()
                .any(|word| word.eq_ignore_ascii_case(first_word))
    }
}

fn as_milliseconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{}ms", duration.as_millis()))
}
