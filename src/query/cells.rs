//! Numbers as counts in cells. Those add up to the same in any order, and can be taken away again.
//!
//! Views store them, so a number's cell must never change.

use std::sync::LazyLock;

use sketches_ddsketch::Config;

/// Every cell is below this.
pub const CELLS: u32 = 1 << 18;
/// A share of 1, as [`percentile`] takes it.
pub const WHOLE: u32 = 1_000_000_000;

/// A cell of a sum holds the doubles of this many exponents, which leaves room for 2^42 of them.
const EXPONENTS_PER_CELL: u32 = 32;
/// The exponent of the least double, 2^-1074.
const LEAST_EXPONENT: i32 = f64::MIN_EXP - f64::MANTISSA_DIGITS as i32;
const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
/// These are counted, in the cells after those of the finite numbers.
const NOT_FINITE: [f64; 3] = [f64::NAN, f64::NEG_INFINITY, f64::INFINITY];
const FIRST_NOT_FINITE: u32 = 2048 / EXPONENTS_PER_CELL;

/// DDSketch's bins, each of which is within 1% of all that it holds.
static BINS: LazyLock<Config> = LazyLock::new(Config::defaults);
/// Beyond the bin of any finite number, in both directions.
const BIN_LIMIT: i32 = 40_000;
const ZERO: u32 = CELLS / 2;

/// The cell of a sum that `number` goes into, and what it adds there. Nothing is rounded.
#[inline]
pub fn summand(number: f64) -> (u32, i128) {
    if !number.is_finite() {
        let which = NOT_FINITE.iter().position(|&it| it == number).unwrap_or(0);
        return (FIRST_NOT_FINITE + which as u32, 1);
    }
    let bits = number.abs().to_bits();
    let exponent = ((bits >> FRACTION_BITS) as u32).saturating_sub(1);
    let mantissa = bits - (u64::from(exponent) << FRACTION_BITS);
    let amount = i128::from(mantissa) << (exponent % EXPONENTS_PER_CELL);
    (
        exponent / EXPONENTS_PER_CELL,
        if number < 0.0 { -amount } else { amount },
    )
}

pub fn sum(cells: &[(u32, i128)]) -> f64 {
    let worth = |&(cell, amount): &(u32, i128)| match cell.checked_sub(FIRST_NOT_FINITE) {
        Some(which) => NOT_FINITE[which as usize % NOT_FINITE.len()],
        None => {
            // In two steps, as the least scale is not a normal number.
            let exponent = (cell * EXPONENTS_PER_CELL) as i32 + LEAST_EXPONENT;
            amount as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
        }
    };
    // The largest come first, as they may cancel.
    cells
        .iter()
        .rev()
        .map(worth)
        .fold(0.0, |sum, part| sum + part)
}

/// The cell that counts `number` for a percentile. Cells are in the order of their numbers.
#[inline]
pub fn bin(number: f64) -> u32 {
    let distance = || (BINS.key(number.abs()).min(BIN_LIMIT) + BIN_LIMIT) as u32;
    match number {
        0.0 => ZERO,
        _ if number > 0.0 => ZERO + distance(),
        _ if number < 0.0 => ZERO - distance(),
        _ => 0,
    }
}

/// About the least number that at least `share` of the counted ones are no greater than.
pub fn percentile(bins: &[(u32, i128)], share: u32) -> Option<f64> {
    let count = bins
        .iter()
        .fold(0, |count: i128, bin| count.saturating_add(bin.1));
    let mut left = count.saturating_mul(share.into()).max(1);
    let &(bin, _) = bins.iter().find(|bin| {
        left = left.saturating_sub(bin.1.saturating_mul(WHOLE.into()));
        left <= 0
    })?;
    let size = BINS.value(bin.abs_diff(ZERO) as i32 - BIN_LIMIT);
    Some(match bin {
        0 => f64::NAN,
        ZERO => 0.0,
        1..ZERO => -size,
        _ => size,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::totals::Sums;

    fn cells_of(parts: impl IntoIterator<Item = (u32, i128)>) -> Vec<(u32, i128)> {
        let mut sums = Sums::default();
        parts
            .into_iter()
            .for_each(|(cell, amount)| sums.add(cell, amount));
        sums.all().to_vec()
    }

    #[test]
    fn a_sum_loses_nothing_to_a_number_that_comes_and_goes() {
        for kept in [
            0.1,
            -2.5e-7,
            5e-324,
            f64::MIN_POSITIVE,
            f64::MAX,
            f64::INFINITY,
        ] {
            assert_eq!(sum(&cells_of([1e300, kept, -1e300].map(summand))), kept);
        }
        assert!(sum(&cells_of([f64::INFINITY, f64::NEG_INFINITY].map(summand))).is_nan());
    }

    #[test]
    fn a_percentile_is_within_a_hundredth_of_the_number_of_that_rank() {
        let mut random = fastrand::Rng::with_seed(1);
        let any = |_| 10f64.powf(600.0 * random.f64() - 300.0) * f64::from(random.i8(-1..=1));
        let mut numbers = Vec::from_iter((0..1000).map(any));
        let bins = cells_of(numbers.iter().map(|&number| (bin(number), 1)));
        numbers.sort_by(f64::total_cmp);
        for rank in 0..=1000 {
            let exact = numbers[(rank as usize).saturating_sub(1)];
            let found = percentile(&bins, rank * (WHOLE / 1000)).unwrap();
            assert!(
                (found - exact).abs() <= 0.010_000_1 * exact.abs(),
                "{found} for {exact}"
            );
        }
    }
}
