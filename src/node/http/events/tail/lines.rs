//! Choosing the events that a follower wants, and writing them and its notices as JSON Lines.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde_json::json;

use crate::cluster::catalog::GroupId;
use crate::cluster::{Database, Handle};
use crate::engine::{Announced, paid_for};
use crate::events::one_line;
use crate::model::Key;
use crate::node::http::events::problem::Problem;
use crate::query::{self, Account, Budget, Code, Condition, Error, Matcher, Source};

/// For a condition to go through one page of events.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Tells of events that the follower will not get.
#[derive(Serialize)]
pub struct Notice {
    /// `None` if nobody knows how many.
    missed: Option<u64>,
    message: String,
}

impl Notice {
    fn of(count: u64, cause: impl Display) -> Notice {
        let plural = if count == 1 { "" } else { "s" };
        Notice {
            missed: Some(count),
            message: format!("missed {count} event{plural}: {cause}"),
        }
    }

    pub fn too_slow(count: u64) -> Notice {
        Notice::of(count, "they came faster than they were read")
    }

    pub fn after_break(group: GroupId) -> Notice {
        Notice {
            missed: None,
            message: format!("may have missed events: group {group} failed over to another node"),
        }
    }

    pub fn line(&self) -> String {
        serde_json::to_string(self).expect("it has a JSON form") + "\n"
    }
}

/// The line that ends a reply.
pub fn last(problem: &Problem) -> Bytes {
    format!("{}\n", json!({ "error": problem.message })).into()
}

/// All of its methods block, and need the stack that a statement does.
pub struct Printer {
    /// As the follower may now see it.
    pub database: Database,
    bucket: String,
    condition: Option<Condition>,
    budget: Budget,
}

impl Printer {
    pub fn new(
        database: Database,
        bucket: String,
        condition: Option<&str>,
    ) -> Result<Printer, Problem> {
        let (source, budget) = (
            Source::of(&database),
            Budget::new(database.engine.reserve()),
        );
        budget.start_clock(TIME_LIMIT, Arc::default());
        let condition = condition.map(|text| Condition::new(&source, text, &budget));
        let condition = condition.transpose().map_err(|error| match error.code {
            Code::MemoryLimit => Problem::unavailable(error),
            _ => Problem::bad_request(error),
        })?;
        Ok(Printer {
            database,
            bucket,
            condition,
            budget,
        })
    }

    /// Also returns how many events it had to leave out, of which the lines tell.
    pub fn print(&self, page: &[u8]) -> (Bytes, u64) {
        self.budget.start_clock(TIME_LIMIT, Arc::default());
        let (mut lines, mut failures) = (Vec::new(), None);
        {
            let (source, mut memory) = (Source::of(&self.database), self.budget.account());
            let mut matcher =
                (self.condition.as_ref()).map(|it| Matcher::new(&source, it, &self.budget));
            for event in Announced::all_in(page) {
                if let Err(error) = self.print_one(&event, &mut matcher, &mut lines, &mut memory) {
                    let first = || format!("{}: {error}", one_line::string(event.key));
                    failures.get_or_insert_with(|| (0, first())).0 += 1;
                }
            }
        }
        let grant = self.budget.hand_over(lines.capacity());
        self.budget.return_surplus();
        let (missed, first) = failures.unwrap_or_default();
        if missed > 0 {
            let notice = Notice::of(missed, first).line();
            lines.reserve_exact(notice.len());
            lines.extend(notice.bytes());
        }
        (paid_for(lines, Vec::from_iter(grant)), missed)
    }

    fn print_one(
        &self,
        event: &Announced,
        matcher: &mut Option<Matcher>,
        lines: &mut Vec<u8>,
        memory: &mut Account,
    ) -> query::Result<()> {
        let (fetched, mut held);
        let value = match event.value {
            Some(value) => value,
            None => {
                held = self.budget.account();
                fetched = self.fetch(event.key, &mut held)?;
                &fetched
            }
        };
        if let Some(matcher) = matcher
            && !matcher.matches(event.key, value, event.attributes)?
        {
            return Ok(());
        }
        // A control character takes six bytes, and a string is written twice.
        let escapes = value
            .iter()
            .filter(|byte| !matches!(byte, b' '..=b'~'))
            .count();
        let mut for_text = self.budget.account();
        for_text.charge(value.len() + 12 * escapes)?;
        let (member, text) = match one_line::json(value) {
            Some(json) => (r#","event":"#, json),
            None => (
                r#","text":"#,
                for_text
                    .charge(3 * value.len())
                    .map(|()| one_line::string(value))?,
            ),
        };
        let parts = [
            r#"{"key":"#,
            &one_line::string(event.key),
            member,
            &text,
            "}\n",
        ];
        memory.reserve(lines, parts.iter().map(|part| part.len()).sum())?;
        parts
            .iter()
            .for_each(|part| lines.extend_from_slice(part.as_bytes()));
        Ok(())
    }

    /// Reads an event that was too long to come with its announcement.
    fn fetch(&self, key: &[u8], memory: &mut Account) -> query::Result<Vec<u8>> {
        let (key, mut handle) = (
            Key::new(key).expect("it was stored"),
            Handle::new(&self.database),
        );
        handle.blocking(|handle| handle.select(self.bucket.as_bytes()))?;
        let found = handle.blocking(|handle| {
            handle.inspect(key, |item, _| {
                self.budget.note_input(item.value().len());
                (memory.charge(item.value().len())).map(|()| item.value().to_vec())
            })
        })?;
        // It may have been changed since.
        handle.barrier().wait()?;
        found.ok_or_else(|| Error::evaluation("it was removed before it could be read"))?
    }
}
