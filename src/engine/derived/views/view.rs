//! One view: following the writes, being built, and its part in a checkpoint.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::delta::{Delta, GroupDelta};
use super::stored::{Piece, Stored, Writes, piece_of};
use crate::engine::memory::Memory;
use crate::model::totals::{Groups, Rows, Share, Since, Totals};
use crate::model::{Expiry, PARTITIONS};
use crate::storage::cold::{ColdError, Derived};

/// The group that counts, in cell 0, the items which could not be summarized.
const IRREGULAR: &[u8] = &[u8::MAX];

pub type Shares = SmallVec<[Share; 1]>;

pub trait Summarizer: Send + Sync {
    /// Adds the item's rows, and returns whether they could be worked out. The same item must always
    /// give the same, in every release: what it has added is taken away by working that out again.
    fn summarize(&self, key: &[u8], value: &[u8], shares: &mut Shares) -> bool;

    /// Whether an item's rows are sure to be the same for both values.
    fn is_indifferent(&self, old: &[u8], new: &[u8]) -> bool;

    fn keeps_lapsed(&self) -> bool;
}

pub struct View {
    /// Its kept rows are stored under it.
    pub id: u64,
    pub name: String,
    pub definition: String,
    summarizer: Box<dyn Summarizer>,
    is_ready: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    since: Since,
    /// Its live rows are stored under it. Each build has another.
    live_id: u64,
    /// The live rows follow the writes to the partitions below this one.
    followed: usize,
    /// Every item has been counted.
    is_filled: bool,
    recent: Layer<Delta>,
    /// With the first segment of the log that it does not cover.
    frozen: Option<(u64, Layer<Arc<Delta>>)>,
}

#[derive(Clone, Default)]
struct Layer<T> {
    live: T,
    kept: T,
}

/// What a checkpoint has to store of one view.
pub struct FrozenView {
    pub view: Arc<View>,
    pub live_id: u64,
    pub is_filled: bool,
    is_settled: bool,
    changes: Layer<Arc<Delta>>,
}

/// One item's value going from `old` to `new`.
pub struct ItemShift<'a> {
    pub partition: usize,
    pub key: &'a [u8],
    pub old: Option<&'a [u8]>,
    pub new: Option<&'a [u8]>,
    /// The old one's expiry, if that or the retention is why it goes.
    pub lapse: Option<Expiry>,
}

/// All that a read takes while the view is locked.
pub struct Reading {
    ids: Layer<u64>,
    recent: Layer<Piece<GroupDelta>>,
    frozen: Option<(u64, Layer<Arc<Delta>>)>,
    irregular: i128,
    cold: Option<Derived>,
}

impl State {
    #[inline]
    fn footprint(&self) -> usize {
        let frozen = (self.frozen.iter()).map(|(_, it)| it.live.footprint() + it.kept.footprint());
        self.recent.live.footprint() + self.recent.kept.footprint() + frozen.sum::<usize>()
    }
}

