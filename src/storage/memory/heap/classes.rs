//! The slot sizes: every 16 bytes up to 512, then about 8% apart.

pub const ALIGN: usize = 16;
/// Where a slot has the key's length in one byte, and then the key. A free slot has length 0.
pub const KEY_OFFSET: usize = 21;
/// A page starts with its slab's notes, and then has that slab's stripe and the address of its heap.
pub const STRIPE_OFFSET: usize = 20;
pub const OWNER_OFFSET: usize = 24;
pub const PAGE_HEADER_LEN: usize = 32;

pub const MAX_SLOT: usize = CLASSES[COUNT - 1].slot;
pub const MIN_PAGE: usize = 64 << 10;
pub const MAX_PAGE: usize = 512 << 10;
const MIN_SLOT: usize = 32;
const FINE_UP_TO: usize = 512;
const MIN_SLOTS_PER_PAGE: usize = 8;

#[derive(Clone, Copy)]
pub struct Class {
    pub slot: usize,
    /// A power of two, and the alignment of the page too.
    pub page: usize,
    pub slots_per_page: usize,
}

impl Class {
    const FIRST: Class = Class::holding(MIN_SLOT);

    const fn holding(len: usize) -> Class {
        let mut page = MIN_PAGE;
        while (page - PAGE_HEADER_LEN) / len < MIN_SLOTS_PER_PAGE {
            page *= 2;
        }
        let slots_per_page = (page - PAGE_HEADER_LEN) / len;
        // What would be left over at the end of the page is better given to its slots.
        let slot = (page - PAGE_HEADER_LEN) / slots_per_page / ALIGN * ALIGN;
        Class {
            slot,
            page,
            slots_per_page,
        }
    }

    const fn next(self) -> Class {
        let step = if self.slot < FINE_UP_TO {
            1
        } else {
            self.slot / 16
        };
        Class::holding((self.slot + step).next_multiple_of(ALIGN))
    }
}

pub const COUNT: usize = {
    let (mut class, mut count) = (Class::FIRST, 0);
    while class.page <= MAX_PAGE {
        (class, count) = (class.next(), count + 1);
    }
    count
};

pub static CLASSES: [Class; COUNT] = {
    let (mut classes, mut index) = ([Class::FIRST; COUNT], 1);
    while index < COUNT {
        classes[index] = classes[index - 1].next();
        index += 1;
    }
    classes
};

static BY_UNITS: [u8; MAX_SLOT / ALIGN + 1] = {
    let (mut table, mut units, mut index) = ([0; MAX_SLOT / ALIGN + 1], 0, 0);
    while units < table.len() {
        if CLASSES[index].slot < units * ALIGN {
            index += 1;
        }
        table[units] = index as u8;
        units += 1;
    }
    table
};

/// The index of the smallest class that holds `len` bytes, if any does.
#[inline]
pub fn index_for(len: usize) -> Option<usize> {
    BY_UNITS.get(len.div_ceil(ALIGN)).map(|&index| index.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_fits_its_slot_with_little_to_spare() {
        for len in MIN_SLOT..=MAX_SLOT {
            let class = CLASSES[index_for(len).unwrap()];
            assert!((len..len + ALIGN + len / 7).contains(&class.slot), "{len}");
            assert!(PAGE_HEADER_LEN + class.slot * class.slots_per_page <= class.page);
        }
        assert_eq!(index_for(MAX_SLOT + 1), None);
    }
}
