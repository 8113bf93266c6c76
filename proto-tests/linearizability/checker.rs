//! Whether one key's history could have come from running its operations one at a time.
//!
//! This is Wing and Gong's search, remembering the states that it has been through. Each client's
//! operations are already in order, so a state is an item and a position for each client.

use std::collections::HashSet;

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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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

/// The key starts absent. Fails with each client's next operation where the search got furthest.
pub fn check(clients: &[Vec<Operation>]) -> Result<(), Vec<Operation>> {
    let next_of = |positions: &[usize]| -> Vec<(usize, Operation)> {
        let next = |client: usize| Some((client, *clients[client].get(positions[client])?));
        (0..clients.len()).filter_map(next).collect()
    };
    let mut furthest = vec![0; clients.len()];
    let mut to_visit = vec![(furthest.clone(), None)];
    let mut seen = HashSet::new();
    while let Some((positions, item)) = to_visit.pop() {
        let next = next_of(&positions);
        let Some(first_end) = next.iter().map(|(_, operation)| operation.end).min() else {
            return Ok(());
        };
        for (client, operation) in next.iter().filter(|(_, op)| op.start < first_end) {
            let if_lost = operation.reply.is_none().then_some(item);
            for left in run(operation, item).into_iter().chain(if_lost) {
                let mut state = (positions.clone(), left);
                state.0[*client] += 1;
                if seen.insert(state.clone()) {
                    to_visit.push(state);
                }
            }
        }
        if positions.iter().sum::<usize>() > furthest.iter().sum() {
            furthest = positions;
        }
    }
    Err(next_of(&furthest).into_iter().map(|(_, op)| op).collect())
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
        check(&history.iter().map(client).collect::<Vec<_>>()).is_ok()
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
