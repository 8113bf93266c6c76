//! Reading the names of members in many objects that are written alike.
//!
//! A member's *lead* is all that comes between the value before it and its own: `, "level": `.
//! Whichever lead followed another last time most likely does again, and then one comparison both
//! checks its syntax and tells its name.

use foldhash::HashMap;

use super::{Quoted, Reader};

/// A longer lead is read anew each time.
pub const LONGEST: usize = 32;
/// With more than these, all are forgotten.
const MOST: usize = 448;

type Words = [u64; LONGEST / 8];

pub struct Leads {
    /// The first matches nothing, and stands for the start of a document.
    known: Vec<Known>,
    places: HashMap<Words, usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Lead {
    pub len: u32,
    /// Where the name is in it, without the quotes.
    pub name_start: u32,
    pub name_len: u32,
    pub name_has_escapes: bool,
    /// The name's number, if it is wanted.
    pub wanted: Option<u16>,
    /// What the lead after it is guessed from.
    place: u16,
}

struct Known {
    text: Words,
    /// Has the bits of as many bytes as the lead has.
    mask: Words,
    lead: Lead,
    /// The place of the one that followed it last.
    next: u16,
}

/// Gives a name its number, if it is wanted. It must answer the same each time.
pub type NumberOf<'a> = &'a dyn Fn(Quoted) -> Option<usize>;

/// Where a reader is among the leads.
#[derive(Clone, Copy, Default)]
pub struct Trail(u16);

impl Default for Leads {
    fn default() -> Leads {
        let start = Known {
            text: [u64::MAX; _],
            ..Known::of(&[], Lead::default())
        };
        Leads {
            known: vec![start],
            places: HashMap::default(),
        }
    }
}

impl Leads {
    /// The most memory that it takes.
    pub const FOOTPRINT: usize =
        MOST.next_power_of_two() * (size_of::<Known>() + size_of::<(Words, usize)>() + 1);

    /// Reads the lead that `text` starts with, whose first byte the caller has found to be the
    /// right punctuation. `None` unless [`LONGEST`] bytes are left.
    #[inline(always)]
    pub(super) fn read(
        &mut self,
        text: &[u8],
        trail: &mut Trail,
        number_of: NumberOf,
    ) -> Option<Lead> {
        let guess = &self.known[usize::from(self.known[usize::from(trail.0)].next)];
        let lead = match guess.starts(text.first_chunk()?) {
            true => guess.lead,
            false => self.learn(text, *trail, number_of)?,
        };
        *trail = Trail(lead.place);
        Some(lead)
    }

    #[inline(never)]
    fn learn(&mut self, text: &[u8], Trail(mut last): Trail, number_of: NumberOf) -> Option<Lead> {
        let mut reader = Reader::new(&text[1..]);
        reader.peek();
        let name_start = text.len() - reader.rest().len() + 1;
        let name = reader.name()?;
        reader.peek();
        let text = &text[..text.len() - reader.rest().len()];
        let lead_at = |place| Lead {
            len: text.len() as u32,
            name_start: name_start as u32,
            name_len: name.as_written().len() as u32,
            name_has_escapes: name.as_written().contains(&b'\\'),
            wanted: number_of(name).map(|number| number as u16),
            place,
        };
        if text.len() > LONGEST {
            return Some(lead_at(last));
        }
        let place = match self.places.get(&words_of(text)) {
            Some(&place) => place,
            None => {
                if self.known.len() == MOST {
                    (*self, last) = (Leads::default(), 0);
                }
                let place = self.known.len();
                self.known.push(Known::of(text, lead_at(place as u16)));
                self.places.insert(words_of(text), place);
                place
            }
        };
        self.known[usize::from(last)].next = place as u16;
        Some(self.known[place].lead)
    }
}

impl Known {
    fn of(text: &[u8], lead: Lead) -> Known {
        Known {
            text: words_of(text),
            mask: words_of(&[u8::MAX; LONGEST][..text.len()]),
            lead,
            next: 0,
        }
    }

    #[inline(always)]
    fn starts(&self, text: &[u8; LONGEST]) -> bool {
        let words = text.as_chunks().0;
        let differs =
            |place: usize| u64::from_ne_bytes(words[place]) & self.mask[place] ^ self.text[place];
        differs(0) | differs(1) | differs(2) | differs(3) == 0
    }
}

/// Filled up with zeros.
fn words_of(text: &[u8]) -> Words {
    let mut bytes = [0; LONGEST];
    bytes[..text.len()].copy_from_slice(text);
    std::array::from_fn(|place| u64::from_ne_bytes(bytes.as_chunks().0[place]))
}
