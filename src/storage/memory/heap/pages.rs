//! The free pages that slabs draw on.

use std::ops::Range;

use nix::sys::mman::MmapAdvise;
use parking_lot::Mutex;

use super::classes::{MAX_PAGE, MIN_PAGE};
use super::system::{CHUNK, Mappings, advise};

/// Free pages of one size stay resident up to this many bytes, to save faulting them in again.
const KEPT_WARM: usize = 512 << 10;
const SIZES: usize = (MAX_PAGE / MIN_PAGE).ilog2() as usize + 1;

#[derive(Default)]
pub(super) struct Pages([Mutex<Pool>; SIZES]);

/// The addresses of the free pages of one size.
#[derive(Default)]
struct Pool {
    warm: Vec<usize>,
    cold: Vec<usize>,
    untouched: Range<usize>,
    mappings: Mappings,
}

impl Pages {
    fn pool(&self, size: usize) -> &Mutex<Pool> {
        &self.0[(size / MIN_PAGE).ilog2() as usize]
    }

    /// The address of `size` writable bytes, aligned to `size`, that nothing else uses.
    pub fn take(&self, size: usize) -> usize {
        let mut pool = self.pool(size).lock();
        if let Some(page) = pool.warm.pop().or_else(|| pool.cold.pop()) {
            return page;
        }
        if pool.untouched.is_empty() {
            pool.untouched = map_chunk(&mut pool.mappings);
        }
        pool.untouched.start += size;
        pool.untouched.start - size
    }

    /// # Safety
    /// `page` must have come from `take(size)`, and must not be used again.
    pub unsafe fn give_back(&self, page: usize, size: usize) {
        let mut pool = self.pool(size).lock();
        if pool.warm.len() * size < KEPT_WARM {
            return pool.warm.push(page);
        }
        // SAFETY: the caller has given up the page's contents, and the first advice changes none.
        unsafe {
            // Or the kernel would fill the hole again to make a huge page.
            #[cfg(target_os = "linux")]
            advise(page / CHUNK * CHUNK, CHUNK, MmapAdvise::MADV_NOHUGEPAGE);
            advise(page, size, MmapAdvise::MADV_DONTNEED);
        }
        pool.cold.push(page);
    }
}

fn map_chunk(mappings: &mut Mappings) -> Range<usize> {
    // Twice the size, so that an aligned chunk lies within it. The rest is never touched.
    let start = mappings.map(2 * CHUNK).next_multiple_of(CHUNK);
    #[cfg(target_os = "linux")]
    // SAFETY: this advice changes no contents.
    unsafe {
        advise(start, CHUNK, MmapAdvise::MADV_HUGEPAGE);
    }
    start..start + CHUNK
}
