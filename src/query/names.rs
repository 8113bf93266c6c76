//! The names that PREPARE has given to statements on one server.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Code, Error, Result};

/// Past either of these, the names that have gone unused longest are forgotten.
const MAX_NAMES: usize = 4096;
const MAX_BYTES: usize = 4 << 20;
/// For a name, and for the path of its context.
const MAX_NAME_LEN: usize = 250;

/// One user's view of them. No name of another user's can be seen or replaced through it.
#[derive(Clone, Default)]
pub struct Names {
    all: Arc<Mutex<Table>>,
    user: Arc<[u8]>,
}

#[derive(Default)]
struct Table {
    entries: HashMap<Key, Entry>,
    bytes: usize,
    uses: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    user: Arc<[u8]>,
    context: Option<String>,
    name: String,
}

struct Entry {
    text: Arc<str>,
    last_use: u64,
}

impl Names {
    pub fn of_user(&self, user: &[u8]) -> Names {
        let (all, user) = (self.all.clone(), user.into());
        Names { all, user }
    }

    /// Of all users.
    pub fn count(&self) -> usize {
        self.all.lock().entries.len()
    }

    pub(super) fn find(&self, context: Option<&str>, name: &str) -> Option<Arc<str>> {
        let key = self.key(context, name)?;
        self.all.lock().touch(&key)
    }

    pub(super) fn give(
        &self,
        (context, name): (Option<&str>, &str),
        text: &str,
        may_replace: bool,
    ) -> Result<()> {
        let refuse = |message| Err(Error::new(Code::PreparedName, message));
        let Some(key) = self.key(context, name) else {
            return refuse(format!(
                "a statement's name and its query_context must have 1 to {MAX_NAME_LEN} bytes"
            ));
        };
        let mut all = self.all.lock();
        if !may_replace && all.touch(&key).is_some_and(|known| *known != *text) {
            return refuse(format!(
                "another statement has the name {name}; PREPARE FORCE replaces it"
            ));
        }
        all.insert(key, text);
        Ok(())
    }

    fn key(&self, context: Option<&str>, name: &str) -> Option<Key> {
        let fits = |part: &str| (1..=MAX_NAME_LEN).contains(&part.len());
        (fits(name) && context.is_none_or(fits)).then(|| Key {
            user: self.user.clone(),
            context: context.map(str::to_owned),
            name: name.to_owned(),
        })
    }
}

impl Table {
    fn touch(&mut self, key: &Key) -> Option<Arc<str>> {
        let entry = self.entries.get_mut(key)?;
        self.uses += 1;
        entry.last_use = self.uses;
        Some(entry.text.clone())
    }

    fn insert(&mut self, key: Key, text: &str) {
        self.remove(&key);
        while self.entries.len() == MAX_NAMES || self.bytes + text.len() > MAX_BYTES {
            let oldest = self.entries.iter().min_by_key(|(_, entry)| entry.last_use);
            let oldest = oldest.expect("one statement always fits").0.clone();
            self.remove(&oldest);
        }
        self.bytes += text.len();
        self.uses += 1;
        let (text, last_use) = (text.into(), self.uses);
        self.entries.insert(key, Entry { text, last_use });
    }

    fn remove(&mut self, key: &Key) {
        self.bytes -= self.entries.remove(key).map_or(0, |entry| entry.text.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_either_limit_the_name_unused_longest_is_forgotten() {
        for (room, len) in [(MAX_NAMES, 1), (4, MAX_BYTES / 4)] {
            let (names, text) = (Names::default(), "x".repeat(len));
            let give = |number: usize| names.give((None, &number.to_string()), &text, false);
            (0..room).try_for_each(give).unwrap();
            assert!(names.find(None, "0").is_some());
            give(room).unwrap();
            let is_known = ["0", "1", "2"].map(|name| names.find(None, name).is_some());
            assert_eq!((is_known, names.count()), ([true, false, true], room));
        }
    }
}
