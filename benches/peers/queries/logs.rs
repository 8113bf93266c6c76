//! The documents that scans go through, made by repeating the lines of a real log.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

use crate::server::scratch_folder;

/// Each is a bucket, a file and a table.
pub const COLLECTIONS: [&str; 4] = ["logs", "nested", "wide", "nodes"];

const FIRST_SECOND: usize = 1_117_838_570;
const EVENTS_A_SECOND: usize = 10;
/// One event in this many also has a wide form.
const WIDE_EVERY: usize = 5;
const WIDE_FIELDS: usize = 50;
const MOST_WORDS: usize = 4;

#[derive(Deserialize)]
struct Line {
    node: String,
    component: String,
    level: String,
    message: String,
}

pub struct Logs(TempDir);

impl Logs {
    /// Events are numbered and timed anew, so that no stored run repeats a line more than the log does.
    pub fn repeat(sample: &Path, events: usize) -> Result<Logs> {
        let text = fs::read(sample).with_context(|| sample.display().to_string())?;
        let lines = serde_json::Deserializer::from_slice(&text).into_iter();
        let lines: Vec<Line> = lines
            .collect::<Result<_, _>>()
            .context("reading --scan-log")?;
        ensure!(!lines.is_empty(), "--scan-log has no lines");
        let logs = Logs(scratch_folder()?);
        let [flat, nested, wide, nodes] =
            COLLECTIONS.map(|name| File::create(logs.file(name)).map(BufWriter::new));
        let (mut flat, mut nested, mut wide, mut nodes) = (flat?, nested?, wide?, nodes?);
        for (number, line) in lines.iter().cycle().take(events).enumerate() {
            let time = FIRST_SECOND + number / EVENTS_A_SECOND;
            let words = json!(Vec::from_iter(line.message.split(' ').take(MOST_WORDS)));
            let [node, component, level, message] =
                [&line.node, &line.component, &line.level, &line.message].map(|text| json!(text));
            let start = format!(r#"{{"line":{number},"time":{time},"level":{level}"#);
            let source = format!(r#""node":{node},"component":{component}"#);
            writeln!(flat, r#"{start},{source},"message":{message}}}"#)?;
            writeln!(
                nested,
                r#"{start},"origin":{{{source}}},"body":{{"message":{message},"words":{words}}}}}"#
            )?;
            if number % WIDE_EVERY == 0 {
                write!(wide, r#"{start},{source},"message":{message}"#)?;
                for field in 0..WIDE_FIELDS {
                    match (field % 2, number * (field + 1) % 9973) {
                        (0, figure) => write!(wide, r#","metric_{field}":{figure}"#)?,
                        (_, figure) => write!(wide, r#","label_{field}":"value-{}""#, figure % 20)?,
                    }
                }
                writeln!(wide, "}}")?;
            }
        }
        for node in BTreeSet::from_iter(lines.iter().map(|line| &line.node)) {
            let rack = node.split('-').next();
            let row = json!({"node": node, "rack": rack, "level": "node", "time": FIRST_SECOND});
            writeln!(nodes, "{row}")?;
        }
        for mut file in [flat, nested, wide, nodes] {
            file.flush()?;
        }
        Ok(logs)
    }

    pub fn file(&self, collection: &str) -> PathBuf {
        self.0.path().join(collection).with_extension("jsonl")
    }
}
