//! Reads one row of cells from text that arrives in pieces.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use crate::events::input::flaw::Flaw;
use crate::events::input::limits::{MAX_COLUMNS, MAX_RECORD_LEN};

pub struct Row {
    reader: Reader,
    /// The cells' content, and where each ends. Only the first `filled` and `cells` are in use.
    content: Vec<u8>,
    ends: Vec<usize>,
    filled: usize,
    cells: usize,
    /// How much of the text has been read, until the row is over.
    read: usize,
}

impl Row {
    pub fn new(delimiter: u8) -> Row {
        Row {
            reader: ReaderBuilder::new().delimiter(delimiter).build(),
            content: vec![0; 1024],
            ends: vec![0; MAX_COLUMNS],
            filled: 0,
            cells: 0,
            read: 0,
        }
    }

    /// The length of the row that `text` starts with, or `None` if more must arrive.
    pub fn resume(&mut self, text: &[u8], is_at_end: bool) -> Option<Result<usize, Flaw>> {
        if self.read == 0 {
            self.reader.reset();
            (self.filled, self.cells) = (0, 0);
        }
        let allowed = &text[..text.len().min(MAX_RECORD_LEN)];
        let outcome = loop {
            // The reader's own way to end would close an open quote in silence.
            let input = match allowed.get(self.read..) {
                Some([]) if text.len() > allowed.len() => break Err(Flaw::TooLarge),
                Some([]) if is_at_end => b"\n",
                Some([]) => return None,
                Some(input) => input,
                None => break Err(Flaw::OpenQuote),
            };
            let (content, ends) = (
                &mut self.content[self.filled..],
                &mut self.ends[self.cells..],
            );
            let (result, read, filled, cells) = self.reader.read_record(input, content, ends);
            (self.read, self.filled, self.cells) =
                (self.read + read, self.filled + filled, self.cells + cells);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.content.resize(2 * self.content.len(), 0),
                ReadRecordResult::OutputEndsFull => break Err(Flaw::TooWide),
                ReadRecordResult::Record | ReadRecordResult::End => {
                    break Ok(self.read.min(text.len()));
                }
            }
        };
        self.read = 0;
        Some(outcome)
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = &[u8]> + DoubleEndedIterator {
        (0..self.cells).map(|index| {
            let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
            &self.content[start..self.ends[index]]
        })
    }

    /// How many cells there are up to the last that is not blank.
    pub fn width(&self) -> usize {
        let last = self.cells().rposition(|cell| !cell.trim_ascii().is_empty());
        last.map_or(0, |last| last + 1)
    }
}
