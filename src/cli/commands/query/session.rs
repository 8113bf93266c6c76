//! Runs a script's statements one by one, and prints their rows, counts and errors.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use indicatif::HumanCount;
use serde_json::value::RawValue;

use super::output::{Form, Printer};
use super::script::{self, Statement};
use crate::cli::options::duration::parse_duration;
use crate::cli::streams::{check_output, note};
use crate::client::{QueryClient, QueryError, StatementRequest};

// The options that apply to every statement. A doc comment would become the command's help.
#[derive(clap::Args)]
pub struct StatementArgs {
    /// Print each row as a line of JSON
    #[arg(long)]
    json: bool,

    /// Print the rows as CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,

    /// The value of $NAME; may be repeated
    #[arg(long = "param", value_name = "NAME=JSON", value_parser = named_parameter)]
    named: Vec<(String, Box<RawValue>)>,

    /// The value of $1, and when repeated of $2 and so on
    #[arg(long = "arg", value_name = "JSON", value_parser = parameter, allow_negative_numbers = true)]
    positional: Vec<Box<RawValue>>,

    /// Refuse statements that change anything
    #[arg(long)]
    read_only: bool,

    /// Stop a statement that runs for longer, up to 1h
    #[arg(long, value_name = "DURATION", default_value = "75s", value_parser = parse_duration)]
    time_limit: Duration,
}

impl StatementArgs {
    pub fn form(&self) -> Form {
        match (self.json, self.csv) {
            (true, _) => Form::Json,
            (_, true) => Form::Csv,
            _ => Form::Table,
        }
    }
}

fn parameter(text: &str) -> Result<Box<RawValue>, &'static str> {
    serde_json::from_str(text)
        .map_err(|_| r#"expected JSON; a string needs its quotes, as in '"text"'"#)
}

fn named_parameter(text: &str) -> Result<(String, Box<RawValue>), &'static str> {
    let (name, json) = text.split_once('=').ok_or("expected NAME=JSON")?;
    Ok((
        format!("${}", name.trim_start_matches('$')),
        parameter(json)?,
    ))
}

pub struct Session {
    pub client: QueryClient,
    pub args: StatementArgs,
    pub form: Form,
}

impl Session {
    /// Stops at the first statement that fails, or whose rows nobody reads.
    pub fn run_script(&mut self, text: &str) -> Result<()> {
        let statements = script::split(text).statements;
        for (index, statement) in statements.iter().enumerate() {
            let Err(error) = self.run_one(statement, text) else {
                continue;
            };
            let left = statements.len() - index - 1;
            return match (index, left) {
                (_, 0) if is_broken_pipe(&error) => Ok(()),
                (0, 0) => Err(error),
                _ => Err(error.context(format!(
                    "stopped at statement {} of {}, on line {}",
                    index + 1,
                    statements.len(),
                    statement.start.line
                ))),
            };
        }
        Ok(())
    }

    fn run_one(&mut self, statement: &Statement, script: &str) -> Result<()> {
        let args = &self.args;
        let request = StatementRequest {
            statement: statement.text,
            positional: &args.positional,
            named: (args.named.iter().map(|(name, json)| (&**name, &**json))).collect(),
            read_only: args.read_only,
            time_limit: args.time_limit,
        };
        let (mut printer, started) = (Printer::new(self.form), Instant::now());
        let summary = self
            .client
            .run(&request, &mut |columns, row| printer.print(columns, row))?;
        let elapsed = started.elapsed();
        let selected = summary.errors.is_empty().then_some(&summary.columns);
        check_output(printer.finish(selected))?;
        let (rows, changed) = (summary.metrics.result_count, summary.metrics.mutation_count);
        if let Some(error) = summary.errors.first() {
            if changed > 0 {
                note(format!(
                    "{} changed before the error",
                    counted(changed, "document")
                ));
            }
            bail!(statement.describe(error, script));
        }
        match (rows, changed) {
            _ if self.form != Form::Table => {}
            (_, 0) => note(format!("{} in {elapsed:.1?}", counted(rows, "row"))),
            _ => note(format!(
                "{} changed in {elapsed:.1?}",
                counted(changed, "document")
            )),
        }
        Ok(())
    }
}

/// Whether the output's reader has left, as `head` does once it has seen enough.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let Some(QueryError::Output(cause)) = error.downcast_ref() else {
        return false;
    };
    cause.kind() == ErrorKind::BrokenPipe
}

fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", HumanCount(count))
}
