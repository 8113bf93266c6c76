//! Running MERGE. Every write is worked out before any is made, so the statement does not match
//! what it has written, and one that would write a key twice changes nothing.

use foldhash::HashMap;

use super::batch::{Batch, Pending, failure};
use super::join::Run;
use super::write::{key_of, new_document};
use super::{Flow, Machine, Sink};
use crate::model::{Refusal, Store, StoreMode};
use crate::query::budget::table_entry;
use crate::query::plan::{Effect, Merge};
use crate::query::{Account, Code, Error, Result};

/// The keys that the statement writes.
struct Claims<'p> {
    by_key: HashMap<Vec<u8>, Claim>,
    /// For each action, how many more writes LIMIT allows.
    left: Vec<usize>,
    memory: Account<'p>,
}

struct Claim {
    action: usize,
    /// Whether the source's row stays matched if this document ceases to match it.
    has_other_matches: bool,
}

impl Claims<'_> {
    fn add(&mut self, action: usize, write: &Pending) -> Result<()> {
        self.left[action] -= 1;
        // The key is held here and by the write.
        (self.memory).charge(2 * write.key.len() + table_entry::<(Vec<u8>, Claim)>())?;
        let claim = Claim {
            action,
            has_other_matches: true,
        };
        if write.takes_next_number() || self.by_key.insert(write.key.clone(), claim).is_none() {
            return Ok(());
        }
        let (code, verb) = match write.is_conditional() {
            true => (Code::ChangedTwice, "change"),
            false => (Code::InsertedTwice, "insert"),
        };
        let key = String::from_utf8_lossy(&write.key);
        Err(Error::new(
            code,
            format!("MERGE would {verb} the document {key} twice"),
        ))
    }

    fn remove(&mut self, key: &[u8]) -> Claim {
        let claim = self.by_key.remove(key).expect("each write has a claim");
        self.left[claim.action] += 1;
        (self.memory).release(2 * key.len() + table_entry::<(Vec<u8>, Claim)>());
        claim
    }

    fn note_no_other_matches(&mut self, write: &Pending) {
        if let Some(claim) = self.by_key.get_mut(&write.key) {
            claim.has_other_matches = false;
        }
    }
}

impl<'p> Machine<'p> {
    pub fn merge(&mut self, merge: &Merge, sink: Sink<'_, 'p>) -> Result<()> {
        let limit = self.count(merge.limit.as_ref(), "LIMIT")?;
        let mut claims = Claims {
            by_key: HashMap::default(),
            left: vec![limit.unwrap_or(usize::MAX); merge.actions.len()],
            memory: self.budget.account(),
        };
        let writes = self.writes_of(merge, &mut claims)?;
        let mut batch = Batch::new(&merge.target);
        batch.minds_existence = true;
        let mut redo = |machine: &mut Machine<'p>, lost, exists| {
            machine.merge_again(merge, lost, exists, &mut claims)
        };
        let ended = self.carry_out(writes, &mut batch, &mut redo, sink);
        self.send_last(&mut batch, ended, sink)
    }

    fn writes_of(&mut self, merge: &Merge, claims: &mut Claims<'p>) -> Result<Vec<Pending<'p>>> {
        let matching = Run::new(std::slice::from_ref(&merge.matching), None);
        let mut writes = Vec::new();
        self.source(&merge.source, &[], None, &mut |machine| {
            if claims.left.iter().all(|&left| left == 0) {
                return Ok(Flow::Stop);
            }
            if let Some((slot, key)) = &merge.key {
                machine.slots[*slot] = machine.eval(key)?;
                key_of(&machine.slots[*slot])?;
            }
            let (first, mut matches) = (writes.len(), 0);
            let mut act = |machine: &mut Machine<'p>, is_matched| {
                let write = machine.act(merge, is_matched, claims)?;
                write.map_or(Ok(()), |write| claims.memory.push(&mut writes, write))
            };
            machine.run_steps(&matching, 0, &mut |machine| {
                matches += 1;
                act(machine, true).map(|()| Flow::Go)
            })?;
            if matches == 0 {
                act(machine, false)?;
            }
            if let (0 | 1, Some(write)) = (matches, writes.get(first)) {
                claims.note_no_other_matches(write);
            }
            Ok(Flow::Go)
        })?;
        Ok(writes)
    }

    /// The write that the actions make of the row in the variables.
    fn act(
        &mut self,
        merge: &Merge,
        is_matched: bool,
        claims: &mut Claims<'p>,
    ) -> Result<Option<Pending<'p>>> {
        let mut chosen = None;
        self.run_steps(&Run::new(&merge.lets, None), 0, &mut |machine| {
            for (number, action) in merge.actions.iter().enumerate() {
                let applies = is_matched != matches!(action.effect, Effect::Insert(_))
                    && claims.left[number] > 0
                    && machine.all_hold(action.condition.as_slice())?;
                if applies && let Some(write) = machine.write_for(merge, &action.effect)? {
                    claims.add(number, &write)?;
                    chosen = Some(write);
                }
            }
            Ok(Flow::Go)
        })?;
        Ok(chosen)
    }

    fn write_for(&mut self, merge: &Merge, effect: &Effect) -> Result<Option<Pending<'p>>> {
        let row = match effect {
            Effect::Update(update) => return self.alteration(&merge.target, Some(update)),
            Effect::Delete => return self.alteration(&merge.target, None),
            Effect::Insert(row) => row,
        };
        let mut held = self.budget.account();
        let row = self.eval_held(row, &mut held)?;
        let store = Store {
            mode: StoreMode::Add,
            ..Store::default()
        };
        let mut write = self.creation(&new_document(&row)?, store)?;
        write.row = self.save_row(&merge.target.row, &mut write.memory)?;
        Ok(Some(write))
    }

    /// Another client has changed, created or deleted the document, so another action may apply.
    fn merge_again(
        &mut self,
        merge: &Merge,
        lost: Pending<'p>,
        exists: bool,
        claims: &mut Claims<'p>,
    ) -> Result<Option<Pending<'p>>> {
        let claim = claims.remove(&lost.key);
        self.restore_row(&merge.target.row, &lost.row)?;
        let is_matched = exists && self.all_hold(&merge.on)?;
        if !is_matched {
            if exists && !lost.is_conditional() {
                return Err(failure(&lost, Refusal::Exists));
            }
            if claim.has_other_matches {
                return Ok(None);
            }
            self.documents[merge.target.document].clear();
        }
        let write = self.act(merge, is_matched, claims)?;
        if let (Some(write), false) = (&write, claim.has_other_matches) {
            claims.note_no_other_matches(write);
        }
        Ok(write)
    }
}
