//! A document that is on disk alone is read and changed as its text would be.

use tallyd::engine::subdoc::{Patch, PatchError, Reading};
use tallyd::model::{ItemView, Key, Store};

use super::random::Random;
use super::{parse, run, spec};
use crate::queries::database::Database;
use crate::support::page_out;

const DOCUMENTS: u64 = 40;
const ROUNDS: usize = 8;

#[test]
fn random_changes_have_the_same_outcomes() {
    let database = Database::cold();
    let (mut handle, mut documents) = (database.handle(), Vec::new());
    for seed in 0..DOCUMENTS {
        let mut random = Random::new(seed);
        // Some are large enough to be worked on outside the lock, and half are events.
        let padding = " ".repeat(if seed % 5 == 0 { 100_000 } else { 0 });
        let text = random.document() + &padding;
        let name = format!("{}{seed}", ["k", "E::2025010100::"][seed as usize % 2]);
        let store = Store {
            value: text.as_bytes(),
            ..Store::default()
        };
        let key = Key::new(name.as_bytes()).unwrap();
        handle.blocking(|handle| handle.store(key, store)).unwrap();
        documents.push((name, text, random));
    }
    for _ in 0..ROUNDS {
        page_out(&database.engine);
        for (name, text, random) in &mut documents {
            let (key, change) = (
                Key::new(name.as_bytes()).unwrap(),
                random.change(&parse(text)),
            );
            let patch = Patch {
                specs: &[spec(&change)],
                ..Patch::default()
            };
            let outcome = handle.blocking(|handle| handle.patch(key, patch)).unwrap();
            match (outcome, run(text, patch.specs)) {
                (Ok(patched), Ok((new, counters))) if patched.counters == counters => *text = new,
                (Err(PatchError::Spec(failure)), Err(expected)) if failure == expected => {}
                _ => panic!("{name}: {change:?} on {}", text.trim()),
            }
        }
        page_out(&database.engine);
        for (name, text, _) in &documents {
            let (key, mut found) = (Key::new(name.as_bytes()).unwrap(), Vec::new());
            let mut copy = |item: ItemView, _| {
                found = item.value.to_vec();
                Ok(())
            };
            let reading = Reading {
                parses_value: true,
                ..Reading::default()
            };
            let read = handle.blocking(|handle| handle.read_document(key, reading, &mut copy));
            assert!(
                matches!(read, Ok(Ok(()))) && found == text.as_bytes(),
                "{name}"
            );
        }
    }
}
