//! A parsed regular expression, and the limits on one.

use regex_syntax::hir::{ClassUnicode, Look};

use crate::query::Error;

/// Compiling recurses, also on the network threads, whose stacks are small.
pub const MAX_HEIGHT: usize = 100;
/// For one count, and for the product of counts within each other, as in Go.
pub const MAX_COUNT: u32 = 1000;

pub struct Tree {
    pub root: Node,
    /// Each different set of characters that the pattern has. A literal is a set of one.
    pub classes: Vec<ClassUnicode>,
    /// How many ranges and characters were handled in making the classes.
    pub class_work: usize,
}

/// Groups leave no trace, since no function asks what one of them matched.
pub enum Node {
    /// One character of the class with this index.
    Class(usize),
    Look(Look),
    Sequence(Vec<Node>),
    /// The first that leads to a match is preferred.
    Choice(Vec<Node>),
    Repeat {
        body: Box<Node>,
        least: u32,
        most: Option<u32>,
        is_greedy: bool,
    },
}

pub fn bad_pattern(problem: impl std::fmt::Display) -> Error {
    Error::evaluation(format!("bad pattern: {problem}"))
}

pub fn too_large() -> Error {
    bad_pattern("it is too large to compile")
}
