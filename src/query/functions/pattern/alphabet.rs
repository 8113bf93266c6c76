//! Giving one stand-in to all the characters that a pattern cannot tell apart.
//!
//! An automaton reads bytes, and needs hundreds of states to recognise a letter of any script in
//! UTF-8, again for each count of `\p{L}{2,30}`. It needs two or three to recognise a stand-in.
//! ASCII stands for itself.

use foldhash::HashMap;
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use super::tree::too_large;
use crate::query::Result;

const FIRST_BEYOND_ASCII: u32 = 0x80;
/// For the sum, over all classes, of the stretches that each covers.
const MAX_WORK: usize = 1 << 20;

pub struct Alphabet {
    /// Where each stretch of characters starts. No class starts or ends within one.
    starts: Vec<u32>,
    /// For each stretch.
    stand_ins: Vec<char>,
    /// How many stretches were visited in making it.
    pub work: usize,
}

impl Alphabet {
    pub fn new(classes: &[ClassUnicode]) -> Result<Alphabet> {
        let ends = classes.iter().flat_map(ClassUnicode::iter).flat_map(bounds);
        let mut starts: Vec<u32> = ends.chain([FIRST_BEYOND_ASCII]).collect();
        starts.sort_unstable();
        starts.dedup();
        starts.shrink_to_fit();
        // All stretches begin as one kind, and each class splits every kind that it covers.
        let (mut kinds, mut kind_count, mut work) = (vec![0; starts.len()], 0, 0);
        for class in classes {
            let mut split = HashMap::default();
            for stretch in stretches(&starts, class) {
                kinds[stretch] = *split.entry(kinds[stretch]).or_insert_with(|| {
                    kind_count += 1;
                    kind_count
                });
                work += 1;
            }
            if work > MAX_WORK {
                return Err(too_large());
            }
        }
        let (mut given, mut unused) = (HashMap::default(), '\u{80}'..);
        let stand_in = |kind: u32| {
            *given.entry(kind).or_insert_with(|| {
                unused
                    .next()
                    .expect("there are fewer kinds than characters")
            })
        };
        let stand_ins = kinds.into_iter().map(stand_in).collect();
        Ok(Alphabet {
            starts,
            stand_ins,
            work,
        })
    }

    /// `c` must not be ASCII.
    #[inline]
    pub fn stand_in(&self, c: char) -> char {
        self.stand_ins[self.starts.partition_point(|&start| start <= c.into()) - 1]
    }

    /// The stand-ins for a class that it was made from, or for all characters.
    pub fn translate(&self, class: &ClassUnicode) -> ClassUnicode {
        let ascii = class.iter().filter(|range| range.start().is_ascii());
        let ascii = ascii.map(|range| (range.start(), range.end().min('\x7f')));
        let others = stretches(&self.starts, class)
            .map(|stretch| (self.stand_ins[stretch], self.stand_ins[stretch]));
        ClassUnicode::new(
            ascii
                .chain(others)
                .map(|(first, last)| ClassUnicodeRange::new(first, last)),
        )
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.starts[..]) + size_of_val(&self.stand_ins[..])
    }
}

/// Where the part of `range` beyond ASCII starts, and where what follows it starts.
fn bounds(range: &ClassUnicodeRange) -> [u32; 2] {
    [range.start().into(), u32::from(range.end()) + 1].map(|bound| bound.max(FIRST_BEYOND_ASCII))
}

/// The indexes of the stretches that `class` covers.
fn stretches(starts: &[u32], class: &ClassUnicode) -> impl Iterator<Item = usize> {
    class.iter().flat_map(|range| {
        let [first, after] =
            bounds(range).map(|bound| starts.partition_point(|&start| start < bound));
        first..after
    })
}
