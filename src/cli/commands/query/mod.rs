//! `tallyd query`: runs SQL++ from the command line, from standard input or in a shell.

mod csv;
mod output;
mod script;
mod session;
mod shell;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::cli::options::connect::ConnectArgs;
use crate::client::QueryClient;
use crate::events::input::as_utf8;
use session::{Session, StatementArgs};

const EXAMPLES: &str = r#"Examples:
  tallyd query 'SELECT COUNT(*) AS n FROM default WHERE META().event.hour LIKE "2015-06-22%"'
  tallyd query --json --param 'host="edge-1"' 'SELECT d.* FROM default d WHERE host = $host'
  tallyd query --csv 'SELECT META(e).event.*, e.* FROM default e WHERE META(e).event IS VALUED' > events.csv
  tallyd query < indexes.sql

--server takes data ports or HTTP ports."#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Statements separated by `;` [default: standard input, or a shell on a terminal]
    statements: Option<String>,

    #[command(flatten)]
    each: StatementArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut session = Session {
        client: QueryClient::connect(&args.connect.options()?)?,
        form: args.each.form(),
        args: args.each,
    };
    let text = match args.statements.filter(|text| text != "-") {
        Some(text) => text,
        None if io::stdin().is_terminal() => return shell::run(session),
        None => {
            let input = as_utf8(io::stdin(), None);
            io::read_to_string(input).context("cannot read standard input")?
        }
    };
    session.run_script(&text)?;
    Ok(ExitCode::SUCCESS)
}
