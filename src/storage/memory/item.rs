//! An item: one allocation behind one word.
//!
//! The allocation is a [`Header`], the key's length, the key, the value and, only if they are
//! not zero, the flags. The word holds its address and [`Key::HASH_BITS`] bits of the key's hash, so
//! a table can search and grow without reading items.
#![allow(unsafe_code)]

use std::num::NonZeroU64;
use std::{ptr, slice};

use super::heap::{self, ALIGN, KEY_OFFSET};
use crate::model::{Attributes, Expiry, Key};

/// Addresses have 48 bits, of which the alignment leaves the low four zero.
const ADDRESS_BITS: u32 = 44;
const _: () = assert!(ADDRESS_BITS + Key::HASH_BITS == u64::BITS);

const KEY_START: usize = KEY_OFFSET + 1;
const _: () = assert!(size_of::<Header>() == KEY_OFFSET);
const FLAGS_LEN: usize = size_of::<u32>();
const CACHE_LINE: usize = 64;

// The bits of `Header::state`.
const HITS: u8 = 0b111;
const FETCHED: u8 = 1 << 3;
const STALE: u8 = 1 << 4;
const LEASED: u8 = 1 << 5;
const HAS_FLAGS: u8 = 1 << 6;
const LAP: u8 = 1 << 7;

#[repr(C, packed)]
struct Header {
    cas: u64,
    expiry: Expiry,
    accessed: u32,
    value_len: u32,
    state: u8,
}

/// Names an item, as last written, without copying its key. Older versions compare less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    cas: u64,
    word: NonZeroU64,
}

impl Version {
    pub(super) fn hash(self) -> u32 {
        (self.word.get() >> ADDRESS_BITS) as u32
    }
}

/// Where an item was. It can outlive the partition's lock, as it is only ever prefetched.
#[derive(Clone, Copy)]
pub struct ItemHint(usize);

impl ItemHint {
    /// Starts loading as much as a typical event takes.
    #[inline]
    pub fn prefetch(self) {
        (0..3).for_each(|line| prefetch(self.0 + line * CACHE_LINE));
    }
}

/// Invariant: the word owns a live allocation whose first `self.len()` bytes are initialised
/// as the header describes.
pub struct Item(NonZeroU64);

impl Item {
    #[inline]
    pub fn new(key: Key, value: &[u8], attributes: Attributes, now: u32) -> Item {
        let len = len(key.bytes().len(), value.len(), attributes.flags != 0);
        let mut item = Item::allocate(len, key.bytes(), key.hash());
        // SAFETY: it was sized for these parts.
        unsafe { item.fill(value, attributes, now) };
        item
    }

    /// Replaces the contents in place if they need an allocation of the same size, as a counter's
    /// nearly always do. Returns whether it did.
    #[inline]
    pub fn overwrite(&mut self, value: &[u8], attributes: Attributes, now: u32) -> bool {
        let len = len(self.key().len(), value.len(), attributes.flags != 0);
        if heap::size_for(len) != self.footprint() {
            return false;
        }
        let hits = self.hits();
        // SAFETY: the allocation has the size that these parts need.
        unsafe { self.fill(value, attributes, now) };
        self.header_mut().state |= hits;
        true
    }

    /// Moves to a new allocation, if the present one is at `address`. Returns whether it did.
    pub fn move_from(&mut self, address: usize) -> bool {
        if self.start().addr() != address {
            return false;
        }
        let mut moved = Item::allocate(self.len(), self.key(), self.hash());
        // SAFETY: it was sized for the same parts.
        unsafe { moved.fill(self.value(), self.attributes(), self.accessed()) };
        moved.header_mut().state = self.header().state;
        *self = moved;
        true
    }

    /// The memory that such an item takes, the allocator's rounding included.
    #[inline]
    pub fn footprint_of(key: Key, value: &[u8], flags: u32) -> usize {
        heap::size_for(len(key.bytes().len(), value.len(), flags != 0))
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        heap::size_for(self.len())
    }

    #[inline]
    pub fn hash(&self) -> u32 {
        (self.0.get() >> ADDRESS_BITS) as u32
    }

    pub fn version(&self) -> Version {
        let (cas, word) = (self.cas(), self.0);
        Version { cas, word }
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        // SAFETY: the heap wrote the key's length, and the key after it.
        unsafe { self.bytes(KEY_START, self.bytes(KEY_OFFSET, 1)[0].into()) }
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        let len = self.header().value_len as usize;
        // SAFETY: the value follows the key.
        unsafe { self.bytes(KEY_START + self.key().len(), len) }
    }

    #[inline]
    pub fn flags(&self) -> u32 {
        if !self.is(HAS_FLAGS) {
            return 0;
        }
        // SAFETY: with `HAS_FLAGS` set, the flags are the item's last bytes.
        let bytes = unsafe { self.bytes(self.len() - FLAGS_LEN, FLAGS_LEN) };
        u32::from_ne_bytes(bytes.try_into().expect("four bytes"))
    }

    #[inline]
    pub fn cas(&self) -> u64 {
        self.header().cas
    }

    #[inline]
    pub fn expiry(&self) -> Expiry {
        self.header().expiry
    }

    #[inline]
    pub fn attributes(&self) -> Attributes {
        Attributes {
            cas: self.cas(),
            flags: self.flags(),
            expiry: self.expiry(),
            stale: self.is(STALE),
            deleted: false,
        }
    }

