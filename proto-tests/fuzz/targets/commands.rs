//! Any commands leave two copies of a group alike, and have the same outcomes on both, although one
//! of them is filled from the other's snapshot half-way.
//!
//! The input is the commands as a node sends them. It ends at one that no node would send.

use parking_lot::Mutex;
use tallyd::cluster::catalog::{BucketId, Catalog, Change, CopyId, SchemaChange};
use tallyd::cluster::command::{
    Batch, Command, Delivery, Keyed, Label, Motion, Outcome, Part, Post, Proposal, Task, decode,
    encode,
};
use tallyd::cluster::copy::{Machine, Piece, Shelf, Source, Staging};
use tallyd::engine::subdoc::{MAX_SPECS, Operation, Patch, Presence, Spec, XattrSpec};
use tallyd::model::event_key::split_counter_key;
use tallyd::model::{
    Append, Count, Events, Expiry, Fetch, Invalidate, Key, Lease, MAX_BUCKETS, Step, Store, Ttl,
};

use super::shared::{DOCUMENT, NOW, clock, engine_on, roomy_disk};

const BUCKET: BucketId = MAX_BUCKETS as u64 + 1;

pub fn part(commands: Vec<u8>) -> Part {
    Part {
        bucket: BUCKET,
        max_value: 200,
        room: Some(1000),
        largest_first: 0,
        commands: commands.into(),
    }
}

/// A node checks these of its client's request, and a copy relies on that.
fn is_sendable(Keyed { key, command }: &Keyed) -> bool {
    let has_few_specs =
        |it: Patch| (1..=MAX_SPECS).contains(&(it.specs.len() + it.xattr_specs.len()));
    Key::new(key).is_some()
        && match command {
            Command::Patch(value) => has_few_specs(value.alone()),
            Command::PatchWithXattrs(value, rest) => has_few_specs(value.with(rest)),
            Command::Post(Post::Remember(_)) => key.len() == size_of::<tallyd::model::Source>(),
            Command::Post(Post::Append(Append { events, .. })) => {
                split_counter_key(key).is_some()
                    && (matches!(events, Events::One(_))
                        || Events::checked(events.bytes()).is_some())
            }
            _ => true,
        }
}

/// Each entry comes a second after the one before. Returns the outcomes.
fn apply(machine: &Mutex<Machine>, entry: u64, motion: Motion) -> Vec<Vec<u8>> {
    let time = (u64::from(NOW) + entry) * 1_000_000_000;
    let proposal = Proposal { time, motion };
    let applied = machine
        .lock()
        .apply(&encode(&entry).into(), Some(&proposal), true);
    let outcomes = applied.unwrap().into_iter().flatten().flatten();
    let alike_on_each_copy = |bytes: bytes::Bytes| {
        let mut outcome: Outcome = decode(&bytes);
        if let Outcome::Found(found) = &mut outcome {
            (found.idle_seconds, found.was_fetched) = (0, false);
        }
        encode(&outcome)
    };
    outcomes
        .flat_map(|it| it.split())
        .map(alike_on_each_copy)
        .collect()
}

fn run(machine: &Mutex<Machine>, entry: u64, commands: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let batch = Batch {
        node: 1,
        number: (1, entry),
        tasks: vec![Task::Commands(part(commands.concat()))],
    };
    apply(machine, entry, Motion::Batches(vec![batch]))
}

fn snapshot(machine: &Mutex<Machine>) -> impl Iterator<Item = Piece> {
    let mut source = Source::open(machine).unwrap();
    std::iter::from_fn(move || source.next_piece().unwrap())
}

fn items(machine: &Mutex<Machine>) -> Vec<u8> {
    let items = snapshot(machine).filter_map(|piece| match piece {
        Piece::Items(Some(_), items) => Some(items),
        _ => None,
    });
    items.flatten().collect()
}

