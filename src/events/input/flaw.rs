//! Why a stretch of the input is no record.

use super::limits::{MAX_COLUMNS, MAX_DEPTH, MAX_RECORD_LEN};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("expected a JSON object")]
    NotAnObject,
    #[error("invalid JSON: a string is not closed on its line")]
    OpenString,
    #[error("invalid JSON: a quote, colon or comma is missing or misplaced")]
    AfterString,
    #[error("invalid JSON: the record is not closed before the next `{{`")]
    Unclosed,
    #[error("invalid JSON: its brackets do not match")]
    Mismatch,
    #[error("the input ends in the middle of this record")]
    Truncated,
    #[error("the input ends before the array's closing `]`")]
    OpenArray,
    #[error("the record nests deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the record is larger than the limit of {} MiB", MAX_RECORD_LEN >> 20)]
    TooLarge,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("a quote is never closed")]
    OpenQuote,
    #[error("the row has more than the limit of {MAX_COLUMNS} cells")]
    TooWide,
    #[error("the header on line {line} names {columns} columns, but this row has {cells}")]
    Cells {
        cells: usize,
        columns: usize,
        line: u64,
    },
    #[error(
        "the row is not UTF-8; save it as \"CSV UTF-8\", or give --encoding, such as windows-1252"
    )]
    RowEncoding,
}
