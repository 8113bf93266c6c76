//! Keeping records on disk while a statement runs, and reading them back in the order written.
//!
//! [`Budget::should_spill`] says when to. A record is anything with a serde form.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::ScratchFile;
use crate::query::{Account, Budget, Code, Error, Result};

/// How much is written or read at a time.
pub const BLOCK: usize = 32 << 10;
/// A record's length and weight, as two varints.
const LONGEST_HEADER: usize = 20;

/// Writes one run after another. The file lasts as long as this or any of its runs.
pub struct SpillFile<'b> {
    file: Arc<ScratchFile>,
    unwritten: Vec<u8>,
    run_start: u64,
    heaviest: usize,
    memory: Account<'b>,
}

/// Records that were written one after another. It can be passed to another thread.
pub struct SpilledRun {
    file: Arc<ScratchFile>,
    range: Range<u64>,
    /// The most that any one of them takes to read.
    heaviest: usize,
}

pub struct RunReader<'b> {
    /// What is not yet in the buffer.
    rest: SpilledRun,
    buffer: Vec<u8>,
    position: usize,
    for_buffer: Account<'b>,
    for_record: Account<'b>,
}

impl<'b> SpillFile<'b> {
    pub fn new(budget: &'b Budget) -> Result<SpillFile<'b>> {
        let (mut unwritten, mut memory) = (Vec::new(), budget.account());
        memory.reserve(&mut unwritten, BLOCK)?;
        Ok(SpillFile {
            file: Arc::new(budget.scratch_file()?),
            unwritten,
            run_start: 0,
            heaviest: 0,
            memory,
        })
    }

    /// `weight` is the memory that the record takes, which is charged when it is read back.
    pub fn write(&mut self, record: &impl Serialize, weight: usize) -> Result<()> {
        let len = postcard::experimental::serialized_size(record).map_err(garbled)?;
        self.memory.budget().work_on(len + weight)?;
        self.heaviest = self.heaviest.max(len + weight);
        let mut blocks = Blocks {
            spill: self,
            failure: None,
        };
        let written = postcard::to_io(&(len, weight, record), &mut blocks).map(drop);
        written.map_err(|error| blocks.failure.unwrap_or_else(|| garbled(error)))
    }

    /// All that was written since the last call.
    pub fn end_run(&mut self) -> Result<SpilledRun> {
        self.write_block()?;
        let end = self.file.size();
        Ok(SpilledRun {
            file: self.file.clone(),
            range: std::mem::replace(&mut self.run_start, end)..end,
            heaviest: std::mem::take(&mut self.heaviest),
        })
    }

    fn write_block(&mut self) -> Result<()> {
        self.file.append(&self.unwritten)?;
        self.unwritten.clear();
        Ok(())
    }
}

/// Cuts records into blocks, so that a large one is never held twice.
struct Blocks<'s, 'b> {
    spill: &'s mut SpillFile<'b>,
    /// postcard does not pass on a writer's error.
    failure: Option<Error>,
}

impl io::Write for Blocks<'_, '_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.spill.unwritten.len() == BLOCK
            && let Err(error) = self.spill.write_block()
        {
            self.failure = Some(error);
            return Err(io::ErrorKind::Other.into());
        }
        let len = bytes.len().min(BLOCK - self.spill.unwritten.len());
        self.spill.unwritten.extend_from_slice(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpilledRun {
    /// The most memory that its reader takes.
    pub fn reading_cost(&self) -> usize {
        BLOCK + self.heaviest
    }

    pub fn read(self, budget: &Budget) -> RunReader<'_> {
        RunReader {
            rest: self,
            buffer: Vec::new(),
            position: 0,
            for_buffer: budget.account(),
            for_record: budget.account(),
        }
    }
}

impl RunReader<'_> {
    /// The record stays charged until the next call.
    pub fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        self.for_record.shrink_to(0);
        let ahead = self.ahead(LONGEST_HEADER)?;
        if ahead.is_empty() {
            return Ok(None);
        }
        let ((len, weight), after): ((usize, usize), _) =
            postcard::take_from_bytes(ahead).map_err(garbled)?;
        self.position += ahead.len() - after.len();
        self.for_record.budget().work_on(len + weight)?;
        self.for_record.charge(weight)?;
        let record = postcard::from_bytes(self.ahead(len)?).map_err(garbled)?;
        self.position += len;
        if self.buffer.len() > BLOCK {
            // It holds just this one record.
            self.release_buffer();
        }
        Ok(Some(record))
    }

    /// The memory of the record that was read last.
    pub fn weight(&self) -> usize {
        self.for_record.bytes()
    }

    /// At least the next `len` bytes, unless the run ends before.
    fn ahead(&mut self, len: usize) -> Result<&[u8]> {
        if self.buffer.len() - self.position < len && !self.rest.range.is_empty() {
            self.rest.range.start -= (self.buffer.len() - self.position) as u64;
            self.release_buffer();
            let range = &mut self.rest.range;
            let len = (range.end - range.start).min(len.max(BLOCK) as u64);
            self.for_buffer.charge(len as usize)?;
            self.buffer = vec![0; len as usize];
            self.rest.file.read(range.start, &mut self.buffer)?;
            range.start += len;
        }
        Ok(&self.buffer[self.position..])
    }

    fn release_buffer(&mut self) {
        (self.buffer, self.position) = (Vec::new(), 0);
        self.for_buffer.shrink_to(0);
    }
}

fn garbled(error: postcard::Error) -> Error {
    Error::new(Code::Internal, format!("a spill file is garbled: {error}"))
}
