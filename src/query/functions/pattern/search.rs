//! A compiled regular expression, and the searches that it offers.

use std::ops::Range;

use memchr::memmem::Finder;
use regex_syntax::hir::{Class, ClassUnicode, Hir, Look, Repetition};

use super::alphabet::Alphabet;
use super::automaton::{Automaton, Direction, Scan};
use super::class::ClassReader;
use super::syntax;
use super::tree::{Node, Tree, too_large};
use crate::query::{Budget, Result};

/// For the ranges of all classes, counted at each place where one is used.
const MAX_RANGES: usize = 1 << 17;
/// Compiling even the simplest pattern is about this many units of work.
const LEAST_COMPILE_WORK: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Anywhere,
    WholeText,
}

pub struct Regex {
    alphabet: Alphabet,
    /// What every match starts with. It is far quicker to find than to step to.
    prefix: Finder<'static>,
    forward: Automaton,
    backward: Automaton,
    /// In the budget's units.
    pub(super) compile_work: usize,
}

impl Regex {
    pub(super) fn compile(pattern: &str, extent: Extent) -> Result<Regex> {
        let mut tree = syntax::parse(pattern)?;
        if extent == Extent::WholeText {
            tree.root = Node::Sequence(vec![
                Node::Look(Look::Start),
                tree.root,
                Node::Look(Look::End),
            ]);
        }
        let alphabet = Alphabet::new(&tree.classes)?;
        let classes: Vec<_> = tree
            .classes
            .iter()
            .map(|class| alphabet.translate(class))
            .collect();
        let hir = to_hir(&tree.root, &classes, &mut 0)?;
        let backward = Automaton::new(&hir, Direction::Backward)?;
        let forward = Automaton::new(&after_any_text(hir, &alphabet), Direction::Forward)?;
        let class_work = (tree.class_work + alphabet.work) / 4;
        Ok(Regex {
            compile_work: LEAST_COMPILE_WORK
                + pattern.len()
                + class_work
                + forward.states()
                + backward.states(),
            prefix: Finder::new(&literal_prefix(&tree)).into_owned(),
            alphabet,
            forward,
            backward,
        })
    }

    /// The most that it takes, however much it is used.
    pub(super) fn memory(&self) -> usize {
        self.forward.memory()
            + self.backward.memory()
            + self.alphabet.memory()
            + self.prefix.needle().len()
    }

    pub fn is_match(&self, text: &str, budget: &Budget) -> Result<bool> {
        Ok(self.find_end(text, 0, true, budget)?.is_some())
    }

    pub fn find(&self, text: &str, budget: &Budget) -> Result<Option<Range<usize>>> {
        self.find_from(text, 0, budget)
    }

    /// Every match that overlaps no earlier one. As in Go, an empty match cannot touch the last.
    pub fn matches(
        &self,
        text: &str,
        budget: &Budget,
    ) -> impl Iterator<Item = Result<Range<usize>>> {
        let (mut next_from, mut last_end) = (Some(0), None);
        std::iter::from_fn(move || {
            loop {
                let found = match self
                    .find_from(text, next_from.take()?, budget)
                    .transpose()?
                {
                    Ok(found) => found,
                    failure => return Some(failure),
                };
                next_from = match found.is_empty() {
                    true => text[found.end..]
                        .chars()
                        .next()
                        .map(|c| found.end + c.len_utf8()),
                    false => Some(found.end),
                };
                if last_end.replace(found.end) != Some(found.end) {
                    return Some(Ok(found));
                }
            }
        })
    }

    fn find_from(&self, text: &str, from: usize, budget: &Budget) -> Result<Option<Range<usize>>> {
        let Some(end) = self.find_end(text, from, false, budget)? else {
            return Ok(None);
        };
        let scan = Scan {
            chars: text[..end].chars().rev(),
            behind: text.as_bytes().get(end).copied(),
            len: end - from,
            stops_at_first: false,
        };
        let len = self.backward.run(scan, &self.alphabet, budget)?;
        Ok(Some(end - len.expect("a match that ends has a start")..end))
    }

    fn find_end(
        &self,
        text: &str,
        from: usize,
        stops_at_first: bool,
        budget: &Budget,
    ) -> Result<Option<usize>> {
        let Some(skipped) = self.prefix.find(&text.as_bytes()[from..]) else {
            return Ok(None);
        };
        let (before, rest) = text.split_at(from + skipped);
        let scan = Scan {
            chars: rest.chars(),
            behind: before.bytes().next_back(),
            len: rest.len(),
            stops_at_first,
        };
        Ok(self
            .forward
            .run(scan, &self.alphabet, budget)?
            .map(|len| before.len() + len))
    }
}

/// `ranges` counts those that have been copied into the result.
fn to_hir(node: &Node, classes: &[ClassUnicode], ranges: &mut usize) -> Result<Hir> {
    let mut all = |nodes: &[Node]| {
        nodes
            .iter()
            .map(|node| to_hir(node, classes, ranges))
            .collect::<Result<Vec<_>>>()
    };
    Ok(match node {
        Node::Sequence(items) => Hir::concat(all(items)?),
        Node::Choice(branches) => Hir::alternation(all(branches)?),
        Node::Look(look) => Hir::look(*look),
        Node::Class(index) => {
            *ranges += classes[*index].ranges().len();
            if *ranges > MAX_RANGES {
                return Err(too_large());
            }
            Hir::class(Class::Unicode(classes[*index].clone()))
        }
        Node::Repeat {
            body,
            least,
            most,
            is_greedy,
        } => Hir::repetition(Repetition {
            min: *least,
            max: *most,
            greedy: *is_greedy,
            sub: to_hir(body, classes, ranges)?.into(),
        }),
    })
}

/// The automaton's own way to start anywhere skips bytes, and so would try `\B` within a character.
fn after_any_text(hir: Hir, alphabet: &Alphabet) -> Hir {
    if hir.properties().look_set_prefix().contains(Look::Start) {
        return hir;
    }
    let any_text = Hir::repetition(Repetition {
        min: 0,
        max: None,
        greedy: false,
        sub: Hir::class(Class::Unicode(alphabet.translate(&ClassReader::dot(true)))).into(),
    });
    Hir::concat(vec![any_text, hir])
}

fn literal_prefix(tree: &Tree) -> Vec<u8> {
    let items = match &tree.root {
        Node::Sequence(items) => items,
        only => std::slice::from_ref(only),
    };
    let literal = |item: &Node| match item {
        Node::Class(index) => tree.classes[*index].literal(),
        _ => None,
    };
    items.iter().map_while(literal).flatten().collect()
}
