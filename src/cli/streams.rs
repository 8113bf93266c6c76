//! What the subcommands read and print.

use std::fmt::Display;
use std::io::{self, ErrorKind, Read, Write};

use anyhow::Context;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Drops a byte order mark, and turns UTF-16 that has one into UTF-8.
pub fn decoded(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source)
}

/// Writes a line to stderr. Work goes on if nobody is reading it.
pub fn note(message: impl Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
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
