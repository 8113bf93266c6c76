//! Printing rows as CSV in which a spreadsheet finds no formula.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Seek, Write};

use serde_json::value::RawValue;

use crate::client::display::printable;
use crate::client::table::{Heading, Survey};
use crate::query::{Columns, Value};

/// As many as Excel has.
const MAX_COLUMNS: usize = 16_384;
/// A cell that starts with one of these is evaluated. Some locales take the wide forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// Where the decimal mark is a comma, Excel starts a new cell after these, quoted or not.
const OTHER_SEPARATORS: [char; 3] = [';', '\n', '\r'];

pub enum Csv {
    Streamed(Heading),
    /// The heading comes first and depends on every row, so they wait in a file.
    Spooled(Survey, Option<BufWriter<File>>),
}

impl Csv {
    pub fn begin(selected: &Columns, out: &mut impl Write) -> io::Result<Csv> {
        Ok(match Heading::foreseen(selected) {
            Some(heading) => write_heading(&heading, out).map(|()| Csv::Streamed(heading))?,
            None => Csv::Spooled(Survey::new(selected, MAX_COLUMNS), None),
        })
    }

    pub fn print(&mut self, row: &RawValue, out: &mut impl Write) -> io::Result<()> {
        let value = parse(row.get().as_bytes())?;
        let (survey, spool) = match self {
            Csv::Streamed(heading) => return write_line(&heading.cells(&value), out),
            Csv::Spooled(survey, spool) => (survey, spool),
        };
        survey.note(&value);
        let spool = match spool {
            Some(spool) => spool,
            none => none.insert(BufWriter::new(tempfile::tempfile().map_err(in_spool)?)),
        };
        // JSON has no NUL of its own.
        write!(spool, "{row}\0").map_err(in_spool)
    }

    pub fn finish(self, out: &mut impl Write) -> io::Result<()> {
        let Csv::Spooled(survey, spool) = self else {
            return Ok(());
        };
        let heading = survey.heading().ok_or_else(|| {
            let cause = format!("the rows have over {MAX_COLUMNS} columns; select some by name");
            io::Error::other(cause)
        })?;
        if spool.is_some() || !matches!(heading, Heading::Whole) {
            write_heading(&heading, out)?;
        }
        let Some(spool) = spool else { return Ok(()) };
        let mut file = spool.into_inner().map_err(|it| in_spool(it.into_error()))?;
        file.rewind()?;
        for row in BufReader::new(file).split(0) {
            write_line(&heading.cells(&parse(&row?)?), out)?;
        }
        Ok(())
    }
}

fn in_spool(error: io::Error) -> io::Error {
    io::Error::other(format!("cannot keep the rows in a temporary file: {error}"))
}

fn parse(row: &[u8]) -> io::Result<Value> {
    Value::from_json(row).ok_or_else(|| io::Error::other("a row is not JSON"))
}

fn write_heading(heading: &Heading, out: &mut impl Write) -> io::Result<()> {
    write_line(
        &Vec::from_iter(heading.names().into_iter().map(Value::from)),
        out,
    )
}

fn write_line(cells: &[Value], out: &mut impl Write) -> io::Result<()> {
    let line = Vec::from_iter(cells.iter().map(field)).join(",");
    match &line[..] {
        // Readers skip an empty line.
        "" => writeln!(out, "\"\""),
        _ if printable(&line) != line && io::stdout().is_terminal() => {
            writeln!(out, "{}", printable(&line))
        }
        _ => writeln!(out, "{line}"),
    }
}

fn field(value: &Value) -> String {
    let text = match value {
        Value::Missing | Value::Null => return String::new(),
        Value::Text(text) => without_formulas(text),
        _ if value.as_f64().is_some() => return value.to_string(),
        _ => without_formulas(&value.to_string()),
    };
    match text.is_empty() || text.contains([',', '"', '\t']) || text.contains(OTHER_SEPARATORS) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text,
    }
}

/// Puts `'` before each part that a spreadsheet might take for a cell with a formula.
fn without_formulas(text: &str) -> String {
    let is_skipped = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '"' | '\u{feff}');
    let mut safe = String::with_capacity(text.len());
    for part in text.split_inclusive(OTHER_SEPARATORS) {
        let starts_oddly = safe.is_empty() && part.starts_with(['\t', '\r', '\n']);
        if starts_oddly
            || part
                .trim_start_matches(is_skipped)
                .starts_with(FORMULA_STARTS)
        {
            safe.push('\'');
        }
        safe += part;
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_never_a_formula_and_numbers_stay_numbers() {
        for (json, expected) in [
            (r#""=1+1""#, "'=1+1"),
            (r#""+1""#, "'+1"),
            (r#""-1""#, "'-1"),
            (r#""@SUM(A1)""#, "'@SUM(A1)"),
            (r#""＝1""#, "'＝1"),
            (r#"" \u0000=1""#, "' \0=1"),
            (r#""\t1""#, "\"'\t1\""),
            (r#""\r=1""#, "\"'\r'=1\""),
            (r#""a;=1""#, r#""a;'=1""#),
            (r#"["a;\"b", ";=1"]"#, r#""[""a;\""b"","";'=1""]""#),
            (r#""a\",=1""#, r#""a"",=1""#),
            (r#""a-b = c; d\ne""#, "\"a-b = c; d\ne\""),
            (r#""""#, r#""""#),
            ("null", ""),
            ("true", "true"),
            ("-1.5", "-1.5"),
            ("18446744073709551615", "18446744073709551615"),
        ] {
            assert_eq!(field(&parse(json.as_bytes()).unwrap()), expected, "{json}");
        }
    }
}
