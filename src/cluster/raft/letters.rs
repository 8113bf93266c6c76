//! What the copies of a group send each other.

use futures_util::future::BoxFuture;
use openraft::raft::{
    AppendEntriesRequest, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::VoteOf;
use serde::{Deserialize, Serialize};

use super::types::Types;
use crate::cluster::catalog::{CopyId, GroupId};
use crate::cluster::copy::Piece;

#[derive(Clone, Serialize, Deserialize)]
pub enum Letter {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    TakeOver(TransferLeaderRequest<Types>),
    /// With a number that tells this snapshot from any other.
    Snapshot(u64, SnapshotStep),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum SnapshotStep {
    Begin,
    Add(Piece),
    Install(VoteOf<Types>),
}

#[derive(Serialize, Deserialize)]
pub enum Receipt {
    Appended(StreamAppendResult<Types>),
    Voted(VoteResponse<Types>),
    TookOver(TransferLeaderResponse<Types>),
    Staged,
    Installed(SnapshotResponse<Types>),
}

pub trait Courier: Send + Sync {
    /// `None` if there is no answer, whether or not it arrived.
    fn send(&self, group: GroupId, to: CopyId, letter: Letter) -> BoxFuture<'_, Option<Receipt>>;
}
