//! Compiling each regular expression once for the many rows, or writes, that use it.
//!
//! Each thread keeps its own, so a search takes no lock. Nothing but speed depends on what is kept.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::search::{Extent, Regex};
use super::tree::bad_pattern;
use crate::query::{Budget, Result};

const MAX_PATTERN_LEN: usize = 64 << 10;
/// While it is compiled, each byte of a pattern takes up to this many. A row of dots is the worst.
const COMPILING_GROWTH: usize = 270;
/// For all that a thread keeps, unless the newest alone takes more. It holds 16 ordinary patterns.
const MAX_KEPT_BYTES: usize = 2 << 20;

struct Kept {
    pattern: String,
    extent: Extent,
    regex: Rc<Regex>,
}

thread_local! {
    /// Newest first.
    static KEPT: RefCell<VecDeque<Kept>> = const { RefCell::new(VecDeque::new()) };
}

/// One that may match anywhere in a text.
pub fn regex(pattern: &str, budget: &Budget) -> Result<Rc<Regex>> {
    paid_for(pattern, Extent::Anywhere, budget)
}

/// One that must match all of a text.
pub fn whole_regex(pattern: &str, budget: &Budget) -> Result<Rc<Regex>> {
    paid_for(pattern, Extent::WholeText, budget)
}

/// The price is the same whether it was kept or not, or an index's entries would depend on that.
fn paid_for(pattern: &str, extent: Extent, budget: &Budget) -> Result<Rc<Regex>> {
    if pattern.len() > MAX_PATTERN_LEN {
        return Err(bad_pattern(format!(
            "it is over {} KiB long",
            MAX_PATTERN_LEN >> 10
        )));
    }
    budget.make_room(pattern.len() * COMPILING_GROWTH)?;
    let regex = KEPT.with_borrow_mut(|kept| find_or_compile(kept, pattern, extent))?;
    budget.work(regex.compile_work)?;
    budget.make_room(regex.memory())?;
    Ok(regex)
}

fn find_or_compile(kept: &mut VecDeque<Kept>, pattern: &str, extent: Extent) -> Result<Rc<Regex>> {
    if let Some(found) = kept
        .iter()
        .find(|kept| kept.extent == extent && kept.pattern == pattern)
    {
        return Ok(found.regex.clone());
    }
    let regex = Rc::new(Regex::compile(pattern, extent)?);
    let mut total = pattern.len() + regex.memory();
    kept.retain(|older| {
        total += older.pattern.len() + older.regex.memory();
        total <= MAX_KEPT_BYTES
    });
    kept.push_front(Kept {
        pattern: pattern.into(),
        extent,
        regex: regex.clone(),
    });
    Ok(regex)
}
