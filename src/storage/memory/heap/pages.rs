//! How memory comes from the system, and how it goes back.

use std::alloc::{Layout, handle_alloc_error};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous};
use parking_lot::Mutex;

use super::classes::{MAX_PAGE, MIN_PAGE};
use super::large;

/// Address space is mapped in aligned chunks of this size, and never unmapped.
pub(super) const CHUNK: usize = 16 << 20;
/// Free pages of one size stay resident up to this many bytes, to save faulting them in again.
const KEPT_WARM: usize = 512 << 10;
const RELEASE_AFTER: usize = 2 << 20;
const SIZES: usize = (MAX_PAGE / MIN_PAGE).ilog2() as usize + 1;

/// The addresses of the free pages of one size.
struct Pool {
    warm: Vec<usize>,
    cold: Vec<usize>,
    untouched: Range<usize>,
}

static POOLS: [Mutex<Pool>; SIZES] = [const {
    Mutex::new(Pool {
        warm: Vec::new(),
        cold: Vec::new(),
        untouched: 0..0,
    })
}; SIZES];

fn pool(size: usize) -> &'static Mutex<Pool> {
    &POOLS[(size / MIN_PAGE).ilog2() as usize]
}

/// The address of `size` writable bytes, aligned to `size`, that nothing else uses.
pub(super) fn take(size: usize) -> usize {
    let mut pool = pool(size).lock();
    pool.warm
        .pop()
        .or_else(|| pool.cold.pop())
        .unwrap_or_else(|| {
            if pool.untouched.is_empty() {
                pool.untouched = map_chunk();
            }
            pool.untouched.start += size;
            pool.untouched.start - size
        })
}

/// # Safety
/// `page` must have come from `take(size)`, and must not be used again.
pub(super) unsafe fn give_back(page: usize, size: usize) {
    let mut pool = pool(size).lock();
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

/// The address of `len` new bytes, which become resident as they are touched.
pub(super) fn map(len: usize) -> usize {
    let len = NonZeroUsize::new(len).expect("not zero");
    let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    let flags = MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE;
    // SAFETY: a new mapping at an address of the kernel's choosing disturbs no other.
    let mapping = unsafe { mmap_anonymous(None, len, protection, flags) };
    let mapping = mapping.unwrap_or_else(|_| handle_alloc_error(Layout::new::<[u8; CHUNK]>()));
    mapping.as_ptr().expose_provenance()
}

fn map_chunk() -> Range<usize> {
    // Twice the size, so that an aligned chunk lies within it. The rest is never touched.
    let start = map(2 * CHUNK).next_multiple_of(CHUNK);
    #[cfg(target_os = "linux")]
    // SAFETY: this advice changes no contents.
    unsafe {
        advise(start, CHUNK, MmapAdvise::MADV_HUGEPAGE);
    }
    start..start + CHUNK
}

/// # Safety
/// The range must be mapped, and its contents not needed if `advice` discards them.
pub(super) unsafe fn advise(start: usize, len: usize, advice: MmapAdvise) {
    let start = NonNull::new(ptr::with_exposed_provenance_mut(start)).expect("a mapped address");
    // SAFETY: left to the caller. Advice that is not taken costs only memory or speed.
    let _ = unsafe { madvise(start, len, advice) };
}

/// Huge pages make a large data set cheaper to fill and to read, but round a small one up by
/// many megabytes. They only exist on Linux.
pub fn allow_huge_pages(allowed: bool) {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(!allowed);
    let _ = allowed;
}

/// Returns what tables, buffers and large items have freed, which would otherwise wait until
/// their allocators are next busy.
pub fn release_free_memory() {
    large::cool_to(0);
    mimalloc::collect(true);
}

/// Notes memory freed in a size that will not be asked for again. Tables all outgrow a size at
/// about the same time, which would otherwise leave a twentieth of the data set lying unused.
pub(in crate::storage::memory) fn note_abandoned(bytes: usize) {
    static ABANDONED: AtomicUsize = AtomicUsize::new(0);
    if ABANDONED.fetch_add(bytes, Relaxed) >= RELEASE_AFTER {
        ABANDONED.store(0, Relaxed);
        release_free_memory();
    }
}
