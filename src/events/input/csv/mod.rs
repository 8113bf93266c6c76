//! CSV as spreadsheets save it. Each row becomes an object with the header's names.

mod header;
mod row;

use super::buffer::{Buffer, Part, Position};
use super::flaw::Flaw;
use super::object::{Object, is_quantity};
pub use header::Header;
use row::Row;

pub struct Rows {
    pub buffer: Buffer,
    table: Option<(Header, Row)>,
    /// The start of a row that has no end, while the rest of its first line is passed.
    broken: Option<Position>,
    /// With no header, no row can be read.
    has_failed: bool,
}

impl Rows {
    pub fn starting_at(at: Position, header: Option<Header>) -> Rows {
        Rows {
            buffer: Buffer::starting_at(at),
            table: header.map(with_reader),
            broken: None,
            has_failed: false,
        }
    }

    pub fn restart_point(&self) -> (Position, Option<Header>) {
        let header = self.table.as_ref().map(|(header, _)| header.clone());
        (self.broken.unwrap_or(self.buffer.position()), header)
    }

    /// Unless the part has a flaw, its fields are added to `object`.
    pub fn next_part(&mut self, object: &mut Object) -> Option<Part<'_>> {
        loop {
            self.pass_to_row()?;
            let (at, rest) = (self.buffer.position(), self.buffer.rest());
            let Some((header, row)) = &mut self.table else {
                match header::find(rest, at.line, self.buffer.is_at_end())? {
                    Ok((header, len)) => {
                        self.table = Some(with_reader(header));
                        self.buffer.consume(len);
                        continue;
                    }
                    Err(flaw) => {
                        self.has_failed = true;
                        return Some(Part::flawed(at, &[], flaw));
                    }
                }
            };
            let len = match row.resume(rest, self.buffer.is_at_end())? {
                Ok(len) => len,
                Err(flaw) => {
                    self.broken = Some(at);
                    let rest = self.buffer.rest();
                    let line = match flaw {
                        Flaw::OpenQuote => &rest[..line_end(rest).unwrap_or(rest.len())],
                        _ => &[],
                    };
                    return Some(Part::flawed(at, line, flaw));
                }
            };
            self.buffer.consume(len);
            // Files that were concatenated repeat it.
            let is_header = row.cells().eq(header.cells.iter().map(String::as_bytes));
            if row.width() > 0 && !is_header {
                let flaw = add_cells(header, row, object).err();
                let text = self.buffer.last_consumed(len).trim_ascii_end();
                return Some(Part { at, text, flaw });
            }
        }
    }

    /// `None` if no row has begun.
    fn pass_to_row(&mut self) -> Option<()> {
        if self.has_failed || self.broken.is_some() {
            let rest = self.buffer.rest();
            let end = line_end(rest).filter(|_| !self.has_failed);
            self.buffer.consume(end.unwrap_or(rest.len()));
            end?;
            self.broken = None;
        }
        loop {
            self.buffer.pass_filler();
            match self.buffer.rest().first()? {
                b'\r' | b'\n' => self.buffer.consume(1),
                _ => return (!self.buffer.may_start_with_mark()).then_some(()),
            };
        }
    }
}

fn with_reader(header: Header) -> (Header, Row) {
    let row = Row::new(header.delimiter);
    (header, row)
}

fn line_end(text: &[u8]) -> Option<usize> {
    memchr::memchr2(b'\r', b'\n', text)
}

/// Some programs leave out a row's last empty cells, but one cell alone is a note or a stray.
fn add_cells(header: &Header, row: &Row, object: &mut Object) -> Result<(), Flaw> {
    let (cells, columns) = (row.cells().len(), header.names.len());
    if row.width() > columns || cells == 1 && columns > 1 {
        return Err(Flaw::Cells {
            cells,
            columns,
            line: header.line,
        });
    }
    let cells = row.cells().chain(std::iter::repeat(&[][..]));
    for ((name, written), cell) in header.names.iter().zip(&header.cells).zip(cells) {
        let cell = str::from_utf8(cell).or(Err(Flaw::RowEncoding))?;
        match if header.is_spaced { cell.trim() } else { cell } {
            "" if written.trim().is_empty() => {}
            "" => object.add(name, ()),
            cell => {
                object.consider_as_type(name, cell.trim());
                let number = (header.delimiter == b';').then(|| with_decimal_point(cell));
                object.add_inferred(name, number.flatten().as_deref().unwrap_or(cell));
            }
        }
    }
    Ok(())
}

/// Spreadsheets use semicolons where the comma is the decimal mark. `1,234` could be either.
fn with_decimal_point(cell: &str) -> Option<String> {
    let (whole, fraction) = cell.split_once(',')?;
    let digits = whole.trim_start_matches('-');
    let may_be_thousands = fraction.len() == 3 && digits.len() <= 3 && digits != "0";
    Some(format!("{whole}.{fraction}")).filter(|number| !may_be_thousands && is_quantity(number))
}
