//! Events that are numbered in one group and stored in another.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use tallyd::cluster::catalog::{GroupId, SchemaChange};
use tallyd::model::{DEFAULT_BUCKET, Key, Ttl};
use tokio::time::sleep;

use super::connection::Connection;
use super::world::{PATIENCE, Setup, World, millis};
use crate::one_step::append;

/// That of [`append`].
const SERIES: &str = "E::2015062216::";
const DEFAULT_BUCKET_ID: u64 = 0;

fn add(value: &str) -> String {
    format!("ms {SERIES}next {} ME k\n{value}\n", value.len())
}

/// By number. It fails on a gap, and on an event that the counter has not reached.
fn stored(world: &mut World) -> Vec<String> {
    let node = world.members().remove(0);
    let mut ask = |lines: String| world.finish(node.send_text(&lines));
    let counter = ask(format!("mg {SERIES}counter v\n"));
    let count: usize = counter.lines().nth(1).map_or(0, |it| it.parse().unwrap());
    let replies = ask((1..=count + 1)
        .map(|it| format!("mg {SERIES}{it} v\n"))
        .collect());
    let values = replies.lines().filter(|line| !line.starts_with("VA "));
    let mut values = Vec::from_iter(values.map(String::from));
    assert_eq!(
        values.iter().position(|it| it == "EN"),
        Some(count),
        "{values:?}"
    );
    values.pop();
    values
}

fn has_delivered_all(world: &World) -> bool {
    let mut copies = world
        .members()
        .into_iter()
        .flat_map(|node| node.member.groups());
    copies.all(|copy| {
        copy.published
            .outbox
            .lock()
            .parcels_from(0)
            .next()
            .is_none()
    })
}

/// What the clients of a random run have been told.
#[derive(Clone, Default)]
pub struct Answers {
    numbers: Arc<Mutex<BTreeMap<String, usize>>>,
    /// The events of a source, which any client may send again.
    sent_again: Arc<Mutex<BTreeSet<String>>>,
}

impl Answers {
    pub async fn write(&self, connection: &mut Connection, name: &str, random: &mut Rng) {
        for round in 0..random.usize(1..10) {
            let values =
                Vec::from_iter((0..random.usize(1..5)).map(|at| format!("{name}.{round}.{at}")));
            if random.u8(..4) == 0 {
                return self.send_again(connection.another(), random).await;
            }
            let requests: String = values.iter().map(|value| add(value)).collect();
            let replies = connection
                .send(requests.replace('\n', "\r\n").as_bytes())
                .await;
            for (value, reply) in values
                .into_iter()
                .zip(String::from_utf8(replies).unwrap().lines())
            {
                let number = reply
                    .strip_prefix("HD k")
                    .and_then(|key| key.strip_prefix(SERIES));
                self.numbers
                    .lock()
                    .extend(number.map(|it| (value, it.parse().unwrap())));
            }
            // An event that takes no number stands in the counter's way.
            if random.u8(..4) == 0 {
                let ahead = self.numbers.lock().values().max().unwrap_or(&0) + random.usize(1..4);
                let value = format!("squatter{ahead}");
                let request = format!("add {SERIES}{ahead} 0 0 {}\r\n{value}\r\n", value.len());
                connection.send(request.as_bytes()).await;
            }
            sleep(millis(random.u64(..200))).await;
        }
    }

    /// It needs a connection that has sent nothing in text.
    async fn send_again(&self, mut connection: Connection, random: &mut Rng) {
        let count = self.sent_again.lock().len() + random.usize(1..4);
        let values = Vec::from_iter((1..=count).map(|position| format!("source.{position}")));
        let events = Vec::from_iter((1..).zip(values.iter().map(String::as_str)));
        let replies = connection.send_packets(&[append(1, &events)]).await;
        if let Some(reply) = replies.first().filter(|reply| reply.status == 0) {
            (self.sent_again.lock()).extend(values.into_iter().take(reply.number() as usize));
        }
    }

    /// The cluster must have settled.
    pub fn check(&self, world: &mut World) {
        // The counter has to pass every squatter.
        let node = world.members().remove(0);
        let replies = world.finish(
            node.send_text(
                &(0..4)
                    .map(|at| add(&format!("last{at}")))
                    .collect::<String>(),
            ),
        );
        assert_eq!(replies.matches("HD k").count(), 4, "{replies}");
        assert!(world.within(PATIENCE, has_delivered_all));
        let events = stored(world);
        assert_eq!(
            BTreeSet::from_iter(&events).len(),
            events.len(),
            "{events:?}"
        );
        for (value, &number) in self.numbers.lock().iter() {
            assert_eq!(events[number - 1], *value);
        }
        assert!(
            self.sent_again
                .lock()
                .iter()
                .all(|value| events.contains(value))
        );
    }
}

struct Groups {
    counter: GroupId,
    event: GroupId,
}

/// Its next event belongs to another group than the counter, with another leader.
fn world_at_a_crossing() -> (World, Groups, usize) {
    let mut world = World::settled(Setup {
        groups: 3,
        ..Setup::default()
    });
    let catalog = world.node(0).member.catalog();
    let group_of = |end: &str| {
        let key = format!("{SERIES}{end}");
        catalog.group_of(Key::new(key.as_bytes()).unwrap().partition())
    };
    let (counter, mut count) = (group_of("counter"), 0);
    while group_of(&(count + 1).to_string()) == counter {
        count += 1;
        world.text(0, &add("earlier"));
    }
    let event = group_of(&(count + 1).to_string());
    assert_ne!(world.leader(counter), world.leader(event));
    assert!(world.within(PATIENCE, has_delivered_all));
    (world, Groups { counter, event }, count)
}

