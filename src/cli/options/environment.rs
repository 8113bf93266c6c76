//! How `TALLYD_*` variables are read, for every option of every command.

use std::env;
use std::ffi::OsStr;

use clap::builder::{BoolishValueParser, Resettable};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, Command};

pub fn apply(command: Command) -> Command {
    let adapt = |arg: Arg| {
        let value = arg.get_env().and_then(env::var_os);
        match arg.get_action() {
            _ if value.is_some_and(|value| is_unset(&value)) => without_variable(arg),
            ArgAction::SetTrue => arg.value_parser(BoolishValueParser::new()),
            _ => arg,
        }
        .hide_env_values(true)
    };
    command.mut_args(adapt).mut_subcommands(apply)
}

pub fn without_variable(arg: Arg) -> Arg {
    arg.env(Resettable::Reset)
}

/// Compose passes an unset variable as an empty one. Kubernetes gives every pod
/// `TALLYD_PORT=tcp://...` once a service is named tallyd.
fn is_unset(value: &OsStr) -> bool {
    value.is_empty() || value.as_encoded_bytes().starts_with(b"tcp://")
}

/// clap blames the flag for a bad value, even if it was never typed.
pub fn name_the_variable(mut error: clap::Error) -> clap::Error {
    let Some(ContextValue::String(invalid)) = error.get(ContextKind::InvalidValue) else {
        return error;
    };
    let holders = env::vars_os().filter(|(name, value)| {
        name.as_encoded_bytes().starts_with(b"TALLYD_") && !is_unset(value) && value == &**invalid
    });
    let tips: Vec<_> = holders
        .map(|(name, _)| format!("that is the value of {}", name.display()).into())
        .collect();
    if !tips.is_empty() {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
    }
    error
}
