//! What the subcommands print.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::Context;

/// Writes a line to stderr. Work goes on if nobody is reading it.
pub fn note(message: impl Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}

/// Asks on stderr, and reads a line from stdin.
pub fn answer_to(question: &str) -> io::Result<String> {
    io::stderr().write_all(format!("{question} ").as_bytes())?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_owned())
}

/// Writes a line to stdout.
pub fn say(message: impl Display) -> anyhow::Result<()> {
    check_output(writeln!(io::stdout(), "{message}"))
}

/// Reports a failure to print. It is none if the reader has left, as `head` does.
pub fn check_output(written: io::Result<()>) -> anyhow::Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}
