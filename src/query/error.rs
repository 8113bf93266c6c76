//! Why a statement failed, under Couchbase's codes, which its clients turn into exceptions.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Refusal;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Nodes send each other its place in the list, so a new one goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u16)]
pub enum Code {
    ReadOnly = 1000,
    BadRequest = 1065,
    Timeout = 1080,
    Syntax = 3000,
    Semantic = 3100,
    NotGrouped = 4210,
    IndexExists = 4300,
    /// Also for anything that has no code of its own.
    Internal = 5000,
    Evaluation = 5010,
    MemoryLimit = 5500,
    NoSuchKeyspace = 12003,
    WriteFailed = 12009,
    NoSuchIndex = 12016,
    NoSuchScope = 12021,
    /// A scope or a collection.
    NotCreated = 12027,
    ChangedTwice = 5320,
    InsertedTwice = 5330,
    NoSuchPrepared = 4040,
    PreparedName = 4060,
    Forbidden = 13014,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[derive(Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// A finer code, which goes in the error's `reason`.
    pub reason: Option<u16>,
    /// Where a syntax error is in the statement.
    pub position: Option<Position>,
    /// The cluster failed it before it changed anything, so it can be sent again.
    pub is_outage: bool,
}

/// A place in a text. Lines and characters are counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Position = Position { line: 1, column: 1 };

    /// The position that is reached by reading `text` from this one.
    pub fn after(self, text: &str) -> Position {
        match text.rsplit_once('\n') {
            Some((_, last_line)) => Position {
                line: self.line + text.matches('\n').count(),
                column: 1 + last_line.chars().count(),
            },
            None => Position {
                column: self.column + text.chars().count(),
                ..self
            },
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Error {
        Error {
            code,
            message: message.into(),
            reason: None,
            position: None,
            is_outage: false,
        }
    }

    pub fn evaluation(message: impl Into<String>) -> Error {
        Error::new(Code::Evaluation, message)
    }

    pub(super) fn forbidden(refusal: Refusal, keyspace: &str) -> Error {
        Error::new(Code::Forbidden, format!("{refusal} ({keyspace})"))
    }

    pub fn cancelled() -> Error {
        Error::new(Code::Internal, "the statement was cancelled")
    }

    /// Once a statement has changed something, its error must not invite sending it again.
    pub fn after_writes(self, mutations: u64) -> Error {
        if mutations == 0 || !self.is_outage {
            return self;
        }
        let cause = self.message.trim_end_matches("; try again");
        let message = format!("the statement stopped after some of its writes: {cause}");
        Error::new(Code::WriteFailed, message)
    }

    pub fn semantic(message: impl Into<String>) -> Error {
        Error::new(Code::Semantic, message)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Error {
        let code = match refusal {
            Refusal::IndexExists | Refusal::ViewExists => Code::IndexExists,
            Refusal::NoSuchView => Code::NoSuchKeyspace,
            Refusal::Forbidden(_) => Code::Forbidden,
            Refusal::NoSuchIndex => Code::NoSuchIndex,
            _ => Code::Internal,
        };
        Error {
            is_outage: matches!(refusal, Refusal::Unavailable(_) | Refusal::Interrupted),
            ..Error::new(code, refusal.to_string())
        }
    }
}
