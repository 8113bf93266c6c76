//! Copies with no Raft or network around them, so that a test chooses the moment of each step.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use tallyd::cluster::catalog::{Catalog, CopyId, GroupId, NodeInfo};
use tallyd::cluster::command::{
    Batch, Command, Delivery, Keyed, Label, Motion, Part, Post, Proposal, Task, encode,
};
use tallyd::cluster::copy::{Founder, Machine, Shelf};
use tallyd::engine::{Handle, Maintenance, Replica, Views};
use tallyd::model::Expiry;
use tallyd::model::totals::{Groups, Rows};

use crate::queries::database::Database;

const DEFAULT_BUCKET_ID: u64 = 0;
const ITEMS: u32 = 40;

struct Founding {
    alone: Database,
    shelf: Arc<Shelf>,
    catalog: Catalog,
    copies: BTreeMap<GroupId, Machine>,
}

impl Founding {
    fn of(alone: Database, groups: u16) -> Founding {
        let node = NodeInfo {
            id: 1,
            address: "a:7000".into(),
            data_port: 0,
            http_port: 0,
            level: 1,
        };
        let schema = Founder::new(&alone.engine).schema();
        Founding {
            shelf: Shelf::open(alone.engine.clone()).unwrap().0,
            catalog: Catalog::found(&[node], groups, schema, true),
            copies: BTreeMap::new(),
            alone,
        }
    }

    fn deal(&mut self) {
        let seed = |group| (group, CopyId::default(), Bytes::new());
        let seeds = self.catalog.data_groups().map(seed).collect();
        Founder::new(&self.alone.engine)
            .deal(&self.shelf, &self.catalog, seeds, &mut self.copies)
            .unwrap();
    }

    /// What the copies' view has counted once every item has expired.
    fn kept_in_the_end(&self) -> i128 {
        let mut handle = Handle::new(self.alone.engine.clone());
        let end = self.alone.engine.now() + ITEMS;
        let kept = self.copies.values().map(|copy| {
            let keyspace = copy.published.keyspace(DEFAULT_BUCKET_ID).unwrap();
            let id = keyspace.views()[0].id;
            Replica(&mut handle).advance(&keyspace, end);
            Replica(&mut handle).enter(&keyspace, end);
            let groups = handle.blocking(|it| Views(it).read(id, &Groups::all(), Rows::Kept));
            let totals = groups.unwrap().unwrap().totals;
            totals.iter().map(|it| it.1.sums.get(0)).sum::<i128>()
        });
        kept.sum()
    }
}

/// One item expires in each of the coming seconds.
fn with_expiring_items() -> Database {
    let alone = Database::cold();
    alone.rows(
        "CREATE MATERIALIZED VIEW v WITH {'keep_expired': true} AS SELECT COUNT(*) n FROM default",
    );
    (1..=ITEMS).for_each(|ttl| alone.set(&format!("k{ttl}"), "{}", ttl));
    alone
}

#[test]
fn a_founding_that_a_crash_interrupts_keeps_what_expires_meanwhile() {
    let mut founding = Founding::of(with_expiring_items(), 2);
    founding.deal();
    founding.copies.pop_last();
    founding.alone.clock.advance(ITEMS / 2);
    founding.deal();
    assert_eq!(founding.kept_in_the_end(), ITEMS.into());
}

#[test]
fn nothing_lapses_in_a_founder_whose_kept_rows_are_being_read() {
    let mut founding = Founding::of(with_expiring_items(), 2);
    founding.alone.clock.advance(ITEMS / 4);
    founding.deal();
    founding.alone.clock.advance(ITEMS / 4);
    assert_eq!(Maintenance(&founding.alone.engine).sweep(), 0);
    assert_eq!(founding.kept_in_the_end(), ITEMS.into());
}

#[test]
fn a_delivery_is_dropped_after_a_delayed_flush_that_another_has_replaced() {
    let mut founding = Founding::of(Database::cold(), 1);
    founding.deal();
    let (start, mut schema) = (founding.alone.engine.now(), founding.catalog.schema);
    let apply = |copy: &mut Machine, seconds: u32, motion| {
        let time = u64::from(start + seconds) * 1_000_000_000;
        let applied = copy.apply(&Bytes::new(), Some(&Proposal { time, motion }), true);
        assert!(applied.is_ok());
    };
    let mut copy = founding.copies.pop_first().unwrap().1;
    for (version, ordered, due) in [(2, 0, 10), (3, 20, 1000)] {
        schema.version = version;
        schema.buckets[0].delayed_flush = Some((version, Expiry(start + due)));
        apply(&mut copy, ordered, Motion::Schema(schema.clone()));
    }
    let (shelf, mut stock) = Shelf::open(founding.alone.engine.clone()).unwrap();
    let (group, (set, notes)) = stock.pop_first().unwrap();
    let mut restarted = Machine::empty(&shelf, group, CopyId::default());
    restarted.load(set, notes).unwrap();

    for (serial, numbered, items) in [(1, 9, 0), (2, 10, 1)] {
        let label = Label {
            schema: 2,
            time: start + numbered,
            flags: 0,
            expiry: Expiry::NEVER,
            new_cas: None,
        };
        apply(&mut restarted, 21, delivery(serial, label));
        let keyspace = restarted.published.keyspace(DEFAULT_BUCKET_ID).unwrap();
        assert_eq!(keyspace.usage().items, items, "numbered at {numbered}");
    }
}

fn delivery(serial: u64, label: Label) -> Motion {
    let command = Command::Post(Post::Deliver(Delivery {
        from: 2,
        serial,
        settled: 0,
        label,
        value: b"{}",
    }));
    let key = b"E::2015062216::1";
    let part = Part {
        bucket: DEFAULT_BUCKET_ID,
        max_value: 100,
        room: None,
        largest_first: 0,
        commands: encode(&Keyed { key, command }).into(),
    };
    Motion::Batches(vec![Batch {
        node: 1,
        number: (1, serial),
        tasks: vec![Task::Commands(part)],
    }])
}
