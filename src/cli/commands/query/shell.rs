//! The interactive shell.

use std::env;
use std::process::ExitCode;

use anyhow::Result;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::output::Form;
use super::script;
use super::session::Session;
use crate::cli::streams::note;

const HISTORY_FILE: &str = ".tallyd_history";
const HISTORY_LEN: usize = 1000;

const HELP: &str = r"End a statement with `;`. It may take several lines.
  SELECT META(d).id, d FROM default d LIMIT 10;
  SELECT * FROM system:indexes;
\json, \csv and \table choose how rows are shown. \quit or Ctrl-D leaves.
Ctrl-C stops a statement, or drops what has been typed. Ctrl-R searches the history.";

pub fn run(mut session: Session) -> Result<ExitCode> {
    let config = Config::builder().max_history_size(HISTORY_LEN)?.build();
    let mut editor = DefaultEditor::with_config(config)?;
    // The shell is of use without a history, so failing to keep one is no error.
    let history = env::home_dir().map(|home| home.join(HISTORY_FILE));
    let _ = history.as_ref().map(|path| editor.load_history(path));
    session.client.catch_interrupts();
    let server = session.client.server();
    note(format!(
        r"SQL++ at {server}. End statements with `;`. \help explains."
    ));

    let mut typed = String::new();
    loop {
        let prompt = if typed.is_empty() {
            "tallyd> "
        } else {
            "   ...> "
        };
        let line = match editor.readline(prompt) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                typed.clear();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(ExitCode::SUCCESS),
            Err(error) => return Err(error.into()),
        };
        match typed.is_empty().then(|| line.trim().trim_end_matches(';')) {
            Some(r"\quit" | r"\q" | "quit" | "exit") => return Ok(ExitCode::SUCCESS),
            Some(r"\json") => session.form = Form::Json,
            Some(r"\csv") => session.form = Form::Csv,
            Some(r"\table") => session.form = Form::Table,
            Some(word) if word == "help" || word.starts_with('\\') => note(HELP),
            _ => typed += &(line + "\n"),
        }
        if script::split(&typed).is_open {
            continue;
        }
        if editor.add_history_entry(typed.trim())? {
            let _ = history.as_ref().map(|path| editor.append_history(path));
        }
        if let Err(error) = session.run_script(&std::mem::take(&mut typed)) {
            note(format!("{error:#}"));
        }
    }
}
