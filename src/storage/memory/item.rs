//! An item: one allocation behind one word.
//!
//! The allocation is a [`Header`], the key's length, the key and the value. Then come the flags
//! if they are not zero, and the length and bytes of the extended attributes if there are any.
//! The word holds its address and [`Key::HASH_BITS`] bits of the key's hash, so a table can search
//! and grow without reading items.
#![allow(unsafe_code)]

use std::num::NonZeroU64;
use std::sync::Arc;
use std::{ptr, slice};

use super::heap::{self, ALIGN, Heap, KEY_OFFSET};
use crate::model::{Attributes, Expiry, ItemView, Key, Weight};

/// Addresses have 48 bits, of which the alignment leaves the low four zero.
const ADDRESS_BITS: u32 = 44;
const _: () = assert!(ADDRESS_BITS + Key::HASH_BITS == u64::BITS);

const KEY_START: usize = KEY_OFFSET + 1;
const _: () = assert!(size_of::<Header>() == KEY_OFFSET);
/// Of the flags, and of the length of the extended attributes.
const WORD_LEN: usize = size_of::<u32>();
const CACHE_LINE: usize = 64;
/// Past these, the processor sees for itself what a copy will need.
const MOST_PREFETCHED_LINES: usize = 16;

// The bits of `Header::state`.
const HITS: u16 = 0b111;
const FETCHED: u16 = 1 << 3;
const STALE: u16 = 1 << 4;
const LEASED: u16 = 1 << 5;
const HAS_FLAGS: u16 = 1 << 6;
const HAS_XATTRS: u16 = 1 << 7;
const DELETED: u16 = 1 << 8;
/// It differs from what the cold files hold, and changed in a period of this parity.
const CHANGED: u16 = 1 << 9;
const ODD_PERIOD: u16 = 1 << 10;
/// The cold files have no version of it.
const ONLY_HERE: u16 = 1 << 11;
/// The rest of the time of use, whose low 24 bits have a field of their own.
const USED_AT_SHIFT: u32 = 12;

/// The time of use is kept modulo 2^28 seconds, which is over eight years.
const USED_AT_MASK: u32 = (1 << 28) - 1;

#[repr(C, packed)]
struct Header {
    cas: u64,
    expiry: Expiry,
    value_len: u32,
    state: u16,
    used_at: [u8; 3],
}

impl Header {
    #[inline]
    fn used_at(&self) -> u32 {
        let [a, b, c] = self.used_at;
        u32::from_le_bytes([a, b, c, (self.state >> USED_AT_SHIFT) as u8])
    }

    #[inline]
    fn set_used_at(&mut self, time: u32) {
        let [a, b, c, high] = (time & USED_AT_MASK).to_le_bytes();
        self.used_at = [a, b, c];
        self.state = self.state & ((1 << USED_AT_SHIFT) - 1) | u16::from(high) << USED_AT_SHIFT;
    }
}

/// Names an item, as last written, without copying its key. Older versions compare less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    cas: u64,
    word: NonZeroU64,
}

impl Version {
    pub fn cas(self) -> u64 {
        self.cas
    }

    pub fn hash(self) -> u32 {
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

    /// Starts loading an item whose key and value may have this length.
    #[inline]
    pub fn prefetch_for(self, len: usize) {
        let lines = (KEY_START + len).div_ceil(CACHE_LINE) + 1;
        (0..lines.min(MOST_PREFETCHED_LINES)).for_each(|line| prefetch(self.0 + line * CACHE_LINE));
    }
}

/// Invariant: the word owns a live allocation whose first `self.len()` bytes are initialised
/// as the header describes.
pub struct Item(NonZeroU64);

impl Item {
    /// `hash` is that of the content's key.
    #[inline]
    pub fn new(heap: &Arc<Heap>, hash: u32, content: ItemView, now: u32) -> Item {
        let address = (heap.allocate(len(content), content.key).expose_provenance() / ALIGN) as u64;
        assert!(address >> ADDRESS_BITS == 0, "an address above 48 bits");
        let word = u64::from(hash) << ADDRESS_BITS | address;
        let mut item = Item(NonZeroU64::new(word).expect("the address is not null"));
        // SAFETY: it was sized for this content.
        unsafe { item.fill(content, now) };
        item
    }

