//! Stores the reader's batches, and saves the places around them.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;

use super::report::Report;
use crate::events::files::{Place, Records, SavedPlaces, Update};
use crate::events::writer::Writer;
use crate::model::Source;

/// How long a place may lag behind what is stored. The server passes over what is sent again.
const SAVE_PERIOD: Duration = Duration::from_secs(1);
const CANNOT_SAVE: &str = "stopped: cannot save the place; --state-dir chooses its folder";

pub struct Store<'a> {
    writer: Writer,
    saved: Option<SavedPlaces>,
    unsaved: HashMap<Source, Place>,
    report: &'a mut Report,
}

impl Store<'_> {
    pub fn new(writer: Writer, saved: Option<SavedPlaces>, report: &mut Report) -> Store<'_> {
        Store {
            writer,
            saved,
            unsaved: HashMap::default(),
            report,
        }
    }

    /// Runs until the reader has ended. Fails if the server does.
    pub fn run(mut self, updates: Receiver<Update>) -> Result<()> {
        let stored = self.take_all(updates);
        stored.and(self.save_places())
    }

    fn take_all(&mut self, updates: Receiver<Update>) -> Result<()> {
        let mut last_save = Instant::now();
        loop {
            match updates.recv_timeout(SAVE_PERIOD.saturating_sub(last_save.elapsed())) {
                Ok(Update::Records(records)) => self.store(*records)?,
                Ok(Update::Notice(notice)) => self.report.tell(notice),
                Ok(Update::Failure(cause)) => self.report.fail(cause),
                Ok(Update::Gone(source)) => {
                    self.unsaved.remove(&source);
                    (self.saved.iter().try_for_each(|saved| saved.remove(source)))
                        .context(CANNOT_SAVE)?;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            if last_save.elapsed() >= SAVE_PERIOD {
                self.save_places()?;
                last_save = Instant::now();
            }
        }
    }

    fn store(&mut self, records: Records) -> Result<()> {
        let Records {
            name, mut rejected, ..
        } = records;
        let (before, after) = records
            .places
            .map(|[before, after]| (before, after))
            .unzip();
        self.report.rejected += records.unlisted;
        if let Some((first, last)) = records.span {
            // It has the source and the hours that the events must be given again after a crash.
            if let (Some(saved), Some(before)) = (&self.saved, before) {
                self.unsaved.remove(&before.source);
                saved.save(before).context(CANNOT_SAVE)?;
            }
            let outcome = self.writer.store(records.batch);
            rejected.extend(outcome.refused);
            self.report.numbers_in_doubt += outcome.numbers_in_doubt;
            self.report.record(&name, outcome.stored, rejected);
            if let Some(error) = outcome.error {
                return Err(error).with_context(|| {
                    format!(
                        "stopped: the records from {name}:{first} to {last} may not all be stored"
                    )
                });
            }
            ensure!(
                !outcome.server_full,
                "stopped: the server is full or the bucket is at its quota; no record after {name}:{last} was tried"
            );
            self.report.unparsed += records.unparsed;
        } else {
            self.report.record(&name, 0, rejected);
        }
        self.unsaved
            .extend(after.map(|after| (after.source, after)));
        Ok(())
    }

    fn save_places(&mut self) -> Result<()> {
        let Some(saved) = &self.saved else {
            return Ok(());
        };
        let mut places = self.unsaved.drain();
        (places.try_for_each(|(_, place)| saved.save(place))).context(CANNOT_SAVE)
    }
}
