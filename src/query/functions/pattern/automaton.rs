//! A lazy DFA of `regex-automata`, stepped here so that a search can be stopped part of the way.

use std::cell::RefCell;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::Hir;

use super::alphabet::Alphabet;
use super::tree::too_large;
use crate::query::{Budget, Result};

/// About 30,000 states.
const MAX_NFA_BYTES: usize = 1 << 20;
/// The DFA keeps its states in this much and four times the size of its NFA, up to the most.
const LEAST_CACHE_BYTES: usize = 48 << 10;
const MOST_CACHE_BYTES: usize = 512 << 10;
/// At worst each byte visits every state of the NFA. This many visits are one unit of work.
const VISITS_PER_UNIT: usize = 8;
/// They are paid for in batches of this many, which take under a millisecond.
const VISITS_PER_PAYMENT: usize = 1 << 16;
const NEVER_GIVES_UP: &str = "it has no quit byte, and may clear its cache without limit";

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// Finds the end of the match that Perl would prefer.
    Forward,
    /// Finds the farthest start.
    Backward,
}

pub struct Automaton {
    dfa: DFA,
    cache: RefCell<Cache>,
    direction: Direction,
}

/// One run of an automaton. It is anchored where `chars` begin.
pub struct Scan<I> {
    /// To the end of the text, even past `len`, since `\b` and `$` look there.
    pub chars: I,
    /// The byte that is just behind `chars`.
    pub behind: Option<u8>,
    /// How many bytes a match may take.
    pub len: usize,
    pub stops_at_first: bool,
}

impl Automaton {
    pub fn new(hir: &Hir, direction: Direction) -> Result<Automaton> {
        let config = thompson::Config::new()
            .reverse(direction == Direction::Backward)
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(MAX_NFA_BYTES));
        let nfa = thompson::Compiler::new()
            .configure(config)
            .build_from_hir(hir)
            .map_err(|_| too_large())?;
        let config = DFA::config()
            .match_kind(match direction {
                Direction::Forward => MatchKind::LeftmostFirst,
                Direction::Backward => MatchKind::All,
            })
            .cache_capacity(MOST_CACHE_BYTES.min(LEAST_CACHE_BYTES + 4 * nfa.memory_usage()));
        let least = config
            .get_minimum_cache_capacity(&nfa)
            .map_err(|_| too_large())?;
        let capacity = config.get_cache_capacity().max(least);
        let dfa = DFA::builder()
            .configure(config.cache_capacity(capacity))
            .build_from_nfa(nfa)
            .map_err(|_| too_large())?;
        let cache = dfa.create_cache().into();
        Ok(Automaton {
            dfa,
            cache,
            direction,
        })
    }

    pub fn states(&self) -> usize {
        self.dfa.get_nfa().states().len()
    }

    /// With its cache full.
    pub fn memory(&self) -> usize {
        self.dfa.get_nfa().memory_usage() + self.dfa.get_config().get_cache_capacity()
    }

    /// How many bytes the match takes.
    pub fn run(
        &self,
        scan: Scan<impl Iterator<Item = char>>,
        alphabet: &Alphabet,
        budget: &Budget,
    ) -> Result<Option<usize>> {
        let (dfa, cache, states) = (&self.dfa, &mut *self.cache.borrow_mut(), self.states());
        let start = start::Config::new()
            .anchored(Anchored::Yes)
            .look_behind(scan.behind);
        let mut state = dfa.start_state(cache, &start).expect(NEVER_GIVES_UP);
        let (mut chars, mut taken, mut found) = (scan.chars, 0, None);
        let mut unpaid = states;
        loop {
            let Some(c) = chars.next() else {
                state = dfa.next_eoi_state(cache, state).expect(NEVER_GIVES_UP);
                found = state.is_match().then_some(taken).or(found);
                break;
            };
            // A match shows one byte late, when it is known what follows it.
            let mut follows_match = false;
            let mut feed = |byte| {
                state = dfa.next_state(cache, state, byte).expect(NEVER_GIVES_UP);
                follows_match |= state.is_match();
                unpaid += states;
            };
            if c.is_ascii() {
                feed(c as u8);
            } else {
                let mut buffer = [0; 4];
                let bytes = alphabet.stand_in(c).encode_utf8(&mut buffer).bytes();
                match self.direction {
                    Direction::Forward => bytes.for_each(feed),
                    Direction::Backward => bytes.rev().for_each(feed),
                }
            }
            if follows_match {
                found = Some(taken);
            }
            if state.is_dead() || taken == scan.len || follows_match && scan.stops_at_first {
                break;
            }
            taken += c.len_utf8();
            if unpaid >= VISITS_PER_PAYMENT {
                budget.work(std::mem::take(&mut unpaid) / VISITS_PER_UNIT)?;
            }
        }
        budget.work(unpaid / VISITS_PER_UNIT + 1).map(|()| found)
    }
}
