//! Running a search's statement over its hours, latest first.
//!
//! A scan gives its rows in no order. So the hours are taken a stretch at a time, and a search that
//! runs out of time knows which it has finished.

use std::time::{Duration, Instant};

use super::findings::Findings;
use super::statement::Question;
use crate::cluster::Database;
use crate::model::Hours;
use crate::model::event_key::Hour;
use crate::query::{self, Budget, Code, QueryRequest, Source, Value};

/// A stretch that took less than this is followed by one that is [`GROWTH`] times as long.
const QUICK: Duration = Duration::from_millis(250);
const GROWTH: i32 = 4;

pub struct Sweep<'a> {
    pub database: &'a Database,
    pub question: Question,
    pub deadline: Instant,
}

impl Sweep<'_> {
    /// Returns the latest hour that there was no time to finish. It needs the stack that a statement does.
    pub fn run(&self, hours: Hours, findings: &mut Findings) -> query::Result<Option<Hour>> {
        // The hour whose events are wanted must not be the one that there is no time for.
        let chosen = findings.listed_hour().filter(|&it| hours.contains(it));
        if let Some(chosen) = chosen
            && !self.finishes(Hours::only(chosen), None, findings)?
        {
            return Ok(Some(hours.last));
        }
        let (mut next, mut count) = (Some(hours.last), 1_i32);
        while let Some(last) = next.filter(|&it| hours.contains(it)) {
            let (stretch, started) = (
                Hours::ending_with(last, count).within(hours),
                Instant::now(),
            );
            if !self.finishes(stretch, chosen, findings)? {
                return Ok(Some(last));
            }
            if started.elapsed() < QUICK {
                count = count.saturating_mul(GROWTH);
            }
            next = stretch.first.plus(-1);
        }
        Ok(None)
    }

    fn finishes(
        &self,
        hours: Hours,
        except: Option<Hour>,
        findings: &mut Findings,
    ) -> query::Result<bool> {
        let (before, question) = (findings.copy()?, &self.question);
        let mut outcome = self.ask(question.matches_in(hours, except), &mut |it| {
            findings.add(&it)
        });
        if outcome
            .as_ref()
            .is_err_and(|it| it.code == Code::MemoryLimit)
        {
            *findings = before;
            let ids = question.ids_in(hours, except);
            outcome = self.ask(ids, &mut |ids| self.examine(&ids, findings));
        }
        match outcome {
            Err(error) if error.code == Code::Timeout => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Halving finds the events that are too large to read, so that the others are still searched.
    fn examine(&self, ids: &[Value], findings: &mut Findings) -> query::Result<()> {
        let mut rows = Vec::new();
        let outcome = self.ask(self.question.matches_among(ids), &mut |more| {
            rows.extend(more);
            Ok(())
        });
        match (outcome, ids.split_at(ids.len() / 2)) {
            (Ok(()), _) => findings.add(&rows),
            (Err(error), _) if error.code != Code::MemoryLimit => Err(error),
            (Err(_), ([], _)) => {
                findings.too_large += 1;
                Ok(())
            }
            (Err(_), (front, back)) => {
                self.examine(front, findings)?;
                self.examine(back, findings)
            }
        }
    }

    fn ask(
        &self,
        mut request: QueryRequest,
        take: &mut dyn FnMut(Vec<Value>) -> query::Result<()>,
    ) -> query::Result<()> {
        request.timeout = self.deadline.saturating_duration_since(Instant::now());
        let budget = Budget::new(self.database.engine.reserve());
        query::run(&Source::of(self.database), &request, &budget, take).result
    }
}
