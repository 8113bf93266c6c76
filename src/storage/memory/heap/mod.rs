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
mod system;

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

pub(super) use classes::{ALIGN, KEY_OFFSET};
use classes::{CLASSES, COUNT, OWNER_OFFSET, STRIPE_OFFSET};
use slab::Slab;
pub use system::allow_huge_pages;

use crate::storage::stripes::{self, Striped};

/// Holes are tolerated while compacting would free less than this share of all pages, or this
/// many bytes.
const TOLERATED_SHARE: usize = 16;
const TOLERATED_BYTES: usize = 1 << 20;
const RELEASE_AFTER: usize = 2 << 20;
/// Workers share the slabs of larger slots, as each slab can keep a page nearly empty.
const STRIPED_UP_TO: usize = 512;
/// A large item follows the address of its heap.
const LARGE_PREFIX: usize = ALIGN;

/// One node's heap.
///
/// An item is one word, with no room to say where it came from. So each page and each large block
/// holds a counted reference to its heap, which also keeps the heap alive for as long as its items.
pub struct Heap {
    /// Each worker fills pages of its own with small items.
    slabs: Striped<[Mutex<Slab>; COUNT]>,
    /// Only this many of the stripes have ever had a page.
    stripes_used: AtomicUsize,
    pages: pages::Pages,
    large: large::Blocks,
    /// How much it has grown since [`Heap::take_growth`] was last called.
    growth: AtomicUsize,
    abandoned: AtomicUsize,
}

/// The memory that an allocation of `len` bytes takes.
#[inline]
pub(super) fn size_for(len: usize) -> usize {
    match classes::index_for(len) {
        Some(index) => CLASSES[index].slot,
        None => large::size_for(LARGE_PREFIX + len),
    }
}

/// # Safety
/// `start` must have come from [`Heap::allocate`] with a length of the same [`size_for`] as `len`,
/// and must not be used again.
#[inline]
pub(super) unsafe fn free(start: *mut u8, len: usize) {
    // SAFETY: the same size leads to the same slab or large block, and so to where `allocate` put
    // the heap's reference. That is given up only together with the page or block.
    unsafe {
        let Some(index) = classes::index_for(len) else {
            let block = start.addr() - LARGE_PREFIX;
            let heap = Arc::from_raw(owner_at(block).read());
            return heap.large.give_back(block, LARGE_PREFIX + len);
        };
        let class = &CLASSES[index];
        let page = start.addr() & !(class.page - 1);
        let heap = owner_at(page + OWNER_OFFSET).read();
        let stripe = usize::from(stripe_of(page).read());
        let is_empty = (&(*heap).slabs)[stripe][index]
            .lock()
            .free_slot(class, start);
        if is_empty {
            release_page(page, class.page);
        }
    }
}

fn owner_at(address: usize) -> *mut *const Heap {
    ptr::with_exposed_provenance_mut(address)
}

fn stripe_of(page: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(page + STRIPE_OFFSET)
}

/// # Safety
/// The page must be empty, and no longer its slab's.
unsafe fn release_page(page: usize, size: usize) {
    // SAFETY: `allocate` left a counted reference there, and nothing else refers to the page.
    unsafe {
        let heap = Arc::from_raw(owner_at(page + OWNER_OFFSET).read());
        heap.pages.give_back(page, size);
    }
}

impl Heap {
    pub fn new() -> Arc<Heap> {
        Arc::new(Heap {
            slabs: Striped::new(|| std::array::from_fn(|_| Default::default())),
            stripes_used: 0.into(),
            pages: Default::default(),
            large: Default::default(),
            growth: 0.into(),
            abandoned: 0.into(),
        })
    }

    /// `size_for(len)` bytes, aligned to [`ALIGN`], with `key` in place. Until they are freed,
    /// another thread may read the key and its length at any time.
    #[inline]
    pub(super) fn allocate(self: &Arc<Heap>, len: usize, key: &[u8]) -> *mut u8 {
        let key_len = u8::try_from(key.len()).expect("a short key");
        assert!(key_len > 0 && KEY_OFFSET + key.len() < len);
        // SAFETY: `start` has `len` bytes, which was just checked to be enough.
        let write_key = |start: *mut u8| unsafe {
            start.add(KEY_OFFSET).write(key_len);
            (start.add(KEY_OFFSET + 1)).copy_from_nonoverlapping(key.as_ptr(), key.len());
            start
        };
        // SAFETY: the address is aligned, and lies in memory that was just taken.
        let claim = |address| unsafe { owner_at(address).write(Arc::into_raw(self.clone())) };
        if let Some(index) = classes::index_for(len) {
            let class = &CLASSES[index];
            let stripe = stripes::current() * usize::from(class.slot <= STRIPED_UP_TO);
            let mut slab = self.slabs[stripe][index].lock();
            if slab.is_full() {
                let page = self.pages.take(class.page);
                claim(page + OWNER_OFFSET);
                // SAFETY: the page is fresh, and of the class's size.
                unsafe {
                    stripe_of(page).write(stripe as u8);
                    slab.add_page(class, page);
                }
                self.stripes_used.fetch_max(stripe + 1, Relaxed);
                self.growth.fetch_add(class.page, Relaxed);
            }
            return write_key(slab.take_slot(class));
        }
        self.growth.fetch_add(len, Relaxed);
        let block = self.large.take(LARGE_PREFIX + len);
        claim(block);
        write_key(ptr::with_exposed_provenance_mut(block + LARGE_PREFIX))
    }