fn has_parcels(world: &World, at: usize, group: GroupId) -> bool {
    let copy = world.node(at).member.group(group).unwrap();
    copy.published
        .outbox
        .lock()
        .parcels_from(0)
        .next()
        .is_some()
}

#[test]
fn an_event_is_delivered_once_whenever_its_writer_and_its_leader_die() {
    for delay in (0..60).step_by(12) {
        let (mut world, groups, earlier) = world_at_a_crossing();
        let leader = world.leader(groups.counter).unwrap();
        drop(world.node(leader).send_text(&add("event")));
        while !has_parcels(&world, leader, groups.counter) {
            world.step();
        }
        world.pass(millis(delay));
        world.cut_power(leader);
        let other = (leader + 1) % 3;
        let get = format!("mg {SERIES}{} v\n", earlier + 1);
        if delay > 40 {
            // It has arrived, and must not come back when the next leader delivers it again.
            assert!(has_parcels(&world, other, groups.counter));
            assert_eq!(
                world.text(other, &get.replace(" v", "").replace("mg", "md")),
                "HD\n"
            );
        }
        world.start(leader);
        world.settle();
        assert!(world.within(PATIENCE, has_delivered_all));
        let expected = if delay > 40 { "EN\n" } else { "VA 5\nevent\n" };
        assert_eq!(world.text(other, &get), expected, "after {delay} ms");
        assert_eq!(
            world.text(other, &format!("incr {SERIES}counter 0\n")),
            format!("{}\n", earlier + 1)
        );
    }
}

#[test]
fn the_answer_waits_for_the_event_through_a_failover_of_its_group() {
    let (mut world, groups, earlier) = world_at_a_crossing();
    let writer = world.leader(groups.counter).unwrap();
    world.kill(world.leader(groups.event).unwrap());
    let key = format!("{SERIES}{}", earlier + 1);
    let replies = world.text(writer, &format!("{}mg {key} v\n", add("event")));
    assert_eq!(replies, format!("HD k{key}\nVA 5\nevent\n"));
}

#[test]
fn a_delivery_is_dropped_if_a_flush_came_between() {
    for delay in [0, 1] {
        let (mut world, groups, earlier) = world_at_a_crossing();
        let writer = world.leader(groups.counter).unwrap();
        if delay > 0 {
            world
                .change_schema(writer, SchemaChange::Flush(DEFAULT_BUCKET_ID, Ttl(1)))
                .unwrap();
        }
        // The delivery has to wait for an election, which takes a second.
        world.kill(world.leader(groups.event).unwrap());
        let writing = world.node(writer).send_text(&add("event"));
        while !has_parcels(&world, writer, groups.counter) {
            world.step();
        }
        if delay == 0 {
            world
                .change_schema(writer, SchemaChange::Flush(DEFAULT_BUCKET_ID, Ttl(0)))
                .unwrap();
        }
        assert_eq!(
            world.finish(writing),
            format!("HD k{SERIES}{}\n", earlier + 1)
        );
        let reads = format!("mg {SERIES}counter\nmg {SERIES}{}\n", earlier + 1);
        assert_eq!(
            world.text(writer, &reads),
            "EN\nEN\n",
            "with a delay of {delay}"
        );
    }
}

#[test]
fn a_connection_that_was_refused_for_want_of_a_majority_goes_on() {
    let mut world = World::settled(Setup::default());
    (1..3).for_each(|at| world.kill(at));
    world.pass(millis(3000));
    let replies = world.text(0, &format!("{}mg {SERIES}1\n", add("event")));
    assert_eq!(
        replies.matches("SERVER_ERROR no majority").count(),
        2,
        "{replies}"
    );
}

#[test]
fn a_lost_counter_passes_its_old_events_in_few_rounds() {
    let (mut world, _, earlier) = world_at_a_crossing();
    world.text(
        0,
        &(earlier..300)
            .map(|at| add(&at.to_string()))
            .collect::<String>(),
    );
    assert_eq!(world.text(0, &format!("md {SERIES}counter\n")), "HD\n");
    let began = world.now();
    let replies = world.text(1, &[add("new"), add("newer")].concat());
    assert_eq!(replies, format!("HD k{SERIES}301\nHD k{SERIES}302\n"));
    assert!(world.now() - began < millis(1000), "in simulated time");
    assert_eq!(stored(&mut world)[299..], ["299", "new", "newer"]);
}

#[test]
fn a_retention_moves_on_by_itself_and_reaches_a_copy_that_is_refilled() {
    let mut world = World::settled(Setup::default());
    let now = world.node(0).service.engine.now();
    // The hour 2015062216 ends at this time.
    let period = NonZeroU32::new(now + 4 - 1_434_992_400);
    world
        .change_schema(0, SchemaChange::SetRetention(DEFAULT_BUCKET.into(), period))
        .unwrap();
    assert_eq!(world.text(0, &add("event")), format!("HD k{SERIES}1\n"));
    world.pass(millis(5000));
    assert_eq!(stored(&mut world), [""; 0]);
    for at in 0..3 {
        world.empty_folder(at);
        world.start(at);
        world.settle();
    }
    assert!(
        world
            .text(0, &add("event"))
            .contains("older than the bucket's retention")
    );
    world.compare_copies();
}