    /// Replaces the content in place if it needs an allocation of the same size, as a counter's
    /// nearly always does. Returns whether it did.
    #[inline]
    pub(super) fn overwrite(&mut self, content: ItemView, now: u32) -> bool {
        if Item::footprint_of(content) != self.footprint() || content.key.len() != self.key().len()
        {
            return false;
        }
        let hits = self.header().state & HITS;
        // SAFETY: the allocation has the size that this content needs.
        unsafe { self.fill(content, now) };
        self.header_mut().state |= hits;
        true
    }

    /// Moves to a new allocation, if the present one is at `address`. Returns whether it did.
    pub fn move_from(&mut self, address: usize, heap: &Arc<Heap>) -> bool {
        if self.start().addr() != address {
            return false;
        }
        *self = self.duplicate(heap);
        true
    }

    pub fn duplicate(&self, heap: &Arc<Heap>) -> Item {
        let mut copy = Item::new(heap, self.hash(), self.view(), self.header().used_at());
        copy.header_mut().state = self.header().state;
        copy
    }

    /// The memory that such an item takes, the allocator's rounding included.
    #[inline]
    pub fn footprint_of(content: ItemView) -> usize {
        heap::size_for(len(content))
    }

    /// The same for content whose value, of `value_len` bytes, may have been left out.
    pub fn footprint_with(content: ItemView, value_len: usize) -> usize {
        heap::size_for(len(content) - content.value.len() + value_len)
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
        match self.is(HAS_FLAGS) {
            // SAFETY: with `HAS_FLAGS` set, the flags follow the value.
            true => unsafe { self.word_at(self.value_end()) },
            false => 0,
        }
    }

    #[inline]
    pub fn xattrs(&self) -> &[u8] {
        if !self.is(HAS_XATTRS) {
            return b"";
        }
        let start = self.value_end() + usize::from(self.is(HAS_FLAGS)) * WORD_LEN;
        // SAFETY: with `HAS_XATTRS` set, their length and bytes follow the flags.
        unsafe { self.bytes(start + WORD_LEN, self.word_at(start) as usize) }
    }

    #[inline]
    pub fn view(&self) -> ItemView<'_> {
        ItemView {
            key: self.key(),
            value: self.value(),
            xattrs: self.xattrs(),
            attributes: self.attributes(),
        }
    }

    #[inline(always)]
    pub fn weight(&self) -> Weight {
        let len = self.key().len() + self.value().len();
        Weight::new(self.is_tombstone(), len, self.xattrs().len())
    }

    /// Whether it only marks a deleted item's place.
    #[inline]
    pub fn is_tombstone(&self) -> bool {
        self.is(DELETED)
    }

    /// Whether it is a tombstone that has nothing to keep.
    #[inline]
    pub fn is_bare_tombstone(&self) -> bool {
        self.is_tombstone() && !self.is(HAS_XATTRS)
    }

