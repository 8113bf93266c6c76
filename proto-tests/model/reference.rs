//! What the commands mean, said as simply as possible: a map, and a clock.

use std::collections::HashMap;

const LONGEST_DURATION: u32 = 30 * 24 * 60 * 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Set,
    Add,
    Replace,
    Append,
    Prepend,
}

#[derive(Debug)]
pub enum Command {
    Get,
    GetAndTouch {
        expiry: u32,
    },
    Touch {
        expiry: u32,
    },
    Store {
        mode: Mode,
        value: String,
        flags: u32,
        expiry: u32,
    },
    Swap {
        cas: u64,
        value: String,
        flags: u32,
        expiry: u32,
    },
    Delete {
        cas: Option<u64>,
    },
    /// `create` holds the initial value and expiry for an absent key.
    Count {
        up: bool,
        delta: u64,
        create: Option<(u64, u32)>,
    },
    Flush,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Done,
    Value { value: String, flags: u32, cas: u64 },
    Number(u64),
    NotFound,
    NotStored,
    WrongCas,
    NotANumber,
}

#[derive(Debug)]
pub struct Item {
    pub value: String,
    pub flags: u32,
    pub expires: Option<u32>,
    /// The server chooses it, so it is `None` from a write until the test has read it back.
    pub cas: Option<u64>,
}

pub struct Model {
    pub now: u32,
    pub items: HashMap<String, Item>,
}

impl Model {
    pub fn advance(&mut self, seconds: u32) {
        self.now += seconds;
        let live = |item: &Item| item.expires.is_none_or(|time| time > self.now);
        self.items.retain(|_, item| live(item));
    }

    pub fn run(&mut self, key: &str, command: &Command) -> Outcome {
        let outcome = self.apply(key, command);
        self.advance(0);
        outcome
    }

    fn apply(&mut self, key: &str, command: &Command) -> Outcome {
        use {Command::*, Mode::*};
        let now = self.now;
        let deadline = |expiry: u32| match expiry {
            0 => None,
            1..=LONGEST_DURATION => Some(now + expiry),
            _ => Some(expiry),
        };
        let new_item = |value: &str, flags: u32, expiry: u32| Item {
            value: value.into(),
            flags,
            expires: deadline(expiry),
            cas: None,
        };
        let read = |item: &Item| Outcome::Value {
            value: item.value.clone(),
            flags: item.flags,
            cas: item.cas.unwrap(),
        };
        match (command, self.items.get_mut(key)) {
            (Flush, _) => self.items.clear(),
            (Store { mode: Add, .. }, Some(_))
            | (
                Store {
                    mode: Replace | Append | Prepend,
                    ..
                },
                None,
            ) => return Outcome::NotStored,
            (
                Store {
                    mode: mode @ (Append | Prepend),
                    value,
                    ..
                },
                Some(item),
            ) => {
                let at = if *mode == Append { item.value.len() } else { 0 };
                item.value.insert_str(at, value);
                item.cas = None;
            }
            (Swap { cas, .. } | Delete { cas: Some(cas) }, Some(item))
                if item.cas != Some(*cas) =>
            {
                return Outcome::WrongCas;
            }
            (
                Store {
                    value,
                    flags,
                    expiry,
                    ..
                },
                _,
            )
            | (
                Swap {
                    value,
                    flags,
                    expiry,
                    ..
                },
                Some(_),
            ) => {
                self.items
                    .insert(key.into(), new_item(value, *flags, *expiry));
            }
            (
                &Count {
                    create: Some((initial, expiry)),
                    ..
                },
                None,
            ) => {
                self.items
                    .insert(key.into(), new_item(&initial.to_string(), 0, expiry));
                return Outcome::Number(initial);
            }
            (_, None) => return Outcome::NotFound,
            (Get, Some(item)) => return read(item),
            (&GetAndTouch { expiry }, Some(item)) => {
                item.expires = deadline(expiry);
                return read(item);
            }
            (&Touch { expiry }, Some(item)) => item.expires = deadline(expiry),
            (Delete { .. }, Some(_)) => drop(self.items.remove(key)),
            (&Count { up, delta, .. }, Some(item)) => {
                let number = match item.value.parse::<u64>() {
                    Ok(number) if up => number.wrapping_add(delta),
                    Ok(number) => number.saturating_sub(delta),
                    Err(_) => return Outcome::NotANumber,
                };
                item.value = number.to_string();
                item.cas = None;
                return Outcome::Number(number);
            }
        }
        Outcome::Done
    }
}
