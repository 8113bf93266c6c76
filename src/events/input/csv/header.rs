//! Finds a CSV file's header and its delimiter.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::row::Row;
use crate::events::input::flaw::Flaw;

/// In rising order of preference, since a name more often holds a comma than a tab.
const DELIMITERS: [u8; 4] = *b"|,;\t";
/// How many lines may come above the header, and in how many bytes all must fit.
const MAX_TITLE_LINES: usize = 10;
const MAX_HEAD_LEN: usize = 1 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub delimiter: u8,
    pub line: u64,
    /// As they are written, and as fields: none empty, and no two the same.
    pub cells: Vec<String>,
    pub names: Vec<String>,
    /// Whether it was typed with a space after each delimiter, which is then no part of a cell.
    pub is_spaced: bool,
}

/// The header, and how much of `text` goes before the first row. `None` if more must arrive.
///
/// Above the header may be Excel's `sep=;`, and titles: lines with at most one cell filled.
pub fn find(
    text: &[u8],
    first_line: u64,
    is_at_end: bool,
) -> Option<Result<(Header, usize), Flaw>> {
    let is_at_end = is_at_end || text.len() > MAX_HEAD_LEN;
    let text = &text[..text.len().min(MAX_HEAD_LEN)];
    let (mut start, mut stated, mut lone_column) = (0, None, None);
    for _ in 0..=MAX_TITLE_LINES {
        start += (text[start..].iter().take_while(|b| b"\r\n".contains(b))).count();
        let rest = &text[start..];
        if rest.is_empty() && is_at_end {
            break;
        }
        let (len, likeliest) = measure(rest, is_at_end)?;
        let line = &rest[..len];
        let number = first_line + memchr::memchr_iter(b'\n', &text[..start]).count() as u64;
        start += len;
        if let [b's', b'e', b'p', b'=', delimiter]
        | [b'"', b's', b'e', b'p', b'=', delimiter, b'"'] = *line
        {
            stated = Some(delimiter);
            continue;
        }
        let delimiter = stated.unwrap_or(likeliest);
        let mut row = Row::new(delimiter);
        if let Err(flaw) = row.resume(line, true)? {
            return Some(Err(flaw));
        }
        let found = Header::new(&row, delimiter, number).map(|header| (header, start));
        match row
            .cells()
            .filter(|cell| !cell.trim_ascii().is_empty())
            .count()
        {
            0 => {}
            1 => lone_column = lone_column.or(Some(found)),
            // Below one column, a value may hold a comma. A header is followed by more of them.
            _ if lone_column.is_some()
                && !is_followed_by(delimiter, &text[start..], is_at_end)? => {}
            _ => return Some(found),
        }
    }
    Some(lone_column.unwrap_or(Err(Flaw::Expected("a header row"))))
}

fn is_followed_by(delimiter: u8, rest: &[u8], is_at_end: bool) -> Option<bool> {
    let rest = rest.trim_ascii_start();
    Some(rest[..measure(rest, is_at_end)?.0].contains(&delimiter))
}

/// The length of the first row, and the delimiter that is commonest outside its quotes.
fn measure(text: &[u8], is_at_end: bool) -> Option<(usize, u8)> {
    let (mut counts, mut is_quoted, mut may_open) = ([0; DELIMITERS.len()], false, true);
    let end = text.iter().position(|&byte| {
        let delimiter = DELIMITERS.iter().position(|&known| known == byte);
        match delimiter {
            _ if byte == b'"' && (is_quoted || may_open) => {
                (is_quoted, may_open) = (!is_quoted, true)
            }
            Some(index) if !is_quoted => (counts[index], may_open) = (counts[index] + 1, true),
            _ => may_open = false,
        }
        !is_quoted && matches!(byte, b'\r' | b'\n')
    });
    let commonest = (DELIMITERS.into_iter().zip(counts)).max_by_key(|&(_, count)| count);
    let (delimiter, _) = commonest.expect("there are delimiters");
    Some((end.or(is_at_end.then_some(text.len()))?, delimiter))
}

impl Header {
    fn new(row: &Row, delimiter: u8, line: u64) -> Result<Header, Flaw> {
        let cells = row
            .cells()
            .map(|cell| str::from_utf8(cell).map(String::from));
        let cells: Vec<String> = cells.collect::<Result<_, _>>().or(Err(Flaw::RowEncoding))?;
        let mut taken = HashSet::default();
        let names = cells.iter().zip(1..).map(|(cell, column)| {
            let mut name = match cell.trim() {
                "" => format!("column_{column}"),
                name => name.to_owned(),
            };
            while !taken.insert(name.clone()) {
                name += &format!("_{column}");
            }
            name
        });
        Ok(Header {
            delimiter,
            line,
            names: names.collect(),
            is_spaced: cells.len() > 1 && cells[1..].iter().all(|cell| cell.starts_with(' ')),
            cells,
        })
    }
}