    /// How many bytes the heap has grown by since the last call. Writers that compact as much again
    /// keep it from growing while it is full of holes.
    #[inline]
    pub fn take_growth(&self) -> usize {
        match self.growth.load(Relaxed) {
            0 => 0,
            _ => self.growth.swap(0, Relaxed),
        }
    }

    /// The bytes in slots that are waiting for an item.
    pub fn hole_bytes(&self) -> usize {
        let holes = |(_, slab, class): Shelf| slab.lock().free_slots() * class.slot;
        self.shelves().map(holes).sum()
    }

    fn shelves(&self) -> impl Iterator<Item = Shelf<'_>> {
        (0..self.stripes_used.load(Relaxed)).flat_map(move |stripe| {
            let slabs = self.slabs[stripe].iter().zip(&CLASSES);
            slabs.map(move |(slab, class)| (stripe, slab, class))
        })
    }

    /// Returns what tables, buffers and large items have freed, which would otherwise wait until
    /// their allocators are next busy.
    pub fn release_free_memory(&self) {
        self.large.cool_to(0);
        mimalloc::collect(true);
    }

    /// Notes memory freed in a size that will not be asked for again. Tables all outgrow a size at
    /// about the same time, which would otherwise leave a twentieth of the data set lying unused.
    #[cold]
    pub(super) fn note_abandoned(&self, bytes: usize) {
        if self.abandoned.fetch_add(bytes, Relaxed) >= RELEASE_AFTER {
            self.abandoned.store(0, Relaxed);
            self.release_free_memory();
        }
    }

    /// Picks a sparse page to empty, unless there are too few holes to be worth it.
    pub fn begin_evacuation(&self) -> Option<Evacuation<'_>> {
        let (mut total, mut spare, mut worst, mut spare_in_worst) = (0, 0, None, 0);
        for shelf @ (_, slab, class) in self.shelves() {
            let slab = slab.lock();
            let spare_here = slab.spare_pages(class) * class.page;
            total += slab.pages() * class.page;
            spare += spare_here;
            if spare_here > spare_in_worst {
                (worst, spare_in_worst) = (Some(shelf), spare_here);
            }
        }
        if spare <= TOLERATED_BYTES.max(total / TOLERATED_SHARE) {
            return None;
        }
        let (stripe, slab, class) = worst?;
        let page = slab.lock().close_sparse_page(class)?;
        Some(Evacuation {
            stripe,
            slab,
            class,
            page,
        })
    }
}

/// A slab, with its stripe and its size of slot.
type Shelf<'a> = (usize, &'a Mutex<Slab>, &'static classes::Class);

/// A page that takes no new items while its own are moved out.
pub struct Evacuation<'a> {
    stripe: usize,
    slab: &'a Mutex<Slab>,
    class: &'static classes::Class,
    page: usize,
}

impl Evacuation<'_> {
    /// Calls `visit` with the address and key of each item that was in the page.
    pub fn for_each_item(&self, mut visit: impl FnMut(usize, &[u8])) {
        let (mut keys, mut items) = (Vec::new(), Vec::new());
        let slab = self.slab.lock();
        // SAFETY: the page is this slab's, and stays closed until `self` is finished.
        for (address, key) in unsafe { slab.keys(self.class, self.page) } {
            items.push((address, keys.len()..keys.len() + key.len()));
            keys.extend_from_slice(key);
        }
        // `visit` locks a partition, which comes before a slab in the lock order.
        drop(slab);
        // The items are to fill the holes of this page's own slab.
        stripes::on_stripe(self.stripe, || {
            for (address, key) in items {
                visit(address, &keys[key]);
            }
        });
    }

    /// Returns the bytes freed, which is 0 if any item is still in the page.
    pub fn finish(self) -> usize {
        // SAFETY: the page is this slab's and closed, and `self` is used up.
        if !unsafe { self.slab.lock().reopen(self.class, self.page) } {
            return 0;
        }
        // SAFETY: the slab has just let go of it.
        unsafe { release_page(self.page, self.class.page) };
        self.class.page
    }
}
