//! What is sent to those who run a share of a query, and what they send back.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::group::Partial;
use crate::model::Attributes;
use crate::query::plan::{Layout, Work};
use crate::query::{Error, Value};

/// All that a part needs to run a share.
#[derive(Serialize, Deserialize)]
pub(super) struct Order<'a> {
    /// When the statement began, in Unix nanoseconds.
    pub started: i128,
    pub time_left: Duration,
    /// Of the work's constants.
    pub weight: usize,
    pub layout: Cow<'a, Layout>,
    pub work: Work,
}

/// What a part sends back. A new kind goes at the end.
#[derive(Serialize, Deserialize)]
pub(super) enum Record<'a> {
    Failed(Error),
    /// The key of a document that was too large to work on there.
    SetAside(#[serde(with = "serde_bytes")] &'a [u8]),
    Document {
        #[serde(with = "serde_bytes")]
        key: &'a [u8],
        #[serde(with = "serde_bytes")]
        value: &'a [u8],
        attributes: Attributes,
    },
    /// After its sort keys.
    Result(Cow<'a, [Value]>, Value),
    Group(Partial),
}
