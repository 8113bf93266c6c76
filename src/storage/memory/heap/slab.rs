//! The pages of one slot size.
//!
//! Invariant: every page address in a slab, and the page of every slot that it has handed out,
//! starts with a valid [`Page`] that is touched only through that slab.

use std::{ptr, slice};

use super::classes::{Class, KEY_OFFSET, PAGE_HEADER_LEN, STRIPE_OFFSET};
use super::system::mark_usable;

const _: () = assert!(size_of::<Page>() <= STRIPE_OFFSET);
/// How many pages are compared in looking for a sparse one.
const CANDIDATES: usize = 32;

struct Page {
    live: u32,
    /// How many slots have ever been used. The rest have not been touched.
    reached: u32,
    /// The offset of a freed slot, which starts with the offset of the next; 0 for none.
    first_free: u32,
    /// Its index in `Slab::open`, while it is there.
    place: u32,
    is_closed: bool,
}

#[derive(Default)]
pub struct Slab {
    /// The pages that have a free slot and are not closed. The last is filled first.
    open: Vec<usize>,
    /// In the open pages.
    free_slots: usize,
    pages: usize,
}

impl Slab {
    pub fn pages(&self) -> usize {
        self.pages
    }

    pub fn free_slots(&self) -> usize {
        self.free_slots
    }

    /// How many pages perfect packing would free.
    pub fn spare_pages(&self, class: &Class) -> usize {
        self.free_slots / class.slots_per_page
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.open.is_empty()
    }

    /// # Safety
    /// `address` must be a page of the class's size and alignment that nothing else uses.
    #[cold]
    pub unsafe fn add_page(&mut self, class: &Class, address: usize) {
        let page = Page {
            live: 0,
            reached: 0,
            first_free: 0,
            place: 0,
            is_closed: false,
        };
        // SAFETY: the page is fresh, aligned and larger than its header.
        unsafe { at::<Page>(address).write(page) };
        mark_usable(
            address + PAGE_HEADER_LEN,
            class.page - PAGE_HEADER_LEN,
            false,
        );
        self.pages += 1;
        self.list(class, address);
    }

    #[inline]
    pub fn take_slot(&mut self, class: &Class) -> *mut u8 {
        let address = *self.open.last().expect("an open page");
        let page = self.page(address);
        let mut offset = page.first_free as usize;
        if offset == 0 {
            offset = PAGE_HEADER_LEN + page.reached as usize * class.slot;
            page.reached += 1;
        } else {
            // SAFETY: `free_slot` wrote a link at the start of this aligned slot.
            page.first_free = unsafe { at::<u32>(address + offset).read() };
        }
        page.live += 1;
        if page.live as usize == class.slots_per_page {
            self.open.pop();
        }
        self.free_slots -= 1;
        mark_usable(address + offset, class.slot, true);
        at(address + offset)
    }

    /// Returns whether that emptied the slot's page, which is then no longer this slab's.
    ///
    /// # Safety
    /// `slot` must have come from this slab's `take_slot`, and must not be used again.
    #[inline]
    pub unsafe fn free_slot(&mut self, class: &Class, slot: *mut u8) -> bool {
        let address = slot.addr() & !(class.page - 1);
        let page = self.page(address);
        // SAFETY: the slot is ours again, aligned, and longer than `KEY_OFFSET`.
        unsafe {
            slot.cast::<u32>().write(page.first_free);
            slot.add(KEY_OFFSET).write(0);
        }
        // Its link and its key's length are still read.
        mark_usable(
            slot.addr() + KEY_OFFSET + 1,
            class.slot - KEY_OFFSET - 1,
            false,
        );
        page.first_free = (slot.addr() - address) as u32;
        page.live -= 1;
        match page.live as usize {
            _ if page.is_closed => {}
            live if live + 1 == class.slots_per_page => self.list(class, address),
            0 => {
                self.free_slots += 1;
                self.unlist(class, address);
                self.pages -= 1;
                return true;
            }
            _ => self.free_slots += 1,
        }
        false
    }

    /// Stops allocating from a sparse page whose items fit in the other pages' holes.
    pub fn close_sparse_page(&mut self, class: &Class) -> Option<usize> {
        if self.spare_pages(class) == 0 {
            return None;
        }
        let candidates = [(); CANDIDATES].map(|()| self.open[fastrand::usize(..self.open.len())]);
        let address = candidates.into_iter().min_by_key(|&a| self.page(a).live)?;
        self.unlist(class, address);
        self.page(address).is_closed = true;
        Some(address)
    }

    /// The address and key of each item in a page.
    ///
    /// # Safety
    /// `address` must be a closed page of this slab.
    pub unsafe fn keys(
        &self,
        class: &Class,
        address: usize,
    ) -> impl Iterator<Item = (usize, &[u8])> {
        // SAFETY: a closed page is not discarded, and `&self` rules out changes to its header.
        let reached = unsafe { at::<Page>(address).read() }.reached as usize;
        let slots = (0..reached).map(move |n| address + PAGE_HEADER_LEN + n * class.slot);
        slots.filter_map(|slot| {
            // SAFETY: a reached slot has a key or a zero length, and either is written only
            // while the slab is borrowed mutably.
            let key = unsafe {
                let len = at::<u8>(slot + KEY_OFFSET);
                slice::from_raw_parts(len.add(1), len.read().into())
            };
            (!key.is_empty()).then_some((slot, key))
        })
    }

    /// Puts a closed page back in use, or lets go of it and returns true if it is empty.
    ///
    /// # Safety
    /// `address` must be a closed page of this slab.
    pub unsafe fn reopen(&mut self, class: &Class, address: usize) -> bool {
        let page = self.page(address);
        page.is_closed = false;
        let is_empty = page.live == 0;
        if is_empty {
            self.pages -= 1;
        } else {
            self.list(class, address);
        }
        is_empty
    }

    fn list(&mut self, class: &Class, address: usize) {
        self.page(address).place = self.open.len() as u32;
        self.free_slots += class.slots_per_page - self.page(address).live as usize;
        self.open.push(address);
    }

    fn unlist(&mut self, class: &Class, address: usize) {
        let place = self.page(address).place;
        self.free_slots -= class.slots_per_page - self.page(address).live as usize;
        self.open.swap_remove(place as usize);
        if let Some(&moved) = self.open.get(place as usize) {
            self.page(moved).place = place;
        }
    }

    #[inline]
    fn page(&mut self, address: usize) -> &mut Page {
        // SAFETY: the module's invariant, and `&mut self` makes the reference unique.
        unsafe { &mut *at(address) }
    }
}

#[inline]
fn at<T>(address: usize) -> *mut T {
    ptr::with_exposed_provenance_mut(address)
}
