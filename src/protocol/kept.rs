//! The rows that a view has kept of lapsed items, as a dump reads them and a restore adds them.

use serde::{Deserialize, Serialize};

use crate::cluster::Handle;
use crate::cluster::command::encode;
use crate::model::totals::{Groups, Rows, Since};
use crate::model::{Attempt, Halt, Key, Refusal, Ticket};

/// Of one request.
pub const MAX_ADDED_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct KeptPage {
    /// Its groups have all that had lapsed by then.
    pub as_of: Since,
    pub groups: Groups,
}

/// Gives the [`KeptPage`] that starts at the group `start`.
pub(super) fn read(handle: &mut Handle, view: &[u8], start: &[u8]) -> Attempt<Vec<u8>> {
    let (id, span) = (id_of(handle, view)?, start.to_vec()..Groups::all().end);
    let as_of = Since {
        time: handle.now(),
        horizon: handle.retention().horizon,
    };
    let groups = match span.is_empty() {
        true => Groups::default(),
        false => handle.read_view(id, &span, Rows::Kept)?.unwrap_or_default(),
    };
    Ok(encode(&KeptPage { as_of, groups }))
}

/// `groups` are as [`Groups::encode`] gives them. The answer is empty.
pub(super) fn add(handle: &mut Handle, view: &[u8], groups: &[u8]) -> Attempt<Vec<u8>> {
    let (id, key) = (
        id_of(handle, view)?,
        Key::new(view).expect("the packet has a key"),
    );
    handle.keep(key, id, groups).map(|()| Vec::new())
}

fn id_of(handle: &Handle, name: &[u8]) -> Attempt<u64> {
    if handle.must_not_wait() {
        return Err(Halt::Waits(Ticket::Disk));
    }
    handle.await_catalog()?;
    let view = handle
        .views()
        .into_iter()
        .find(|view| view.name.as_bytes() == name);
    Ok(view.ok_or(Refusal::NoSuchView)?.id)
}
