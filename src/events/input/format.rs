//! The formats, and which of them a file seems to be in.

use std::path::Path;

use super::line::{access, logfmt, syslog};
use super::object::Object;

/// How much of a file's start is looked at.
const SAMPLE_LEN: usize = 64 * 1024;
const SAMPLE_LINES: usize = 100;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Json,
    Csv,
    Logfmt,
    Syslog,
    Access,
    Text,
}

impl Format {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn description(self) -> &'static str {
        match self {
            Format::Json => "JSON",
            Format::Csv => "CSV",
            Format::Logfmt => "logfmt",
            Format::Syslog => "syslog",
            Format::Access => "an access log",
            Format::Text => "plain text",
        }
    }

    /// CSV for `a.csv`, `a.TSV` or `a.csv.gz`, and otherwise JSON.
    pub fn by_name(path: &Path) -> Format {
        let name = path.to_string_lossy().to_lowercase();
        let is_packing = |extension: &&str| matches!(*extension, "gz" | "zst" | "zstd");
        match name.rsplit('.').find(|extension| !is_packing(extension)) {
            Some("csv" | "tsv") if name.contains('.') => Format::Csv,
            _ => Format::Json,
        }
    }

    /// The format that a text which starts with `start` seems to be in, if that is not this one.
    pub fn likelier(self, start: &[u8]) -> Option<Format> {
        let start = &start[start.iter().position(|&byte| byte != 0)?..];
        let sample = String::from_utf8_lossy(&start[..start.len().min(SAMPLE_LEN)]);
        let lines = sample
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let lines: Vec<&str> = lines.take(SAMPLE_LINES).collect();
        let looks: Vec<_> = lines.iter().map(|line| look_of(line)).collect();
        let first = *looks.first()?;
        match self {
            Format::Text => None,
            // Any text can be read as CSV, so only a header that is something else speaks against it.
            Format::Csv => first.filter(|_| !lines[0].starts_with("sep=")),
            _ if looks.contains(&Some(self)) => None,
            _ if first == Some(Format::Json) => first,
            _ if is_table(&lines, first) => Some(Format::Csv),
            _ => {
                let count = |look| looks.iter().filter(|&other| other == look).count();
                let commonest = looks.iter().max_by_key(|&look| count(look))?;
                Some(commonest.unwrap_or(Format::Text))
            }
        }
    }
}

fn look_of(line: &str) -> Option<Format> {
    let object = &mut Object::default();
    if line.starts_with('{')
        || line
            .strip_prefix('[')
            .is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with('{'))
    {
        Some(Format::Json)
    } else if access::convert(line, object).is_ok() {
        Some(Format::Access)
    } else if syslog::convert(line, None, object).is_ok() {
        let names_program = object.suggested_type().is_some();
        names_program.then_some(Format::Syslog)
    } else {
        let has_pairs = logfmt::convert(line, object).is_ok() && line.contains(' ');
        has_pairs.then_some(Format::Logfmt)
    }
}

/// Whether a line of names is followed by one with at least as many delimiters.
fn is_table(lines: &[&str], first_look: Option<Format>) -> bool {
    let has_columns = |delimiter| {
        let count = |line: &str| line.matches(delimiter).count();
        matches!(lines, [names, row, ..] if (1..=count(row)).contains(&count(names)))
    };
    let has_names = first_look.is_none() && !lines[0].contains(':');
    lines[0].starts_with("sep=") || has_names && [',', ';', '\t'].into_iter().any(has_columns)
}
