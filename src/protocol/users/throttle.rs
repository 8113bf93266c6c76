//! Slowing down those who guess passwords.
//!
//! Failures are counted by address, and by address and name, whether or not the name exists.
//! Nobody is ever shut out: a right password waits a second at most, and only after failures with
//! the same name from the same address. If it never waited, a guesser would not have to either.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use parking_lot::Mutex;
use quick_cache::unsync::Cache;

use crate::model::access::Actor;

/// After one failure. It doubles with each further one.
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_FOR_WRONG: Duration = Duration::from_secs(2);
const LONGEST_FOR_RIGHT: Duration = Duration::from_secs(1);
/// A right password does not wait after this many slips.
const SLIPS: u32 = 3;
/// This many failures with any names count as one with the same name.
const FAILURES_PER_STEP: u32 = 4;
/// Failures are forgotten after this long without another.
const MEMORY: Duration = Duration::from_secs(300);
const MAX_RECORDS: usize = 16 << 10;

/// How a login ends.
pub struct Verdict {
    /// A stranger, if it has failed.
    pub actor: Actor,
    /// How long the client must wait to be told.
    pub delay: Duration,
}

pub(super) struct Throttle {
    hasher: RandomState,
    /// The number of failures, and the time of the last.
    records: Mutex<Cache<u64, (u32, Duration)>>,
}

impl Default for Throttle {
    fn default() -> Throttle {
        Throttle {
            hasher: RandomState::new(),
            records: Cache::new(MAX_RECORDS).into(),
        }
    }
}

impl Throttle {
    /// Counts an attempt, and returns how long its answer is held back.
    pub fn delay(
        &self,
        (address, name): (Option<IpAddr>, &[u8]),
        is_right: bool,
        now: Duration,
    ) -> Duration {
        let key = |name| self.hasher.hash_one((address.map(network), name));
        let (with_name, with_any) = (key(Some(name)), key(None));
        let recent = |(count, last): (u32, Duration)| (now < last + MEMORY).then_some(count);
        let mut records = self.records.lock();
        if is_right {
            let failures = records.remove(&with_name).and_then(|it| recent(it.1));
            let failures = failures.filter(|&count| count > SLIPS);
            return failures.map_or(Duration::ZERO, |it| doubled(it).min(LONGEST_FOR_RIGHT));
        }
        let [with_name, with_any] = [with_name, with_any].map(|key| {
            let earlier = records.get(&key).copied().and_then(recent).unwrap_or(0);
            records.insert(key, (earlier.saturating_add(1), now));
            earlier
        });
        doubled(with_name.max(with_any / FAILURES_PER_STEP)).min(LONGEST_FOR_WRONG)
    }
}

fn doubled(times: u32) -> Duration {
    FIRST_DELAY.saturating_mul(2u32.saturating_pow(times))
}

/// One IPv6 host usually has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}
