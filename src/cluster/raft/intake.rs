//! Receiving a snapshot.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cluster::copy::{Piece, Staging};
use crate::cluster::host::Host;

/// After this long with no piece, the sender is taken to have gone.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// The one snapshot that a copy is receiving. A new one takes its place.
#[derive(Default)]
pub struct Intake(Mutex<Option<Transfer>>);

struct Transfer {
    number: u64,
    /// `None` while a piece is being added.
    staging: Option<Staging>,
    bytes: u64,
    last_piece: Instant,
}

impl Intake {
    pub fn begin(&self, number: u64, staging: Staging) {
        let (staging, last_piece) = (Some(staging), Instant::now());
        *self.0.lock() = Some(Transfer {
            number,
            staging,
            bytes: 0,
            last_piece,
        });
    }

    pub async fn add(&self, number: u64, piece: Piece, host: &Arc<dyn Host>) -> Option<()> {
        let (size, mut staging) = (piece.size(), self.with(number, |it| it.staging.take())??);
        let staging = host
            .blocking(move || staging.add(&piece).map(|()| staging))
            .await
            .ok()?;
        self.with(number, |transfer| {
            transfer.staging = Some(staging);
            (transfer.bytes, transfer.last_piece) = (transfer.bytes + size as u64, Instant::now());
        })
    }

    pub fn finish(&self, number: u64) -> Option<Staging> {
        self.0.lock().take_if(|it| it.number == number)?.staging
    }

    /// How many bytes have arrived. It gives up on a transfer that has stopped.
    pub fn progress(&self) -> Option<u64> {
        let mut transfer = self.0.lock();
        transfer.take_if(|it| it.last_piece.elapsed() > LONGEST_PAUSE);
        transfer.as_ref().map(|it| it.bytes)
    }

    fn with<T>(&self, number: u64, change: impl FnOnce(&mut Transfer) -> T) -> Option<T> {
        self.0
            .lock()
            .as_mut()
            .filter(|it| it.number == number)
            .map(change)
    }
}
