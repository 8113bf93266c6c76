//! The meta commands, which arrive as lines of the text dialect.

mod commands;
mod flags;
mod reply;

pub(super) use commands::run;