    /// Changes everything in `attributes` but the flags, whose presence fixes the size.
    pub(super) fn amend(&mut self, attributes: Attributes) {
        self.header_mut().cas = attributes.cas;
        self.header_mut().expiry = attributes.expiry;
        self.set(STALE, attributes.stale);
    }

    /// The Unix time of the last read or write.
    pub fn accessed(&self) -> u32 {
        self.header().accessed
    }

    /// Whether it has been read since it was written.
    pub fn was_fetched(&self) -> bool {
        self.is(FETCHED)
    }

    /// Whether a meta client has been told to refresh it.
    pub fn is_leased(&self) -> bool {
        self.is(LEASED)
    }

    pub fn set_leased(&mut self, leased: bool) {
        self.set(LEASED, leased);
    }

    /// The lap of the log's compaction in which it was last logged.
    pub fn lap(&self) -> bool {
        self.is(LAP)
    }

    #[inline]
    pub fn set_lap(&mut self, lap: bool) {
        self.set(LAP, lap);
    }

    /// Recent reads, up to seven.
    pub fn hits(&self) -> u8 {
        self.header().state & HITS
    }

    #[inline]
    pub fn note_read(&mut self, now: u32) {
        let state = (self.header().state + u8::from(self.hits() < HITS)) | FETCHED;
        // Writing only on a change keeps a hot item's cache line shared between cores.
        if state != self.header().state || self.accessed() != now {
            self.header_mut().state = state;
            self.header_mut().accessed = now;
        }
    }

    pub fn forget_a_hit(&mut self) {
        self.header_mut().state -= u8::from(self.hits() > 0);
    }

    /// Starts loading the header and the start of the key.
    #[inline]
    pub fn prefetch_header(&self) {
        prefetch(self.start().addr());
    }

    #[inline]
    pub fn hint(&self) -> ItemHint {
        ItemHint(self.start().addr())
    }

    #[inline]
    fn is(&self, bit: u8) -> bool {
        self.header().state & bit != 0
    }

    fn set(&mut self, bit: u8, on: bool) {
        let state = &mut self.header_mut().state;
        *state = if on { *state | bit } else { *state & !bit };
    }

    #[inline]
    fn len(&self) -> usize {
        len(self.key().len(), self.value().len(), self.is(HAS_FLAGS))
    }

    /// An item with only its key in place. It must be filled before anything else is done.
    #[inline]
    fn allocate(len: usize, key: &[u8], hash: u32) -> Item {
        let address = (heap::allocate(len, key).expose_provenance() / ALIGN) as u64;
        assert!(address >> ADDRESS_BITS == 0, "an address above 48 bits");
        let word = u64::from(hash) << ADDRESS_BITS | address;
        Item(NonZeroU64::new(word).expect("the address is not null"))
    }

    /// Writes everything but the key, which the heap may be reading.
    ///
    /// # Safety
    /// The allocation must have the size that the heap gives to an item of these parts.
    #[inline]
    unsafe fn fill(&mut self, value: &[u8], attributes: Attributes, now: u32) {
        let has_flags = attributes.flags != 0;
        let header = Header {
            cas: attributes.cas,
            expiry: attributes.expiry,
            accessed: now,
            value_len: value.len().try_into().expect("a value under 4 GiB"),
            state: (u8::from(has_flags) * HAS_FLAGS) | (u8::from(attributes.stale) * STALE),
        };
        // SAFETY: the caller vouches for the size, and `&mut self` rules out any other reference
        // into the allocation, `value` included.
        unsafe {
            self.start().cast::<Header>().write(header);
            let value_start = self.start().add(KEY_START + self.key().len());
            value_start.copy_from_nonoverlapping(value.as_ptr(), value.len());
            if has_flags {
                let flags_start = value_start.add(value.len()).cast::<u32>();
                flags_start.write_unaligned(attributes.flags);
            }
        }
    }

    #[inline]
    fn start(&self) -> *mut u8 {
        let address = self.0.get() & ((1 << ADDRESS_BITS) - 1);
        ptr::with_exposed_provenance_mut(address as usize * ALIGN)
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the allocation starts with a header and lives as long as `self`.
        unsafe { &*self.start().cast() }
    }

    #[inline]
    fn header_mut(&mut self) -> &mut Header {
        // SAFETY: as in `header`, and `&mut self` makes the reference unique.
        unsafe { &mut *self.start().cast() }
    }

    /// # Safety
    /// `offset + len` must not exceed `self.len()`.
    #[inline]
    unsafe fn bytes(&self, offset: usize, len: usize) -> &[u8] {
        // SAFETY: the range is initialised, and cannot change while `self` is borrowed.
        unsafe { slice::from_raw_parts(self.start().add(offset), len) }
    }
}

impl Drop for Item {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it came from the heap, and `overwrite` never changes the size that it needs.
        unsafe { heap::free(self.start(), self.len()) }
    }
}

#[inline]
fn len(key_len: usize, value_len: usize, has_flags: bool) -> usize {
    KEY_START + key_len + value_len + if has_flags { FLAGS_LEN } else { 0 }
}

/// Asks the processor to load the cache line at `address`. Does nothing except on x86-64.
#[inline]
pub(super) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, and never faults whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(ptr::without_provenance(address));
    }
    let _ = address;
}
