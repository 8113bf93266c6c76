//! The limits on a sub-document request.

/// How many operations one request may hold.
pub const MAX_SPECS: usize = 16;
pub const MAX_PATH_LEN: usize = 1024;
/// How deep objects and arrays may nest, and so how many steps a path may have.
pub const MAX_DEPTH: usize = 32;
/// How much longer than the largest value the answers to one look-up may be together. It leaves
/// room for a whole document beside its attributes.
pub const MAX_ANSWERS_EXCESS: usize = 8 << 10;
/// Work on more bytes than this is done on a copy, outside the partition's lock, and the copy is
/// charged to the reserve.
pub const MAX_LOCKED_WORK: usize = 64 << 10;
