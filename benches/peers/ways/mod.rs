//! Each way that events go into tallyd, and come out.

mod inward;
mod outward;
mod records;

pub use inward::{WAYS_IN, measure as measure_in};
pub use outward::{WAYS_OUT, measure as measure_out};
