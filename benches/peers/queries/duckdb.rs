//! DuckDB's side: the `duckdb` program, which is given one statement at a time on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Answer;
use super::logs::{COLLECTIONS, Logs};
use crate::contenders::first_installed;
use crate::server::{Cores, spawn};

const PROGRAM: &str = "duckdb";
const END_OF_ANSWER: &str = "end of answer";

/// The schema in which each collection is a view of its file.
pub const FILES: &str = "files";
/// The schema in which each is a table in memory.
pub const TABLES: &str = "tables";

pub struct DuckDb {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl DuckDb {
    /// Prints DuckDB's version or absence.
    pub fn start(logs: &Logs, cores: Cores) -> Result<Option<DuckDb>> {
        let Some((program, version)) = first_installed([PathBuf::from(PROGRAM)])? else {
            println!("- {PROGRAM}: absent, no {PROGRAM} on PATH, so scans are not compared");
            return Ok(None);
        };
        println!("- {PROGRAM}: {version}");
        let mut command = Command::new(program);
        command.args(["-init", "/dev/null", "-batch", "-bail", "-json"]);
        let mut process = spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()), cores)?;
        let output = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut duckdb = DuckDb { process, output };
        duckdb.run(&format!(
            "SET threads = 2; CREATE SCHEMA {FILES}; CREATE SCHEMA {TABLES}"
        ))?;
        for name in COLLECTIONS {
            let file = logs.file(name).display().to_string().replace('\'', "''");
            duckdb.run(&format!(
                "CREATE TABLE {TABLES}.{name} AS FROM read_ndjson('{file}')"
            ))?;
            // Given the columns, it need not sample the file for each statement.
            let described = duckdb.run(&format!("DESCRIBE {TABLES}.{name}"))?.rows;
            let columns = (described.as_array().into_iter().flatten()).filter_map(|column| {
                let kind = column["column_type"].as_str()?;
                Some(format!("{}: '{kind}'", column["column_name"]))
            });
            let columns = Vec::from_iter(columns).join(", ");
            duckdb.run(&format!(
                "CREATE VIEW {FILES}.{name} AS FROM read_ndjson('{file}', columns = {{{columns}}})"
            ))?;
        }
        Ok(Some(duckdb))
    }

    pub fn ask(&mut self, schema: &str, statement: &str) -> Result<Answer> {
        self.run(&format!("USE {schema}"))?;
        self.run(statement)
    }

    /// The time runs until the last row has arrived.
    fn run(&mut self, statement: &str) -> Result<Answer> {
        let input = self.process.stdin.as_mut().expect("it is piped");
        let (started, mut text) = (Instant::now(), String::new());
        input.write_all(format!("{statement};\n.print {END_OF_ANSWER}\n").as_bytes())?;
        let rows = loop {
            ensure!(
                self.output.read_line(&mut text)? > 0,
                "DuckDB ended at `{statement}`"
            );
            if let Some(rows) = text.trim_end().strip_suffix(END_OF_ANSWER) {
                break rows;
            }
        };
        let elapsed = started.elapsed();
        let rows = match rows {
            "" => json!([]),
            rows => serde_json::from_str(rows).with_context(|| format!("DuckDB gave {rows}"))?,
        };
        Ok(Answer { rows, elapsed })
    }
}

impl Drop for DuckDb {
    fn drop(&mut self) {
        // This closes its input, at which it ends.
        let _ = self.process.wait();
    }
}
