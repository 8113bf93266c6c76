//! Bounds the memory that reads, checkpoints and merges of large values take together.
//!
//! Each holds one pass at most, and none waits here with a partition locked. So whoever waits is
//! let in.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

const MAX_BYTES: u64 = 64 << 20;
/// A value being read is in its stored block, in that block decompressed, and in the reader's copy.
const COPIES: u64 = 3;
/// The allocator would keep this much for a while, beside what the next holder takes.
const WORTH_RETURNING: u64 = MAX_BYTES / 4;

#[derive(Default)]
pub struct Gate {
    taken: Mutex<u64>,
    freed: Condvar,
}

pub struct Pass {
    gate: Arc<Gate>,
    bytes: u64,
}

impl Gate {
    /// Waits for room to read a value of this length. One that needs all the room is read alone.
    pub fn enter(self: &Arc<Gate>, len: u64) -> Pass {
        let bytes = (len * COPIES).min(MAX_BYTES);
        let mut taken = self.taken.lock();
        (self.freed).wait_while(&mut taken, |taken| *taken + bytes > MAX_BYTES);
        *taken += bytes;
        let gate = self.clone();
        Pass { gate, bytes }
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        if self.bytes >= WORTH_RETURNING {
            mimalloc::collect(true);
        }
        *self.gate.taken.lock() -= self.bytes;
        self.gate.freed.notify_all();
    }
}
