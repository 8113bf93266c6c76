//! Printing rows as JSON Lines or as tables. Nothing is cut short.

use std::io::{self, BufWriter, StdoutLock, Write};

use serde_json::value::RawValue;
use unicode_width::UnicodeWidthStr;

use crate::client::display::{Table, cell, printable};
use crate::query::Value;

/// A long result is printed as several tables, so that it is never held whole.
const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;
/// Where there is no terminal to measure.
const MAX_WIDTH: usize = 1000;

pub struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    as_json: bool,
    page: Vec<Box<RawValue>>,
    page_bytes: usize,
}

impl Printer {
    pub fn new(as_json: bool) -> Printer {
        Printer {
            out: BufWriter::new(io::stdout().lock()),
            as_json,
            page: Vec::new(),
            page_bytes: 0,
        }
    }

    pub fn print(&mut self, row: Box<RawValue>) -> io::Result<()> {
        if self.as_json {
            return writeln!(self.out, "{}", printable(row.get()));
        }
        self.page_bytes += row.get().len();
        self.page.push(row);
        if self.page.len() == PAGE_ROWS || self.page_bytes >= PAGE_BYTES {
            self.print_page()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.print_page()?;
        self.out.flush()
    }

    fn print_page(&mut self) -> io::Result<()> {
        let page = std::mem::take(&mut self.page);
        self.page_bytes = 0;
        let value = |row: &RawValue| Value::from_json(row.get().as_bytes());
        let values: Option<Vec<_>> = page.iter().map(|row| value(row)).collect();
        if let Some(lines) = values.and_then(|values| draw(&Table::of(&values)?, terminal_width()))
        {
            return lines
                .iter()
                .try_for_each(|line| writeln!(self.out, "{line}"));
        }
        for row in &page {
            let indented = value(row).and_then(|row| serde_json::to_string_pretty(&row).ok());
            for line in indented.as_deref().unwrap_or(row.get()).lines() {
                writeln!(self.out, "{}", printable(line))?;
            }
        }
        Ok(())
    }
}

fn terminal_width() -> usize {
    let size = terminal_size::terminal_size_of(io::stdout());
    size.map_or(MAX_WIDTH, |(width, _)| width.0.into())
}

/// `None` if it does not fit.
fn draw(table: &Table, room: usize) -> Option<Vec<String>> {
    let heading = table.columns.iter().map(|name| printable(name)).collect();
    let rows = table.rows.iter().map(|row| row.iter().map(cell).collect());
    let rows: Vec<Vec<String>> = [heading].into_iter().chain(rows).collect();
    let columns: Vec<(usize, bool)> = (0..table.columns.len())
        .map(|column| {
            let width = rows.iter().map(|row| row[column].width()).max();
            (width.unwrap_or(0), table.is_numeric(column))
        })
        .collect();
    if columns.iter().map(|(width, _)| width + 3).sum::<usize>() - 1 > room {
        return None;
    }
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&columns)
            .map(|(text, &(width, is_numeric))| {
                match (" ".repeat(width - text.width()), is_numeric) {
                    (padding, true) => format!(" {padding}{text} "),
                    (padding, false) => format!(" {text}{padding} "),
                }
            });
        cells.collect::<Vec<_>>().join("│").trim_end().to_owned()
    };
    let mut lines: Vec<String> = rows.iter().map(line).collect();
    let rule = columns.iter().map(|(width, _)| "─".repeat(width + 2));
    lines.insert(1, rule.collect::<Vec<_>>().join("┼"));
    Some(lines)
}