pub fn check(mut input: &[u8]) -> bool {
    let mut commands = Vec::new();
    while let Ok((keyed, rest)) = postcard::take_from_bytes(input)
        && is_sendable(&keyed)
    {
        commands.push(encode(&keyed));
        input = rest;
    }
    if commands.is_empty() {
        return false;
    }
    let (shelf, _) = Shelf::open(engine_on(&roomy_disk(), clock())).unwrap();
    let [first, second] =
        [1, 2].map(|group| Machine::empty(&shelf, group, CopyId::default()).into());
    let (mut catalog, create) = (Catalog::default(), SchemaChange::CreateBucket("b".into()));
    catalog.apply(Change::Schema(create), NOW).unwrap();
    apply(&first, 0, Motion::Schema(catalog.schema));

    let (early, late) = commands.split_at(commands.len().div_ceil(2));
    assert_eq!(run(&first, 1, early).len(), early.len());
    let mut staging = Staging::new(&shelf, 2);
    snapshot(&first).for_each(|piece| staging.add(&decode(&encode(&piece))).unwrap());
    staging.install(&mut second.lock()).unwrap();
    assert_eq!(run(&first, 2, late), run(&second, 2, late));
    assert_eq!(items(&first), items(&second));
    input.is_empty()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let on = |key: &str, commands: Vec<Command>| {
        let key = key.as_bytes();
        Vec::from_iter(
            commands
                .into_iter()
                .flat_map(|command| encode(&Keyed { key, command })),
        )
    };
    let store = |value: &'static str| {
        Command::Store(Store {
            value: value.as_bytes(),
            ttl: Ttl(30),
            ..Store::default()
        })
    };
    let spec = Spec {
        operation: Operation::Upsert,
        path: b"_a.b",
        value: b"\"${Mutation.CAS}\"",
        create_parents: true,
    };
    let (specs, xattr_specs) = (
        [spec],
        [XattrSpec {
            spec,
            is_macro: true,
        }],
    );
    let patch = |xattr_specs| {
        Command::from(Patch {
            specs: &specs,
            xattr_specs,
            presence: Presence::Optional,
            ..Patch::default()
        })
    };
    let read = Command::Read {
        sees_tombstones: true,
        tells_time: false,
    };
    let fetch = || {
        Command::Fetch(Fetch {
            lease: Some(Lease::default()),
            ..Fetch::default()
        })
    };
    let invalidate = Command::Invalidate(Invalidate {
        mark_stale: true,
        ..Invalidate::default()
    });
    let append = |events, source| {
        Command::Post(Post::Append(Append {
            events,
            flags: 0,
            ttl: Ttl(0),
            new_cas: None,
            source,
        }))
    };
    let packed = || {
        append(
            Events::Packed(b"\0\0\0\0\0\0\0\x01\0\0\0\x02{}"),
            Some([7; 16]),
        )
    };
    let serial = (u64::from(NOW) + 1) * 1_000_000_000;
    let renumber = Command::Post(Post::Renumber { serial, lowest: 5 });
    let settle = Command::Post(Post::Settle(serial + 9));
    let deliver = || {
        let label = Label {
            schema: 1,
            time: NOW,
            flags: 0,
            expiry: Expiry::NEVER,
            new_cas: None,
        };
        Command::Post(Post::Deliver(Delivery {
            from: 3,
            serial: 2,
            settled: 1,
            label,
            value: b"{}",
        }))
    };
    let count = || Command::Count(Count::by(Step::Up(1)));
    vec![
        on(
            "k",
            vec![
                store("41"),
                count(),
                Command::Lock(5),
                count(),
                Command::Unlock(1),
                Command::Get,
            ],
        ),
        on(
            "d",
            vec![
                store(DOCUMENT),
                patch(&xattr_specs),
                Command::Delete(None),
                read,
                patch(&[]),
            ],
        ),
        on(
            "k",
            vec![store("1"), invalidate, fetch(), fetch(), Command::Inspect],
        ),
        on(
            "A::2025010100::counter",
            vec![
                append(Events::One(b"{}"), None),
                packed(),
                packed(),
                renumber,
                settle,
            ],
        ),
        on("A::2025010100::1", vec![deliver(), deliver()]),
        on(
            "sixteen bytes id",
            vec![Command::Post(Post::Remember(b"place"))],
        ),
    ]
}
