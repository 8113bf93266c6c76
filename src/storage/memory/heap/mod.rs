//! Where items live: pages of equal slots, which can be emptied and given back.
//!
//! A general allocator cannot move what it has handed out, so when value sizes shift, a few
//! survivors pin its pages and resident memory drifts far above the limit. Here a slot holds its
//! item's key at a fixed offset, written once under the slab's lock. An [`Evacuation`] can so
//! list a sparse page's keys, and the engine then moves each item under its partition's lock.
//! Items too large for a slot have pages of their own, and never need to move.
#![allow(unsafe_code)]

mod classes;
mod large;
mod pages;
mod slab;

use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use classes::{CLASSES, COUNT};
pub(super) use pages::note_abandoned;
pub use pages::{allow_huge_pages, release_free_memory};
use slab::{PAGE_HEADER_LEN, Slab};

pub(super) const ALIGN: usize = 16;
/// Where a slot has the key's length in one byte, and then the key. A free slot has length 0.
pub(super) const KEY_OFFSET: usize = 21;

/// Holes are tolerated while compacting would free less than this share of all pages, or this
/// many bytes.
const TOLERATED_SHARE: usize = 16;
const TOLERATED_BYTES: usize = 1 << 20;

/// Aligned so that two slabs' locks never share a cache line.
#[repr(align(64))]
struct Locked(Mutex<Slab>);

static SLABS: [Locked; COUNT] = [const { Locked(Mutex::new(Slab::EMPTY)) }; COUNT];

/// How much the heap has grown since [`take_growth`] was last called.
static GROWTH: AtomicUsize = AtomicUsize::new(0);

/// The memory that an allocation of `len` bytes takes.
#[inline]
pub(super) fn size_for(len: usize) -> usize {
    match classes::index_for(len) {
        Some(index) => CLASSES[index].slot,
        None => large::size_for(len),
    }
}

/// `size_for(len)` bytes, aligned to [`ALIGN`], with `key` in place. Until they are freed,
/// another thread may read the key and its length at any time.
#[inline]
pub(super) fn allocate(len: usize, key: &[u8]) -> *mut u8 {
    let key_len = u8::try_from(key.len()).expect("a short key");
    assert!(key_len > 0 && KEY_OFFSET + key.len() < len);
    // SAFETY: `start` has `len` bytes, which was just checked to be enough.
    let write_key = |start: *mut u8| unsafe {
        start.add(KEY_OFFSET).write(key_len);
        (start.add(KEY_OFFSET + 1)).copy_from_nonoverlapping(key.as_ptr(), key.len());
        start
    };
    if let Some(index) = classes::index_for(len) {
        let mut slab = SLABS[index].0.lock();
        if slab.is_full() {
            slab.add_page(&CLASSES[index]);
            GROWTH.fetch_add(CLASSES[index].page, Relaxed);
        }
        return write_key(slab.take_slot(&CLASSES[index]));
    }
    GROWTH.fetch_add(len, Relaxed);
    write_key(ptr::with_exposed_provenance_mut(large::take(len)))
}

/// # Safety
/// `start` must have come from [`allocate`] with a length of the same [`size_for`] as `len`, and
/// must not be used again.
#[inline]
pub(super) unsafe fn free(start: *mut u8, len: usize) {
    // SAFETY: the same size leads to the same slab, or the same large block.
    unsafe {
        match classes::index_for(len) {
            Some(index) => SLABS[index].0.lock().free_slot(&CLASSES[index], start),
            None => large::give_back(start.addr(), len),
        }
    }
}

/// How many bytes the heap has grown by since the last call. Writers that compact as much again
/// keep it from growing while it is full of holes.
#[inline]
pub fn take_growth() -> usize {
    match GROWTH.load(Relaxed) {
        0 => 0,
        _ => GROWTH.swap(0, Relaxed),
    }
}

/// The bytes in slots that are waiting for an item.
pub fn hole_bytes() -> usize {
    let slabs = SLABS.iter().zip(&CLASSES);
    let holes = slabs.map(|(slab, class)| slab.0.lock().free_slots() * class.slot);
    holes.sum()
}

/// A page that takes no new items while its own are moved out.
pub struct Evacuation {
    class: usize,
    page: usize,
}

impl Evacuation {
    /// Picks a sparse page, unless there are too few holes to be worth it.
    pub fn begin() -> Option<Evacuation> {
        let (mut total, mut spare, mut worst) = (0, 0, (0, 0));
        for (index, class) in CLASSES.iter().enumerate() {
            let slab = SLABS[index].0.lock();
            let spare_here = slab.spare_pages(class) * class.page;
            total += slab.pages() * class.page;
            spare += spare_here;
            worst = worst.max((spare_here, index));
        }
        if spare <= TOLERATED_BYTES.max(total / TOLERATED_SHARE) {
            return None;
        }
        let class = worst.1;
        let page = SLABS[class].0.lock().close_sparse_page(&CLASSES[class])?;
        Some(Evacuation { class, page })
    }

    /// Calls `visit` with the address and key of each item that was in the page.
    pub fn for_each_item(&self, mut visit: impl FnMut(usize, &[u8])) {
        let (mut keys, mut items) = (Vec::new(), Vec::new());
        let slab = SLABS[self.class].0.lock();
        // SAFETY: the page is this slab's, and stays closed until `self` is dropped.
        for (address, key) in unsafe { slab.keys(&CLASSES[self.class], self.page) } {
            items.push((address, keys.len()..keys.len() + key.len()));
            keys.extend_from_slice(key);
        }
        // `visit` locks a partition, which comes before a slab in the lock order.
        drop(slab);
        for (address, key) in items {
            visit(address, &keys[key]);
        }
    }

    /// Returns the bytes freed, which is 0 if any item is still in the page.
    pub fn finish(self) -> usize {
        let class = &CLASSES[self.class];
        // SAFETY: the page is this slab's and closed, and `self` is used up.
        let was_empty = unsafe { SLABS[self.class].0.lock().reopen(class, self.page) };
        if was_empty { class.page } else { 0 }
    }
}
