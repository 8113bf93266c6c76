//! Random commands on one item. The same seed gives the same command.

use fastrand::Rng;
use tallyd::engine::subdoc::{Operation, Patch, Presence, Reading, Spec, Tombstones, XattrSpec};
use tallyd::model::{Count, Fetch, Invalidate, ItemView, Key, Lease, Step, Store, StoreMode, Ttl};

use super::side::{Side, describe};

/// A restart forgets locks and leases, so the clock moves on by this much before one.
pub const LONGEST_HOLD: u32 = 31;

pub fn key(random: &mut Rng) -> String {
    let series = random.choice(["A::2025010100", "A::2025010101", "B::2025010100"]);
    let series = series.unwrap();
    match random.u8(..10) {
        0 => format!("{series}::counter"),
        // These span three runs on disk, and one to three digits.
        1..=3 => format!("{series}::{}", random.u8(..140)),
        4 | 5 => format!("{series}::{}", random.u8(60..68)),
        6 => format!("{series}::0{}", random.u8(..3)),
        _ => format!("user::{}", random.u8(..30)),
    }
}

pub fn value(random: &mut Rng) -> String {
    let padding = match random.u8(..40) {
        0 => random.usize(20_000..150_000),
        1..=4 => return random.u32(..1000).to_string(),
        5 => return String::new(),
        _ => random.usize(..200),
    };
    let (n, tag, padding) = (random.u8(..20), random.u8(..5), "x".repeat(padding));
    format!(r#"{{"n":{n},"tags":[{tag}],"padding":"{padding}"}}"#)
}

fn ttl(random: &mut Rng) -> Ttl {
    Ttl(random.choice([0, 0, 0, 0, 0, 0, 3, 20, 300, -1]).unwrap())
}

/// Returns what a client would learn.
pub fn run(side: &mut Side, name: &str, random: &mut Rng) -> String {
    let key = Key::new(name.as_bytes()).unwrap();
    let last_cas = side.cas.get(name).copied().unwrap_or(1);
    let if_cas = (random.u8(..6) == 0).then_some(last_cas);
    let (handle, ttl) = (&mut side.handle, ttl(random));
    macro_rules! outcome {
        ($handle:ident => $command:expr) => {
            format!(
                "{}: {:?}",
                stringify!($command),
                handle.blocking(|$handle| $command)
            )
        };
    }
    match random.u8(..29) {
        0..=9 => {
            use StoreMode::*;
            let value = value(random);
            let store = Store {
                mode: (random.choice([Set, Set, Set, Add, Add, Replace, Append, Prepend])).unwrap(),
                value: value.as_bytes(),
                flags: random.u32(..3),
                keep_expiry: random.u8(..5) == 0,
                create: random.bool(),
                ttl,
                if_cas,
                ..Store::default()
            };
            outcome!(h => h.store(key, store).map(|stored| stored.value_len))
        }
        10..=12 => {
            let count = Count {
                create: random.bool().then_some((1, ttl)),
                if_cas,
                ..Count::by(random.choice([Step::Up(3), Step::Down(1)]).unwrap())
            };
            outcome!(h => h.count(key, count).map(|counted| counted.number))
        }
        13 | 14 => outcome!(h => h.delete(key, if_cas).map(drop)),
        15 | 16 => outcome!(h => h.get(key, |item, _| describe(item.view()))),
        17 => {
            let touch = Fetch {
                touch: Some(ttl),
                ..Fetch::default()
            };
            outcome!(h => h.fetch(key, touch, |_, fetched| fetched.old_expiry))
        }
        18 => {
            let invalidate = Invalidate {
                empty: random.bool(),
                mark_stale: random.bool(),
                if_cas,
                ..Invalidate::default()
            };
            outcome!(h => h.invalidate(key, invalidate))
        }
        19 => match random.bool() {
            true => outcome!(h => h.lock(key, 10, |item| describe(item.view()))),
            false => outcome!(h => h.unlock(key, last_cas)),
        },
        20 => {
            let name = format!("lease::{}", random.u8(..3));
            let key = Key::new(name.as_bytes()).unwrap();
            let lease = Fetch {
                lease: Some(Lease {
                    create: Some(Ttl(LONGEST_HOLD.into())),
                    ..Lease::default()
                }),
                ..Fetch::default()
            };
            outcome!(h => h.fetch(key, lease, |_, fetched| fetched.won_lease))
        }
        21 | 22 => {
            let reading = Reading {
                sees_tombstones: true,
                ..Reading::default()
            };
            let mut seen = None;
            let mut read = |item: ItemView, _| {
                seen = Some((describe(item), item.attributes.deleted));
                Ok(())
            };
            let outcome = outcome!(h => h.read_document(key, reading, &mut read));
            format!("{outcome} {seen:?}")
        }
        _ => {
            let spec = |operation, path: &'static str| Spec {
                operation,
                path: path.as_bytes(),
                value: b"1",
                create_parents: true,
            };
            let specs = [
                spec(Operation::Counter, "n"),
                spec(Operation::Upsert, "tags[0]"),
            ];
            let operation = [Operation::Counter, Operation::Counter, Operation::Remove];
            let name = random.choice(["user", "_system"]).unwrap();
            let xattr_specs = [XattrSpec {
                spec: spec(random.choice(operation).unwrap(), name),
                is_macro: false,
            }];
            let xattr_count = random.usize(..=1);
            let patch = Patch {
                xattr_specs: &xattr_specs[..xattr_count],
                specs: &specs[..random.usize(1..=2) - xattr_count],
                tombstones: Tombstones {
                    is_seen: random.bool(),
                    is_created: random.u8(..4) < 2 * xattr_count as u8,
                },
                flags: None,
                presence: (random.choice([Presence::Required, Presence::Optional])).unwrap(),
                keep_expiry: random.bool(),
                ttl,
                if_cas,
            };
            outcome!(h => h.patch(key, patch).map(|done| done.map(|done| done.counters)))
        }
    }
}
