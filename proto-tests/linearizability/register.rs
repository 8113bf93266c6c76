//! What one key may answer, as a model for `porcupine-rs`, which searches for an order that fits.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::support::Packet;

/// Orders what happens on different threads.
pub fn now() -> u64 {
    static CLOCK: AtomicU64 = AtomicU64::new(0);
    CLOCK.fetch_add(1, SeqCst)
}

#[derive(Clone, Copy, Debug)]
pub enum Request {
    Get,
    Add(u64),
    /// `cas` must be one that an earlier reply gave.
    Cas {
        value: u64,
        cas: u64,
    },
    /// Creates the item at 1.
    Incr,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The item as it was read, or as a write left it.
    Holds {
        value: u64,
        cas: u64,
    },
    Deleted,
    NotFound,
    Exists,
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub request: Request,
    /// Without one it either took effect before `end`, or never did.
    pub reply: Option<Reply>,
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Item {
    value: u64,
    /// Unknown until a reply gives it, and until then no request can match it.
    cas: Option<u64>,
}

/// What `operation` leaves of `item`, or `None` if its reply rules out that it ran on `item`.
fn run(operation: &Operation, item: Option<Item>) -> Option<Option<Item>> {
    let ends = |reply, left| operation.reply.is_none_or(|r| r == reply).then_some(left);
    let shows = |left: Item| match operation.reply {
        None => Some(Some(left)),
        Some(Reply::Holds { value, cas })
            if value == left.value && left.cas.is_none_or(|known| known == cas) =>
        {
            let cas = Some(cas);
            Some(Some(Item { value, cas }))
        }
        Some(_) => None,
    };
    let writes = |value| shows(Item { value, cas: None });
    match (operation.request, item) {
        (Request::Get | Request::Cas { .. } | Request::Delete, None) => ends(Reply::NotFound, None),
        (Request::Get, Some(item)) => shows(item),
        (Request::Add(value), None) => writes(value),
        (Request::Cas { value, cas }, Some(item)) if item.cas == Some(cas) => writes(value),
        (Request::Add(_) | Request::Cas { .. }, Some(_)) => ends(Reply::Exists, item),
        (Request::Incr, _) => writes(item.map_or(0, |item| item.value) + 1),
        (Request::Delete, Some(_)) => ends(Reply::Deleted, None),
    }
}

#[derive(Clone)]
struct Register;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct State {
    /// There are several after a write that had no answer.
    possible: BTreeSet<Option<Item>>,
    /// How many operations of each client have run. Real time alone does not order a pipeline.
    done: Vec<usize>,
}

impl porcupine_rs::Model for Register {
    type State = State;
    /// With its client, and its place among that client's.
    type Op = (usize, usize, Operation);
    type Metadata = ();

    fn init() -> State {
        State {
            possible: [None].into(),
            done: Vec::new(),
        }
    }

