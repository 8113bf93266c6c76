//! The types that `openraft` is given.

use bytes::Bytes;
use openraft::impls::leader_id_adv::LeaderId;
use openraft::impls::{EmptyNode, TokioRuntime};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf};
use openraft::{LogId, Membership, StoredMembership};
use openraft_rt::deterministic_rng::DeterministicRng;

use crate::cluster::catalog::CopyId;
use crate::cluster::command::{Applied, Proposal, decode, encode};

/// Its timeouts are drawn from a seed, so that a simulation can be repeated.
pub type Runtime = DeterministicRng<TokioRuntime>;

openraft::declare_raft_types!(
    pub Types:
        D = Proposal,
        R = Applied,
        NodeId = CopyId,
        Node = EmptyNode,
        AsyncRuntime = Runtime,
);

/// The last entry that a copy has applied, and the members then.
pub type Position = SnapshotMetaOf<Types>;

pub fn read_position(stored: &[u8]) -> Position {
    let stored = Some(stored).filter(|stored| !stored.is_empty());
    let (last_log_id, last_membership) = stored.map(decode).unwrap_or_default();
    Position {
        last_log_id,
        last_membership,
    }
}

pub fn write_position(position: &Position) -> Bytes {
    encode(&(&position.last_log_id, &position.last_membership)).into()
}

/// Of a group's seed. No log has that entry, so each other copy begins with a snapshot.
pub fn first_position(voters: &[CopyId]) -> Bytes {
    let first: LogIdOf<Types> = LogId::new(
        LeaderId {
            term: 0,
            node_id: CopyId::default(),
        },
        0,
    );
    let members = Membership::new_with_defaults(vec![voters.iter().copied().collect()], []);
    write_position(&Position {
        last_log_id: Some(first),
        last_membership: StoredMembership::new(Some(first), members),
    })
}
