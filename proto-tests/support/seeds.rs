//! The seeds of the crash tests. They start at `FIRST_SEED`, which the soak draws afresh.

use std::ops::Range;

fn number_in(variable: &str, usual: u64) -> u64 {
    std::env::var(variable).map_or(usual, |number| number.parse().expect(variable))
}

pub fn first_seed() -> u64 {
    number_in("FIRST_SEED", 0)
}

/// As many seeds as the variable `count` asks for.
pub fn counted_seeds(count: &str, usual: u64) -> Range<u64> {
    first_seed()..first_seed() + number_in(count, usual)
}
