//! Buffers that a worker's connections pass around.
//!
//! A connection holds one only while it has bytes to keep, so idle connections cost next to
//! nothing, and busy ones reuse memory that is still in the processor's cache.

use std::cell::RefCell;
use std::ops::RangeInclusive;

pub const SIZE: usize = 64 * 1024;
const REUSABLE: RangeInclusive<usize> = SIZE..=4 * SIZE;
const MAX_SPARE: usize = 4;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub fn take() -> Vec<u8> {
    let spare = SPARE.with_borrow_mut(Vec::pop);
    spare.unwrap_or_else(|| Vec::with_capacity(SIZE))
}

pub fn give_back(mut buffer: Vec<u8>) {
    buffer.clear();
    SPARE.with_borrow_mut(|spare| {
        if spare.len() < MAX_SPARE && REUSABLE.contains(&buffer.capacity()) {
            spare.push(buffer);
        }
    });
}

/// Makes room in `buffer` for a good-sized read.
pub fn widen(buffer: &mut Vec<u8>) {
    if buffer.capacity() < SIZE {
        let kept = std::mem::replace(buffer, take());
        buffer.extend_from_slice(&kept);
    }
    buffer.reserve(SIZE / 2);
}

/// Before a wait: swaps a mostly empty `buffer` for one that just fits its bytes. Returns about
/// how much of it is resident.
pub fn narrow(buffer: &mut Vec<u8>) -> usize {
    if buffer.capacity() >= SIZE && buffer.len() < buffer.capacity() / 8 {
        let kept = buffer.to_vec();
        give_back(std::mem::replace(buffer, kept));
    }
    buffer.capacity().min(buffer.len() + SIZE)
}
