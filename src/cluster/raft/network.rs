//! Raft's calls to another copy, as letters.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, Stream, StreamExt, unfold};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::impls::EmptyNode;
use openraft::network::{RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::applier::Cargo;
use super::letters::{Courier, Letter, Receipt, SnapshotStep};
use super::types::Types;
use crate::cluster::catalog::{CopyId, GroupId};
use crate::cluster::copy::Source;
use crate::cluster::host::Host;

/// A node that has gone quiet is noticed much sooner. This is for one whose disk has stalled.
const LONGEST_CALL: Duration = Duration::from_secs(10);
const NOTICE_HELD: Duration = Duration::from_millis(10);

type Appended = Result<AppendResult<Types>, RPCError<Types>>;

#[derive(Clone)]
pub struct Network {
    pub group: GroupId,
    pub to: CopyId,
    pub courier: Arc<dyn Courier>,
    pub host: Arc<dyn Host>,
}

fn unreachable<E: From<Unreachable<Types>>>() -> E {
    Unreachable::from_string("no answer").into()
}

/// Raft follows each commit with a request that only tells of it. Under load the next entries do so
/// soon enough, which halves the messages.
fn without_needless_notices(
    requests: impl Stream<Item = AppendEntriesRequest<Types>> + Unpin,
) -> impl Stream<Item = AppendEntriesRequest<Types>> {
    // The first may be a heartbeat or a probe.
    unfold(
        (requests.fuse(), false),
        |(mut requests, may_hold)| async move {
            let mut request = requests.next().await?;
            let deadline = Instant::now() + NOTICE_HELD;
            while may_hold
                && request.entries.is_empty()
                && let Ok(Some(later)) = timeout_at(deadline, requests.next()).await
            {
                request = later;
            }
            Some((request, (requests, true)))
        },
    )
}

impl Network {
    async fn call(&self, letter: Letter) -> Option<Receipt> {
        (timeout(LONGEST_CALL, self.courier.send(self.group, self.to, letter)).await).ok()?
    }

    async fn ask_for_vote(&self, letter: Letter) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.call(letter).await {
            Some(Receipt::Voted(response)) => Ok(response),
            _ => Err(unreachable()),
        }
    }

    async fn send_snapshot(&self, vote: VoteOf<Types>, cargo: Cargo) -> Option<Receipt> {
        let Cargo::Live(machine) = cargo else {
            return None;
        };
        let number = fastrand::u64(..);
        let send = |step| {
            self.courier
                .send(self.group, self.to, Letter::Snapshot(number, step))
        };
        // Opening it takes a checkpoint, so the other copy has to answer first.
        send(SnapshotStep::Begin).await?;
        let mut source = self
            .host
            .blocking(move || Source::open(&machine))
            .await
            .ok()?;
        loop {
            let began = Instant::now();
            let piece;
            (piece, source) = self
                .host
                .blocking(move || (source.next_piece(), source))
                .await;
            let Some(piece) = piece.ok()? else { break };
            send(SnapshotStep::Add(piece)).await?;
            // Resting as long as a piece took leaves half of each resource to the clients.
            sleep(began.elapsed()).await;
        }
        // It may be the last to hold files that merges have replaced, and then deletes them.
        self.host.blocking(move || drop(source)).await;
        send(SnapshotStep::Install(vote)).await
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Network;

    async fn new_client(&mut self, to: CopyId, _: &EmptyNode) -> Network {
        Network { to, ..self.clone() }
    }
}

impl RaftNetworkV2<Types> for Network {
    type SnapshotData = Cargo;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Appended {
        match self.call(Letter::Append(request)).await {
            Some(Receipt::Appended(outcome)) => Ok(outcome.map_err(Into::into)),
            _ => Err(unreachable()),
        }
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<'s, Result<BoxStream<'s, Appended>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        stream_append_sequential(self, Box::pin(without_needless_notices(requests)), option)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(Letter::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(Letter::PreVote(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        match self.call(Letter::TakeOver(request)).await {
            Some(Receipt::TookOver(response)) => Ok(response),
            _ => Err(unreachable()),
        }
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Cargo>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            receipt = self.send_snapshot(vote, snapshot.snapshot) => match receipt {
                Some(Receipt::Installed(response)) => Ok(response),
                _ => Err(unreachable()),
            },
        }
    }
}