impl View {
    /// It keeps what lapses from now on, but has no live rows until it is built.
    pub(in crate::engine) fn new(
        id: u64,
        (name, definition): (&str, &str),
        summarizer: Box<dyn Summarizer>,
    ) -> View {
        let live_id = !id;
        View {
            id,
            name: name.to_owned(),
            definition: definition.to_owned(),
            summarizer,
            is_ready: false.into(),
            state: Mutex::new(State {
                live_id,
                ..State::default()
            }),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    pub fn keeps_lapsed(&self) -> bool {
        self.summarizer.keeps_lapsed()
    }

    /// The memory that it takes.
    pub fn footprint(&self) -> usize {
        self.state.lock().footprint()
    }

    pub fn since(&self) -> Since {
        self.state.lock().since
    }

    pub(in crate::engine) fn set_since(&self, since: Since) {
        self.state.lock().since = since;
    }

    pub(in crate::engine) fn has_unstored_changes(&self) -> bool {
        self.footprint() > 0
    }

    /// The item's partition must be locked.
    #[inline]
    pub(super) fn follow(&self, shift: &ItemShift, memory: &Memory) {
        if (shift.old.zip(shift.new))
            .is_some_and(|(old, new)| self.summarizer.is_indifferent(old, new))
        {
            return;
        }
        let (mut old, mut new) = (Shares::new(), Shares::new());
        let is_old_regular = self.summarize(shift.key, shift.old, &mut old);
        self.summarize(shift.key, shift.new, &mut new);
        if old.is_empty() && new.is_empty() {
            return;
        }
        self.change(memory, |state| {
            if shift.partition < state.followed {
                old.iter()
                    .for_each(|share| state.recent.live.add(share, -1));
                new.iter().for_each(|share| state.recent.live.add(share, 1));
            }
            let is_kept =
                |expiry| self.keeps_lapsed() && !state.since.had_lapsed(shift.key, expiry);
            if shift.lapse.is_some_and(is_kept) && is_old_regular {
                old.iter()
                    .for_each(|share| state.recent.kept.keep(&share.group, &Totals::of(share)));
            }
        });
    }

    /// Returns whether the item is regular. `shares` must be empty.
    #[inline]
    pub(in crate::engine) fn summarize(
        &self,
        key: &[u8],
        value: Option<&[u8]>,
        shares: &mut Shares,
    ) -> bool {
        let is_regular = value.is_none_or(|value| self.summarizer.summarize(key, value, shares));
        if !is_regular {
            shares.clear();
            shares.push(Share {
                group: IRREGULAR.into(),
                sums: [(0, 1)][..].into(),
                ..Share::default()
            });
        }
        is_regular
    }

    #[inline]
    fn change<T>(&self, memory: &Memory, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let (before, outcome) = (state.footprint(), change(state));
        memory.adjust(before, state.footprint());
        outcome
    }

    pub(in crate::engine) fn keep(&self, groups: &Groups, memory: &Memory) {
        self.change(memory, |state| {
            (groups.totals.iter()).for_each(|(key, totals)| state.recent.kept.keep(key, totals))
        });
    }

    /// Forgets any earlier try. No checkpoint may be running.
    pub(in crate::engine) fn begin_build(&self, live_id: u64, memory: &Memory) {
        self.is_ready.store(false, Relaxed);
        self.change(memory, |state| {
            (state.live_id, state.followed, state.is_filled) = (live_id, 0, false);
            state.recent.live = Delta::default();
            (state.frozen.iter_mut()).for_each(|(_, frozen)| frozen.live = Arc::default());
        });
    }

    /// Counts the rows of items that were there before their partition was followed. Returns false
    /// if a flush has ended the build, or the view has been dropped.
    pub(in crate::engine) fn count(
        &self,
        shares: &[Share],
        followed: usize,
        memory: &Memory,
    ) -> bool {
        self.change(memory, |state| {
            if !state.is_filled {
                shares
                    .iter()
                    .for_each(|share| state.recent.live.add(share, 1));
                state.followed = followed;
            }
            !state.is_filled
        })
    }

    pub(in crate::engine) fn end_filling(&self) {
        self.state.lock().is_filled = true;
    }

    /// It is filled, and a checkpoint has stored it since.
    pub(in crate::engine) fn mark_ready(&self) {
        self.is_ready.store(true, Relaxed);
    }

    /// For one whose live rows are all in the cold files.
    pub(in crate::engine) fn resume(&self, live_id: u64) {
        let state = &mut *self.state.lock();
        (state.live_id, state.followed, state.is_filled) = (live_id, PARTITIONS, true);
        self.mark_ready();
    }

    /// Empties it, which makes it whole. Returns what was in memory, to be dropped elsewhere.
    pub(in crate::engine) fn clear(&self, memory: &Memory) -> impl Send + use<> {
        self.mark_ready();
        self.change(memory, |state| {
            let empty = State {
                live_id: state.live_id,
                followed: PARTITIONS,
                is_filled: true,
                ..State::default()
            };
            mem::replace(state, empty)
        })
    }

    /// Begins a checkpoint. If the last one failed, this one takes its changes over.
    pub(super) fn freeze(self: &Arc<View>, segment: u64, memory: &Memory) -> FrozenView {
        self.change(memory, |state| {
            let Layer { live, kept } = mem::take(&mut state.recent);
            let changes = match state.frozen.take() {
                None => Layer {
                    live: Arc::new(live),
                    kept: Arc::new(kept),
                },
                Some((_, mut earlier)) => {
                    Arc::make_mut(&mut earlier.live).absorb(&live);
                    Arc::make_mut(&mut earlier.kept).absorb(&kept);
                    earlier
                }
            };
            state.frozen = Some((segment, changes.clone()));
            FrozenView {
                view: self.clone(),
                live_id: state.live_id,
                is_filled: state.is_filled,
                is_settled: self.is_ready(),
                changes,
            }
        })
    }

    /// Ends a checkpoint that has stored the frozen changes.
    pub(in crate::engine) fn thaw(&self, memory: &Memory) {
        self.change(memory, |state| state.frozen.take());
    }

    pub(in crate::engine) fn stored_kept(
        &self,
        cold: Option<&Derived>,
        span: &Range<Vec<u8>>,
    ) -> Result<Groups, ColdError> {
        let [_, kept] = stored(
            cold,
            &Layer {
                live: 0,
                kept: self.id,
            },
            true,
        );
        kept.read(span, &Piece::default(), None)
    }

    /// `cold` must do no I/O, and no flush may be under way.
    pub(in crate::engine) fn begin_reading(
        &self,
        span: &Range<Vec<u8>>,
        cold: impl FnOnce() -> Option<Derived>,
    ) -> Reading {
        let state = self.state.lock();
        let piece = |delta: &Delta| {
            let groups = delta
                .range(span)
                .map(|(key, group)| (key.clone(), group.excerpt()));
            piece_of(groups, GroupDelta::footprint)
        };
        Reading {
            ids: Layer {
                live: state.live_id,
                kept: self.id,
            },
            recent: Layer {
                live: piece(&state.recent.live),
                kept: piece(&state.recent.kept),
            },
            frozen: state.frozen.clone(),
            irregular: irregular_in(&state.recent.live),
            // Under the lock, these files hold none of the recent changes.
            cold: cold(),
        }
    }
}

impl Reading {
    /// `None` if all rows are wanted, and some item is not among them.
    pub fn finish(self, span: &Range<Vec<u8>>, rows: Rows) -> Result<Option<Groups>, ColdError> {
        let cold = self.cold.as_ref();
        let frozen = match (&self.frozen, cold) {
            // The checkpoint has been published, but has yet to end.
            (Some((segment, _)), Some(cold)) if cold.segment()? >= *segment => None,
            (frozen, _) => frozen.as_ref().map(|(_, changes)| changes),
        };
        let [live, kept] = stored(cold, &self.ids, true);
        let mut parts = vec![kept.read(span, &self.recent.kept, frozen.map(|it| &*it.kept))?];
        if rows == Rows::All {
            let frozen = frozen.map(|it| &*it.live);
            if live.totals(IRREGULAR)?.sums.get(0) + frozen.map_or(0, irregular_in) + self.irregular
                != 0
            {
                return Ok(None);
            }
            parts.push(live.read(span, &self.recent.live, frozen)?);
        }
        Ok(Some(Groups::merged(parts)))
    }
}

impl FrozenView {
    pub fn writes(&self, cold: &Derived) -> Result<[Writes; 2], ColdError> {
        let ids = Layer {
            live: self.live_id,
            kept: self.view.id,
        };
        let [live, kept] = stored(Some(cold), &ids, self.is_settled);
        Ok([
            live.writes(&self.changes.live)?,
            kept.writes(&self.changes.kept)?,
        ])
    }
}

fn stored<'a>(cold: Option<&'a Derived>, ids: &Layer<u64>, is_settled: bool) -> [Stored<'a>; 2] {
    [(ids.live, true), (ids.kept, false)].map(|(id, has_ranked)| Stored {
        cold,
        id,
        has_ranked,
        is_settled,
    })
}

fn irregular_in(delta: &Delta) -> i128 {
    delta.get(IRREGULAR).map_or(0, |group| group.sums.get(0))
}
