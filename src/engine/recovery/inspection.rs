//! Checking and repairing a data folder that no engine has open.

use std::collections::BTreeMap;

use super::promises::Promises;
use crate::engine::catalog::ColdFiles;
use crate::model::Mutation;
use crate::storage::cold::{self, LsmTrees, Summary};
use crate::storage::log::{self, Disk, OpenError, Survey};

/// What reading every byte of a folder found.
#[derive(Default)]
pub struct Inspection {
    /// `None` if the log is at fault.
    pub survey: Option<Survey>,
    pub records: u64,
    /// Of the cold files in use.
    pub cold_bytes: u64,
    /// All that would stop a start or fail a read.
    pub faults: Vec<OpenError>,
    /// The cold files that are gone or out of date. These are among the faults, unless a repair has
    /// accepted their loss.
    pub lost_files: Vec<OpenError>,
    /// A repair has begun, and the next start finishes it.
    pub is_being_repaired: bool,
    damaged_trees: Vec<String>,
}

pub struct Repairs {
    pub log: log::Repair,
    pub cold: Vec<cold::Repair>,
}

impl Inspection {
    /// Changes nothing.
    pub fn of(disk: &dyn Disk, trees: &LsmTrees) -> Result<Inspection, OpenError> {
        let mut found = Inspection {
            is_being_repaired: log::is_marked_repaired(disk)?,
            ..Inspection::default()
        };
        let reached = found.read_cold_files(trees)?;
        let newest_checkpoint = reached.values().flatten().copied().max();
        let mut promises = Promises::default();
        let survey = log::survey(disk, |records, _| {
            for record in records {
                found.records += 1;
                if let Mutation::Keyspace(change) = record.mutation {
                    promises.note(record.keyspace, change);
                }
            }
            Ok(())
        });
        match survey.and_then(|survey| survey.reaching(disk, newest_checkpoint)) {
            Ok(survey) => found.survey = Some(survey),
            Err(fault) => found.faults.push(fault),
        }
        // Files that cannot be read are at fault already.
        let reached = |keyspace| Some(reached.get(&keyspace)?.unwrap_or(u64::MAX));
        if found.survey.is_some() {
            found.lost_files.extend(promises.broken(disk, reached));
            if !found.is_being_repaired {
                found.faults.extend(promises.broken(disk, reached));
            }
        }
        Ok(found)
    }

    /// Reads the files that a start would choose. Returns each keyspace's checkpoint, if that can
    /// be read.
    fn read_cold_files(
        &mut self,
        trees: &LsmTrees,
    ) -> Result<BTreeMap<u32, Option<u64>>, OpenError> {
        let mut reached = BTreeMap::new();
        for (keyspace, name) in ColdFiles::newest_first(trees.names()?) {
            if reached.contains_key(&keyspace) {
                continue;
            }
            let (summary, mut faults) = (cold::peek(trees, &name), cold::check(trees, &name));
            match summary {
                Ok((summary, _)) if summary == Summary::default() => continue,
                Ok((summary, bytes)) => {
                    self.cold_bytes += bytes;
                    reached.insert(keyspace, Some(summary.segment));
                }
                Err(fault) => {
                    faults.extend(faults.is_empty().then_some(fault));
                    reached.insert(keyspace, None);
                }
            }
            self.damaged_trees
                .extend((!faults.is_empty()).then_some(name));
            self.faults.extend(faults.into_iter().map(OpenError::from));
        }
        Ok(reached)
    }

    /// Makes the folder open. The next start then counts, indexes and raises counters again. Every
    /// fault must be one that [`OpenError::is_damage`].
    pub fn repair(&self, disk: &dyn Disk, trees: &LsmTrees) -> Result<Repairs, OpenError> {
        log::mark_repaired(disk)?;
        let cold = (self.damaged_trees.iter()).map(|name| cold::repair(trees, name));
        let cold = cold.collect::<Result<_, _>>()?;
        // Records in a segment that some cold files claim to cover would never be replayed.
        let mut newest_checkpoint = 0;
        for (_, name) in ColdFiles::newest_first(trees.names()?) {
            let covered = cold::peek(trees, &name).map_or(0, |(summary, _)| summary.segment);
            let (_, first) = ColdFiles::parse_name(&name).unwrap_or_default();
            newest_checkpoint = newest_checkpoint.max(covered).max(first);
        }
        let log = match &self.survey {
            Some(survey) if survey.last_segment() >= newest_checkpoint => log::Repair::default(),
            _ => log::repair(disk, newest_checkpoint)?,
        };
        Ok(Repairs { log, cold })
    }
}
