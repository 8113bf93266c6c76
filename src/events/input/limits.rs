//! The limits on a record.

/// The largest record, in bytes: the server's default limit for a value.
pub const MAX_RECORD_LEN: usize = 20 << 20;
/// The most objects and arrays open at once in a record.
pub const MAX_DEPTH: u32 = 128;
/// The most cells in a row of a CSV file, as in a spreadsheet.
pub const MAX_COLUMNS: usize = 16_384;
