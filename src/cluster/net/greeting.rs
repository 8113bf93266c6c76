//! The first words on a connection. Only two nodes of one cluster go on from there.

use std::io;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::link::read_frame;
use crate::cluster::catalog::{Catalog, Level, NodeInfo};
use crate::cluster::command::frame;
use crate::cluster::host::Stream;

/// The levels that this release can work at.
pub const LEVELS: RangeInclusive<Level> = 1..=1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    pub node: NodeInfo,
    /// Empty if it has no cluster yet.
    pub catalog: Catalog,
    pub intent: Intent,
    /// The node that dials gives its link a rank, unless it only wants to know who answers.
    pub rank: Option<u64>,
}

/// What a node would found a cluster with.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    /// In order.
    pub peers: Vec<String>,
    pub groups: u16,
    pub has_data: bool,
}

pub enum Greeting {
    Hello(Box<Hello>),
    /// It has none of our levels.
    OtherRelease,
}

/// The levels come first and alone, so that any two releases can tell whether they can talk.
pub async fn greet(
    stream: &mut Box<dyn Stream>,
    levels: &RangeInclusive<Level>,
    hello: &Hello,
) -> io::Result<Greeting> {
    let mut buffer = Vec::new();
    frame(levels, &mut buffer);
    frame(hello, &mut buffer);
    stream.write_all(&buffer).await?;
    stream.flush().await?;
    buffer.clear();
    let theirs: RangeInclusive<Level> = read_frame(stream, &mut buffer).await?;
    if theirs.start() > levels.end() || levels.start() > theirs.end() {
        return Ok(Greeting::OtherRelease);
    }
    Ok(Greeting::Hello(read_frame(stream, &mut buffer).await?))
}
