//! Address space from the system, and advice on how to back it.

use std::alloc::{Layout, handle_alloc_error};
use std::num::NonZeroUsize;
use std::ptr::{self, NonNull};

use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};

/// Address space is mapped at least this much at a time, and kept until the heap is dropped.
pub(super) const CHUNK: usize = 16 << 20;

/// Unmapped when this is dropped, so it must outlive every use of its memory.
#[derive(Default)]
pub(super) struct Mappings(Vec<(usize, usize)>);

impl Mappings {
    /// The address of `len` new bytes, which become resident as they are touched.
    pub fn map(&mut self, len: usize) -> usize {
        let length = NonZeroUsize::new(len).expect("not zero");
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        let flags = MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE;
        // SAFETY: a new mapping at an address of the kernel's choosing disturbs no other.
        let mapping = unsafe { mmap_anonymous(None, length, protection, flags) };
        let mapping = mapping.unwrap_or_else(|_| handle_alloc_error(Layout::new::<[u8; CHUNK]>()));
        let start = mapping.as_ptr().expose_provenance();
        self.0.push((start, len));
        start
    }
}

impl Drop for Mappings {
    fn drop(&mut self) {
        for &(start, len) in &self.0 {
            // SAFETY: the heap that owns these is dropped only after its last item.
            let _ = unsafe { munmap(pointer(start), len) };
        }
    }
}

fn pointer(address: usize) -> NonNull<std::ffi::c_void> {
    NonNull::new(ptr::with_exposed_provenance_mut(address)).expect("a mapped address")
}

/// # Safety
/// The range must be mapped, and its contents not needed if `advice` discards them.
pub(super) unsafe fn advise(start: usize, len: usize, advice: MmapAdvise) {
    // SAFETY: left to the caller. Advice that is not taken costs only memory or speed.
    let _ = unsafe { madvise(pointer(start), len, advice) };
}

/// Tells AddressSanitizer whether the range may be touched, since it takes all of a mapping to be in
/// use. It does nothing in any build but the fuzzer's.
#[inline(always)]
pub(super) fn mark_usable(start: usize, len: usize, is_usable: bool) {
    #[cfg(address_sanitizer)]
    {
        unsafe extern "C" {
            safe fn __asan_poison_memory_region(start: usize, len: usize);
            safe fn __asan_unpoison_memory_region(start: usize, len: usize);
        }
        match is_usable {
            true => __asan_unpoison_memory_region(start, len),
            false => __asan_poison_memory_region(start, len),
        }
    }
    let _ = (start, len, is_usable);
}

/// Huge pages make a large data set cheaper to fill and to read, but round a small one up by
/// many megabytes. Only Linux has them, and its switch is for the whole process.
pub fn allow_huge_pages(allowed: bool) {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_thp_disable(!allowed);
    let _ = allowed;
}
