//! Random sub-document operations must have the outcomes that a plain `serde_json` model gives,
//! and keep every byte outside their path. `SUBDOC_SEED=n` runs one seed alone.

mod cold;
mod examples;
mod large;
mod model;
mod random;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::Value;
use serde_json::value::RawValue;
use tallyd::engine::subdoc::Edited;
use tallyd::engine::subdoc::{Document, Failure, Lookup, Operation, Spec, mutate};

use model::{Change, Step};
use random::Random;

const SEEDS: u64 = 1500;
const STEPS: usize = 12;

fn seeds() -> impl Iterator<Item = u64> {
    let chosen = std::env::var("SUBDOC_SEED").map(|seed| seed.parse().unwrap());
    chosen.map_or(0..=SEEDS - 1, |seed| seed..=seed)
}

#[test]
fn look_ups_agree_with_the_model() {
    for seed in seeds() {
        let mut random = Random::new(seed);
        let text = random.document();
        let (tree, document) = (parse(&text), Document::new(text.as_bytes()));
        for _ in 0..STEPS {
            let path = random.path(&tree);
            let spelt = random.spell_path(&path);
            let found = model::get(&tree, &path);
            let source = || span(&text, &path).map(|span| text[span].to_owned());
            let count = found.and_then(model::count);
            for (lookup, expected) in [
                (Lookup::Get, found.map(|_| source().unwrap())),
                (Lookup::Exists, found.map(|_| String::new())),
                (Lookup::Count, count.map(|count| count.to_string())),
            ] {
                let answer = document.look_up(lookup, spelt.as_bytes());
                let answer = answer.map(|bytes| String::from_utf8(bytes.into()).unwrap());
                assert_eq!(answer, expected, "seed {seed}: {lookup:?} {spelt} {text}");
            }
        }
    }
}

#[test]
fn mutations_agree_with_the_model_and_keep_other_bytes() {
    let mut faults = HashSet::new();
    for seed in seeds() {
        let mut random = Random::new(seed);
        let mut text = random.document();
        for _ in 0..STEPS {
            let mut tree = parse(&text);
            let change = random.change(&tree);
            let context = format!("seed {seed}: {change:?} on {text}");
            let expected = model::apply(&mut tree, &change);
            match run(&text, &[spec(&change)]) {
                Ok((new, counters)) => {
                    assert_eq!(Ok(counters.first().map(|c| c.1)), expected, "{context}");
                    assert_eq!(parse(&new), tree, "{context}");
                    assert!(keeps_bytes(&text, &new, &change), "{context} gave {new}");
                    text = new;
                }
                Err(Failure { fault, .. }) => {
                    assert_eq!(Err(fault), expected, "{context}");
                    faults.insert(fault);
                }
            }
        }
    }
    // All but the four about depth and broken documents, which have examples.
    assert!(seeds().count() == 1 || faults.len() == 7, "{faults:?}");
}

#[test]
fn a_batch_is_its_specs_in_order_up_to_the_first_failure() {
    for seed in seeds() {
        let mut random = Random::new(seed);
        let text = random.document();
        let changes: Vec<_> = (0..3).map(|_| random.change(&parse(&text))).collect();
        let specs: Vec<_> = changes.iter().map(spec).collect();
        let one_by_one = specs.iter().enumerate().try_fold(
            (text.clone(), Vec::new()),
            |(text, mut counters), (index, spec)| {
                let (text, counter) = run(&text, &[*spec]).map_err(|f| Failure { index, ..f })?;
                counters.extend(counter.iter().map(|&(_, number)| (index, number)));
                Ok((text, counters))
            },
        );
        assert_eq!(run(&text, &specs), one_by_one, "seed {seed}");
    }
}

#[test]
fn damaged_input_never_gives_an_invalid_document() {
    for seed in seeds() {
        let mut random = Random::new(seed);
        let text = random.document();
        for _ in 0..STEPS {
            let mut change = random.change(&parse(&text));
            let mut text = text.clone();
            random.damage([&mut text, &mut change.spelt_path, &mut change.value]);
            if let Ok((new, _)) = run(&text, &[spec(&change)]) {
                let is_json = |text| serde_json::from_str::<&RawValue>(text).is_ok();
                assert!(is_json(&text) && is_json(&new), "seed {seed}: {new}");
            }
        }
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text}"))
}

fn spec(change: &Change) -> Spec<'_> {
    Spec {
        operation: change.operation,
        path: change.spelt_path.as_bytes(),
        value: change.value.as_bytes(),
        create_parents: change.create_parents,
    }
}

fn run(text: &str, specs: &[Spec]) -> Result<(String, Vec<(usize, i64)>), Failure> {
    let mutated = mutate(Some(text.as_bytes()), specs)?;
    let Edited::To(new) = mutated.document else {
        panic!("the document was removed");
    };
    Ok((String::from_utf8(new).unwrap(), mutated.counters))
}

/// A replaced value is all that differs. Any other change adds or drops one run of bytes.
fn keeps_bytes(old: &str, new: &str, change: &Change) -> bool {
    use Operation::*;
    let (short, long) = match (change.operation, span(old, &change.path)) {
        (Upsert | Replace, Some(span)) => {
            return new == [&old[..span.start], change.value.trim(), &old[span.end..]].concat();
        }
        (Counter, Some(span)) => {
            return new.starts_with(&old[..span.start]) && new.ends_with(&old[span.end..]);
        }
        (Remove, _) => (new.as_bytes(), old.as_bytes()),
        _ => (old.as_bytes(), new.as_bytes()),
    };
    let same = short.iter().zip(long).take_while(|(a, b)| a == b).count();
    long.ends_with(&short[same..])
}

/// Where `serde_json` finds the value at `path`.
fn span(text: &str, path: &[Step]) -> Option<Range<usize>> {
    let mut raw: &RawValue = serde_json::from_str(text).unwrap();
    for step in path {
        let elements = || serde_json::from_str::<Vec<&RawValue>>(raw.get()).ok();
        let members = || serde_json::from_str::<HashMap<String, &RawValue>>(raw.get()).ok();
        raw = match step {
            Step::Name(name) => *members()?.get(*name)?,
            Step::Index(index) => *elements()?.get(*index)?,
            Step::Last => elements()?.pop()?,
        };
    }
    let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
    Some(start..start + raw.get().len())
}
