//! A histogram of durations that is cheap enough for the hot path.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Bounds double from 8 µs to about 4 s. One more bucket takes the rest.
const FIRST_BOUND_MICROS: u64 = 8;
const BOUNDED: usize = 20;

#[derive(Default)]
#[repr(align(64))]
pub struct Histogram {
    counts: [AtomicU64; BOUNDED + 1],
    total_nanos: AtomicU64,
}

impl Histogram {
    #[inline]
    pub fn record(&self, duration: Duration) {
        let nanos = duration.as_nanos() as u64;
        let bucket = nanos
            .div_ceil(FIRST_BOUND_MICROS * 1000)
            .next_power_of_two()
            .ilog2();
        self.counts[BOUNDED.min(bucket as usize)].fetch_add(1, Relaxed);
        self.total_nanos.fetch_add(nanos, Relaxed);
    }

    /// For each bound, and then for none, how many durations in all of `parts` were within it.
    pub fn cumulative(parts: &[Histogram]) -> impl Iterator<Item = (Option<Duration>, u64)> {
        (0..=BOUNDED).scan(0, move |count, bucket| {
            *count += parts
                .iter()
                .map(|part| part.counts[bucket].load(Relaxed))
                .sum::<u64>();
            let bound = Duration::from_micros(FIRST_BOUND_MICROS << bucket);
            Some(((bucket < BOUNDED).then_some(bound), *count))
        })
    }

    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.total_nanos.load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_includes_itself() {
        let parts = [Histogram::default()];
        for nanos in [0, 8_000, 8_001, 16_000, 60_000_000_000] {
            parts[0].record(Duration::from_nanos(nanos));
        }
        let buckets: Vec<_> = Histogram::cumulative(&parts).collect();
        assert_eq!(buckets[0], (Some(Duration::from_micros(8)), 2));
        assert_eq!(buckets[1], (Some(Duration::from_micros(16)), 4));
        assert_eq!((buckets[BOUNDED - 1].1, buckets[BOUNDED]), (4, (None, 5)));
    }
}
