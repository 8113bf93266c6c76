//! Items too large for a slot. Each has whole system pages to itself, which go back to the
//! system when it is freed, so one that lives long pins nothing but its own.
//!
//! A block starts a span of address space of the next power of two, whose rest is not resident.
//! Spans are reused rather than unmapped, since the kernel limits the number of mappings.

use std::collections::VecDeque;
use std::sync::LazyLock;

use nix::sys::mman::MmapAdvise;
use nix::unistd::{SysconfVar, sysconf};
use parking_lot::Mutex;

use super::system::{CHUNK, Mappings, advise, mark_usable};

/// The latest freed blocks stay resident up to this many bytes, to save faulting them in again.
const KEPT_WARM: usize = 4 << 20;

static SYSTEM_PAGE: LazyLock<usize> = LazyLock::new(|| {
    let size = sysconf(SysconfVar::PAGE_SIZE).ok().flatten();
    size.expect("the system has a page size") as usize
});

#[derive(Clone, Copy)]
struct Block {
    address: usize,
    size: usize,
}

#[derive(Default)]
pub(super) struct Blocks(Mutex<Pool>);

#[derive(Default)]
struct Pool {
    /// Oldest first.
    warm: VecDeque<Block>,
    warm_bytes: usize,
    /// The spans with nothing resident, by [`order`].
    cold: [Vec<usize>; u32::BITS as usize],
    mappings: Mappings,
}

pub(super) fn size_for(len: usize) -> usize {
    len.next_multiple_of(*SYSTEM_PAGE)
}

impl Blocks {
    /// The address of `size_for(len)` writable bytes that nothing else uses.
    pub fn take(&self, len: usize) -> usize {
        let size = size_for(len);
        let address = self.take_block(size);
        mark_usable(address, size, true);
        mark_usable(address + size, (1 << order(size)) - size, false);
        address
    }

    fn take_block(&self, size: usize) -> usize {
        let mut pool = self.0.lock();
        let Some(block) = pool.take_warm(size) else {
            return pool.take_cold(order(size));
        };
        drop(pool);
        if block.size > size {
            // SAFETY: the block has left the pool, and the caller gets only its first `size` bytes.
            unsafe { discard(block.address + size, block.size - size) };
        }
        block.address
    }

    /// # Safety
    /// `address` must have come from [`Blocks::take`] with a length of the same [`size_for`] as `len`, and
    /// must not be used again.
    pub unsafe fn give_back(&self, address: usize, len: usize) {
        let size = size_for(len);
        mark_usable(address, size, false);
        let mut pool = self.0.lock();
        pool.warm.push_back(Block { address, size });
        pool.warm_bytes += size;
        drop(pool);
        self.cool_to(KEPT_WARM);
    }

    /// Returns freed blocks to the system until at most `bytes` of them are resident.
    pub fn cool_to(&self, bytes: usize) {
        let mut pool = self.0.lock();
        while pool.warm_bytes > bytes
            && let Some(block) = pool.remove_warm(0)
        {
            drop(pool);
            // SAFETY: the block is free, and nobody can take it while it is in neither list.
            unsafe { discard(block.address, block.size) };
            pool = self.0.lock();
            pool.cold[order(block.size)].push(block.address);
        }
    }
}

impl Pool {
    /// The block nearest to `size` among those with its span.
    fn take_warm(&mut self, size: usize) -> Option<Block> {
        let blocks = self.warm.iter().enumerate();
        let fitting = blocks.filter(|(_, block)| order(block.size) == order(size));
        let (index, _) = fitting.min_by_key(|(_, block)| block.size.abs_diff(size))?;
        self.remove_warm(index)
    }

    fn remove_warm(&mut self, index: usize) -> Option<Block> {
        let block = self.warm.remove(index)?;
        self.warm_bytes -= block.size;
        Some(block)
    }

    fn take_cold(&mut self, order: usize) -> usize {
        let (spans, span) = (&mut self.cold[order], 1 << order);
        if spans.is_empty() {
            let len = CHUNK.max(span);
            let start = self.mappings.map(len);
            #[cfg(target_os = "linux")]
            // SAFETY: this advice changes no contents. A huge page would fill the spans' rests.
            unsafe {
                advise(start, len, MmapAdvise::MADV_NOHUGEPAGE);
            }
            spans.extend((start..start + len).step_by(span));
        }
        spans.pop().expect("just filled")
    }
}

/// The base-two logarithm of the span for a block of `size` bytes.
fn order(size: usize) -> usize {
    size.next_power_of_two().ilog2() as usize
}

/// # Safety
/// The range must be whole pages of a span, whose contents nobody needs.
unsafe fn discard(start: usize, len: usize) {
    // SAFETY: left to the caller.
    unsafe { advise(start, len, MmapAdvise::MADV_DONTNEED) };
}
