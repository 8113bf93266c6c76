//! An answer does not depend on whether an item is in memory or on disk.

mod commands;
mod model;
mod racing;
mod range_scans;
mod side;
mod waiting;
