//! The requests that one connection has in flight, and the check of each reply against them.

use anyhow::{Context, Result, bail, ensure};

use crate::dialect::{Dialect, Reply, Verb, parse_decimal};
use crate::events::Event;

pub struct Batch {
    dialect: Dialect,
    pub verb: Verb,
    pub events: Vec<Event>,
    pub missed: Vec<Event>,
    answered: usize,
    complete: bool,
}

impl Batch {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            verb: Verb::Get,
            events: Vec::new(),
            missed: Vec::new(),
            answered: 0,
            complete: true,
        }
    }

    /// Encodes `verb` for each of the events, and starts to expect the replies.
    pub fn begin(&mut self, verb: Verb, out: &mut Vec<u8>) {
        self.verb = verb;
        self.missed.clear();
        self.answered = 0;
        self.complete = false;
        self.dialect.encode(verb, &self.events, out);
    }

    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// Checks the whole replies at the front of `input`, and returns how many bytes they took.
    pub fn check_replies(&mut self, input: &[u8]) -> Result<usize> {
        let marks_end = self.dialect.marks_end(self.verb);
        let mut used = 0;
        while !self.complete
            && let Some((reply, len)) = self.dialect.decode(&input[used..])?
        {
            self.check(reply)?;
            self.complete |= !marks_end && self.answered == self.events.len();
            used += len;
        }
        ensure!(
            !self.complete || used == input.len(),
            "bytes after the last reply: `{}`",
            input[used..].escape_ascii()
        );
        Ok(used)
    }

    #[inline(always)]
    fn check(&mut self, reply: Reply) -> Result<()> {
        match (self.verb, reply) {
            (Verb::MultiGet, Reply::KeyedValue(key, value)) => loop {
                let event = *self
                    .next_event()
                    .with_context(|| format!("`{}` was not asked for", key.escape_ascii()))?;
                if event.key == key {
                    break check_value(&event, value)?;
                }
                self.missed.push(event);
            },
            (Verb::Get | Verb::MultiGet, Reply::Value(value)) => {
                check_value(self.next_event()?, value)?;
            }
            (Verb::Get | Verb::MultiGet, Reply::Miss) => {
                let event = *self.next_event()?;
                self.missed.push(event);
            }
            (Verb::MultiGet, Reply::Count(count)) if count == self.events.len() => {}
            (Verb::MultiGet, Reply::End) => {
                self.missed.extend(&self.events[self.answered..]);
                self.complete = true;
            }
            (_, Reply::End) if self.answered == self.events.len() => self.complete = true,
            (Verb::Incr, Reply::Number(number)) => {
                let event = self.next_event()?;
                ensure!(
                    number == parse_decimal(event.number())?,
                    "the counter gave {number} for `{}`",
                    event.key.escape_ascii()
                );
            }
            (Verb::StartCounter | Verb::Add | Verb::AddNext | Verb::Set, Reply::Stored) => {
                self.next_event()?;
            }
            (verb, reply) => bail!("{verb:?} was answered with {reply:?}"),
        }
        Ok(())
    }

    #[inline(always)]
    fn next_event(&mut self) -> Result<&Event> {
        self.answered += 1;
        let event = self.events.get(self.answered - 1);
        event.context("more replies than requests")
    }
}

#[inline(always)]
fn check_value(event: &Event, value: &[u8]) -> Result<()> {
    ensure!(
        event.has_value(value),
        "wrong value for `{}`: `{}`",
        event.key.escape_ascii(),
        value.escape_ascii()
    );
    Ok(())
}
