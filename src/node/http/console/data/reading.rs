//! What every kind of console data has in common.

use std::fmt::Display;

use serde::{Serialize, Serializer};

use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::Visit;

pub trait Reading: Sized + 'static {
    /// The parameters that it takes besides `bucket`.
    const PARAMETERS: &[&str];
    const EFFORT: Effort = Effort::Lookup;
    /// Whether it takes its own grant from the memory reserve, as it can be very large.
    const CHARGES_RESERVE: bool = false;

    fn read(visit: &Visit) -> Result<Self, Problem>;
}

/// Each kind of request has turns of its own, so that a slow one holds up no quicker kind.
pub enum Effort {
    Lookup,
    /// Its cost grows with the data.
    Scan,
    /// It may go on for many seconds.
    Search,
}

/// Goes into JSON as a string.
#[derive(Clone, Copy)]
pub struct Text<T>(pub T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}