    /// Whether commands can see it.
    #[inline]
    pub fn is_live(&self, now: u32) -> bool {
        !self.is_tombstone() && !self.expiry().has_passed(now)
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
            deleted: self.is_tombstone(),
        }
    }

    /// Changes everything in `attributes` but the flags, whose presence fixes the size.
    pub(super) fn amend(&mut self, attributes: Attributes) {
        self.header_mut().cas = attributes.cas;
        self.header_mut().expiry = attributes.expiry;
        self.set(STALE, attributes.stale);
    }

    /// Since the last read or write, or 0 if the clock has stepped back past that.
    pub fn idle_seconds(&self, now: u32) -> u32 {
        let idle = now.wrapping_sub(self.header().used_at()) & USED_AT_MASK;
        if idle > USED_AT_MASK / 2 { 0 } else { idle }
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

    /// `None` if the cold files hold it as it is. Otherwise, the parity of the period between
    /// checkpoints in which it changed.
    #[inline]
    pub fn changed_in(&self) -> Option<bool> {
        self.is(CHANGED).then_some(self.is(ODD_PERIOD))
    }

    /// Whether it was made in that period, where there was no item before.
    #[inline]
    pub fn is_only_here(&self) -> bool {
        self.is(ONLY_HERE)
    }

    #[inline]
    pub(super) fn mark(&mut self, changed_in: Option<bool>, is_only_here: bool) {
        self.set(CHANGED, changed_in.is_some());
        self.set(ODD_PERIOD, changed_in == Some(true));
        self.set(ONLY_HERE, is_only_here);
    }

    /// Recent reads, up to seven.
    pub fn hits(&self) -> u8 {
        (self.header().state & HITS) as u8
    }

    #[inline]
    pub fn note_read(&mut self, now: u32) {
        let old = self.header().state;
        let state = (old + u16::from(old & HITS < HITS)) | FETCHED;
        // Writing only on a change keeps a hot item's cache line shared between cores.
        if state != old || self.header().used_at() != now & USED_AT_MASK {
            self.header_mut().state = state;
            self.header_mut().set_used_at(now);
        }
    }

    pub fn forget_a_hit(&mut self) {
        self.header_mut().state -= u16::from(self.hits() > 0);
    }

    /// Starts loading the header and a key of the usual length, which seldom share a cache line.
    #[inline]
    pub fn prefetch_header(&self) {
        prefetch(self.start().addr());
        prefetch(self.start().addr() + CACHE_LINE - 1);
    }

    #[inline]
    pub fn hint(&self) -> ItemHint {
        ItemHint(self.start().addr())
    }

    #[inline]
    fn is(&self, bit: u16) -> bool {
        self.header().state & bit != 0
    }

    #[inline]
    fn set(&mut self, bit: u16, on: bool) {
        let state = self.header().state;
        self.header_mut().state = if on { state | bit } else { state & !bit };
    }

    #[inline]
    fn value_end(&self) -> usize {
        KEY_START + self.key().len() + self.header().value_len as usize
    }

    #[inline]
    fn len(&self) -> usize {
        self.value_end() + extras_len(self.is(HAS_FLAGS), self.xattrs())
    }

    /// Writes everything but the key, which the heap may be reading.
    ///
    /// # Safety
    /// The allocation must have the size that the heap gives to this content, and a key as long.
    #[inline]
    unsafe fn fill(&mut self, content: ItemView, now: u32) {
        let ItemView {
            key,
            value,
            xattrs,
            attributes,
        } = content;
        let bit = |on: bool, bit: u16| u16::from(on) * bit;
        let mut header = Header {
            cas: attributes.cas,
            expiry: attributes.expiry,
            value_len: value.len().try_into().expect("a value under 4 GiB"),
            state: bit(attributes.flags != 0, HAS_FLAGS)
                | bit(!xattrs.is_empty(), HAS_XATTRS)
                | bit(attributes.stale, STALE)
                | bit(attributes.deleted, DELETED),
            used_at: [0; 3],
        };
        header.set_used_at(now);
        // SAFETY: the caller vouches for the size, and `&mut self` rules out any other reference
        // into the allocation, the content's included.
        unsafe {
            self.start().cast::<Header>().write(header);
            let mut end = self.start().add(KEY_START + key.len());
            let mut append = |bytes: &[u8]| {
                end.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                end = end.add(bytes.len());
            };
            append(value);
            if attributes.flags != 0 {
                append(&attributes.flags.to_ne_bytes());
            }
            if !xattrs.is_empty() {
                append(&(xattrs.len() as u32).to_ne_bytes());
                append(xattrs);
            }
        }
    }

    /// # Safety
    /// As for [`Item::bytes`].
    #[inline]
    unsafe fn word_at(&self, offset: usize) -> u32 {
        // SAFETY: left to the caller.
        u32::from_ne_bytes(
            unsafe { self.bytes(offset, WORD_LEN) }
                .try_into()
                .expect("four bytes"),
        )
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
fn len(content: ItemView) -> usize {
    let extras = extras_len(content.attributes.flags != 0, content.xattrs);
    KEY_START + content.key.len() + content.value.len() + extras
}

#[inline]
fn extras_len(has_flags: bool, xattrs: &[u8]) -> usize {
    (usize::from(has_flags) + usize::from(!xattrs.is_empty())) * WORD_LEN + xattrs.len()
}

/// Asks the processor to load `value`, which must start a cache line.
#[inline]
pub fn prefetch_all_of<T>(value: &T) {
    let start = ptr::from_ref(value).addr();
    (0..size_of::<T>().div_ceil(CACHE_LINE)).for_each(|line| prefetch(start + line * CACHE_LINE));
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