    fn step(state: &State, &(client, place, operation): &Self::Op) -> (bool, State) {
        let mut done = state.done.clone();
        done.resize(done.len().max(client + 1), 0);
        let is_next = std::mem::replace(&mut done[client], place + 1) == place;
        let outcomes = |&item: &Option<Item>| {
            let if_lost = operation.reply.is_none().then_some(item);
            run(&operation, item).into_iter().chain(if_lost)
        };
        let possible = BTreeSet::from_iter(state.possible.iter().flat_map(outcomes));
        (is_next && !possible.is_empty(), State { possible, done })
    }
}

/// Takes each client's operations in order. The key starts absent.
pub fn is_linearizable(clients: &[Vec<Operation>]) -> bool {
    let mut history = Vec::new();
    for (client, operations) in clients.iter().filter(|it| !it.is_empty()).enumerate() {
        for (place, &operation) in operations.iter().enumerate() {
            history.push(porcupine_rs::Operation::<Register> {
                client_id: Some(client as u32),
                call_time: operation.start as i64,
                return_time: operation.end.try_into().unwrap_or(i64::MAX),
                op: (client, place, operation),
                metadata: None,
            });
        }
    }
    porcupine_rs::check_operations(&history)
}

pub fn encode(key: &str, request: Request) -> Vec<u8> {
    let packet = |name| Packet::request(name, key);
    let store = |name, value: u64| packet(name).extra(0).extra(0).value(value.to_string());
    let packet = match request {
        Request::Get => packet("get"),
        Request::Add(value) => store("add", value),
        Request::Cas { value, cas } => store("set", value).cas(cas),
        Request::Incr => packet("incr").wide_extra(1).wide_extra(1).extra(0),
        Request::Delete => packet("delete"),
    };
    packet.encode()
}

pub fn decode(request: Request, packet: &Packet) -> Reply {
    let holds = |value| Reply::Holds {
        value,
        cas: packet.cas,
    };
    match (packet.status, request) {
        (0, Request::Get) => holds(str::from_utf8(&packet.value).unwrap().parse().unwrap()),
        (0, Request::Add(value) | Request::Cas { value, .. }) => holds(value),
        (0, Request::Incr) => holds(packet.number()),
        (0, Request::Delete) => Reply::Deleted,
        (1, _) => Reply::NotFound,
        (2, _) => Reply::Exists,
        _ => panic!("{request:?} got {packet:?}"),
    }
}

mod tests {
    use super::Reply::*;
    use super::Request::*;
    use super::*;

    /// Each operation has a client of its own.
    fn accepts(history: &[(u64, u64, Request, Option<Reply>)]) -> bool {
        let client = |&(start, end, request, reply)| {
            vec![Operation {
                request,
                reply,
                start,
                end,
            }]
        };
        is_linearizable(&history.iter().map(client).collect::<Vec<_>>())
    }

    fn holds(value: u64, cas: u64) -> Option<Reply> {
        Some(Holds { value, cas })
    }

    #[test]
    fn only_operations_that_overlap_may_swap() {
        let write = (1, 4, Add(7), holds(7, 1));
        assert!(accepts(&[write, (2, 3, Get, holds(7, 1))]));
        assert!(accepts(&[write, (3, 6, Get, Some(NotFound))]));
        assert!(!accepts(&[write, (5, 6, Get, Some(NotFound))]));
    }

    #[test]
    fn a_pipeline_keeps_its_order() {
        let operation = |request, reply| Operation {
            request,
            reply,
            start: 1,
            end: 2,
        };
        let (write, miss) = (
            operation(Add(7), holds(7, 1)),
            operation(Get, Some(NotFound)),
        );
        assert!(is_linearizable(&[vec![miss, write]]));
        assert!(!is_linearizable(&[vec![write, miss]]));
    }

    #[test]
    fn a_race_has_one_winner() {
        assert!(!accepts(&[
            (1, 3, Incr, holds(1, 1)),
            (2, 4, Incr, holds(1, 2))
        ]));
        let add = (1, 2, Add(7), holds(7, 1));
        assert!(!accepts(&[add, (0, 3, Add(8), holds(8, 2))]));
        let delete = (3, 4, Delete, Some(Deleted));
        assert!(!accepts(&[add, delete, delete]));
        let swap = |value, reply| (3, 4, Cas { value, cas: 1 }, reply);
        assert!(accepts(&[add, swap(8, holds(8, 2)), swap(9, Some(Exists))]));
        assert!(!accepts(&[add, swap(8, holds(8, 2)), swap(9, holds(9, 3))]));
    }

    #[test]
    fn an_unanswered_write_happens_once_or_never() {
        let write = (1, 4, Incr, None);
        assert!(accepts(&[write, (5, 6, Get, holds(1, 1))]));
        assert!(accepts(&[write, (5, 6, Get, Some(NotFound))]));
        assert!(!accepts(&[write, (5, 6, Get, holds(2, 1))]));
        let seen = (2, 3, Get, holds(1, 1));
        assert!(!accepts(&[write, seen, (5, 6, Get, Some(NotFound))]));
        assert!(!accepts(&[write, seen, (5, 6, Get, holds(1, 2))]));
    }
}
