//! Printing rows as JSON Lines, CSV or tables. Nothing is cut short.

use std::io::{self, BufWriter, StdoutLock, Write};

use comfy_table::{CellAlignment, ContentLineStyle, LineStyle, TableStyle};
use serde_json::value::RawValue;

use super::csv::Csv;
use crate::client::display::{cell, printable};
use crate::client::table::Table;
use crate::query::{Columns, Value};

/// A long result is printed as several tables, so that it is never held whole.
const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;
/// The widest table when the output is not a terminal.
const MAX_WIDTH: usize = 1000;
const STYLE: TableStyle = TableStyle::new()
    .header_lines(ContentLineStyle::none().junction('│'))
    .header_separator(LineStyle::none().fill('─').junction('┼'))
    .content_lines(ContentLineStyle::none().junction('│'));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Table,
    Json,
    Csv,
}

pub struct Printer {
    out: BufWriter<StdoutLock<'static>>,
    form: Form,
    csv: Option<Csv>,
    selected: Columns,
    page: Vec<Box<RawValue>>,
    page_bytes: usize,
}

impl Printer {
    pub fn new(form: Form) -> Printer {
        Printer {
            out: BufWriter::new(io::stdout().lock()),
            form,
            csv: None,
            selected: Columns::default(),
            page: Vec::new(),
            page_bytes: 0,
        }
    }

    pub fn print(&mut self, selected: &Columns, row: Box<RawValue>) -> io::Result<()> {
        self.begin(selected)?;
        if let Some(csv) = &mut self.csv {
            return csv.print(&row, &mut self.out);
        }
        if self.form == Form::Json {
            return writeln!(self.out, "{}", printable(row.get()));
        }
        self.page_bytes += row.get().len();
        self.page.push(row);
        if self.page.len() == PAGE_ROWS || self.page_bytes >= PAGE_BYTES {
            self.print_page()?;
        }
        Ok(())
    }

    /// `selected` is given if the statement succeeded, as its CSV then has a heading even with no rows.
    pub fn finish(mut self, selected: Option<&Columns>) -> io::Result<()> {
        selected.map_or(Ok(()), |selected| self.begin(selected))?;
        match self.csv.take() {
            Some(csv) => csv.finish(&mut self.out)?,
            None => self.print_page()?,
        }
        self.out.flush()
    }

    fn begin(&mut self, selected: &Columns) -> io::Result<()> {
        match self.form {
            Form::Csv if self.csv.is_none() => {
                self.csv = Some(Csv::begin(selected, &mut self.out)?)
            }
            Form::Table if self.page.is_empty() => self.selected = selected.clone(),
            _ => {}
        }
        Ok(())
    }

    /// Rows that make no table, or one that is too wide, are printed as indented JSON.
    fn print_page(&mut self) -> io::Result<()> {
        let page = std::mem::take(&mut self.page);
        self.page_bytes = 0;
        let value = |row: &RawValue| Value::from_json(row.get().as_bytes());
        let values: Option<Vec<_>> = page.iter().map(|row| value(row)).collect();
        let table = values.and_then(|values| Table::of(&values, &self.selected));
        if let Some(lines) = table.and_then(|table| draw(&table, terminal_width())) {
            return writeln!(self.out, "{lines}");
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

/// The table's lines, or `None` if they are wider than `max_width`.
fn draw(table: &Table, max_width: usize) -> Option<String> {
    let mut drawing = comfy_table::Table::new();
    drawing
        .load_style(STYLE)
        .set_header(table.columns.iter().map(|name| printable(name)))
        .add_rows(table.rows.iter().map(|row| row.iter().map(cell)));
    // A column takes a space on each side, and there is a rule between each two.
    let widths = drawing.column_max_content_widths().into_iter();
    if widths.map(|width| usize::from(width) + 3).sum::<usize>() - 1 > max_width {
        return None;
    }
    for (index, column) in drawing.column_iter_mut().enumerate() {
        if table.is_numeric(index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    Some(drawing.trim_fmt())
}
