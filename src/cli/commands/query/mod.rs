//! `tallyd query`: runs SQL++ from the command line, from standard input or in a shell.

mod output;
mod script;
mod shell;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IsTerminal};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::HumanCount;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::cli::options::connect::ConnectArgs;
use crate::cli::options::duration::parse_duration;
use crate::cli::streams::{check_output, decoded, note};
use crate::client::{QueryClient, QueryError};
use output::Printer;
use script::Statement;

const EXAMPLES: &str = r#"Examples:
  tallyd query 'SELECT type, COUNT(*) AS n FROM default GROUP BY type'
  tallyd query --json --param 'host="edge-1"' 'SELECT d.* FROM default d WHERE host = $host'
  tallyd query < indexes.sql

--server takes the data port or the HTTP port."#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Statements separated by `;` [default: standard input, or a shell on a terminal]
    statements: Option<String>,

    /// Print each row as a line of JSON
    #[arg(long)]
    json: bool,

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

    #[command(flatten)]
    connect: ConnectArgs,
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

pub fn run(mut args: Args) -> Result<ExitCode> {
    let client = QueryClient::connect(&args.connect.options()?)?;
    let text = match args.statements.take().filter(|text| text != "-") {
        Some(text) => text,
        None if io::stdin().is_terminal() => return shell::run(Session { client, args }),
        None => {
            let input = decoded(io::stdin());
            io::read_to_string(input).context("cannot read standard input")?
        }
    };
    Session { client, args }.run_script(&text)?;
    Ok(ExitCode::SUCCESS)
}

struct Session {
    client: QueryClient,
    args: Args,
}

#[derive(Serialize)]
struct Request<'a> {
    statement: &'a str,
    args: &'a [Box<RawValue>],
    readonly: bool,
    timeout: String,
    #[serde(flatten)]
    named: BTreeMap<&'a str, &'a RawValue>,
}

impl Session {
    /// Stops at the first statement that fails, or whose rows nobody reads.
    fn run_script(&mut self, text: &str) -> Result<()> {
        let statements = script::split(text).statements;
        for (index, statement) in statements.iter().enumerate() {
            let Err(error) = self.run_one(statement, text) else {
                continue;
            };
            let left = statements.len() - index - 1;
            let is_unread = matches!(error.downcast_ref(), Some(QueryError::Output(cause)) if cause.kind() == ErrorKind::BrokenPipe);
            return match (index, left) {
                (_, 0) if is_unread => Ok(()),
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
        let request = serde_json::to_string(&Request {
            statement: statement.text,
            args: &args.positional,
            readonly: args.read_only,
            timeout: format!("{}ms", args.time_limit.as_millis()),
            named: (args.named.iter().map(|(name, json)| (&**name, &**json))).collect(),
        })?;
        let (mut printer, started) = (Printer::new(args.json), Instant::now());
        let summary = self
            .client
            .run(request, args.time_limit, &mut |row| printer.print(row))?;
        let elapsed = started.elapsed();
        check_output(printer.finish())?;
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
            _ if args.json => {}
            (_, 0) => note(format!("{} in {elapsed:.1?}", counted(rows, "row"))),
            _ => note(format!(
                "{} changed in {elapsed:.1?}",
                counted(changed, "document")
            )),
        }
        Ok(())
    }
}

fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", HumanCount(count))
}
