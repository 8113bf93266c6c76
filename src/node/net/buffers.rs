//! Buffers that a worker's connections pass around.
//!
//! A connection holds one only while it has bytes to keep, so idle connections cost next to
//! nothing, and busy ones reuse memory that is still in the processor's cache.

use std::cell::RefCell;
use std::ops::RangeInclusive;

pub const SIZE: usize = 64 * 1024;
pub const LARGEST_SHARED: usize = 4 * SIZE;
const REUSABLE: RangeInclusive<usize> = SIZE..=LARGEST_SHARED;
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

/// Makes room in `buffer` for a good-sized read. Few requests are longer than `usual_limit`.
pub fn widen(buffer: &mut Vec<u8>, usual_limit: usize) {
    if buffer.capacity() < SIZE {
        let kept = std::mem::replace(buffer, take());
        buffer.extend_from_slice(&kept);
    }
    // Growing copies the buffer, so the last and largest doublings are made in one step. The pages
    // that are never filled take no memory.
    let (len, needed) = (buffer.len(), buffer.len() + SIZE / 2);
    if needed > buffer.capacity() && (usual_limit / 4..usual_limit).contains(&needed) {
        buffer.reserve_exact(usual_limit - len);
    }
    buffer.reserve(SIZE / 2);
}

/// Swaps a mostly empty `buffer` for one that just fits its bytes, as a connection does before it
/// waits. Returns about how much of the buffer is resident.
pub fn narrow(buffer: &mut Vec<u8>) -> usize {
    if buffer.capacity() >= SIZE && buffer.len() < buffer.capacity() / 8 {
        let kept = buffer.to_vec();
        give_back(std::mem::replace(buffer, kept));
    }
    buffer.capacity().min(buffer.len() + SIZE)
}
