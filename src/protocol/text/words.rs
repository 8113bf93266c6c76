//! The words of a command line, and the numbers in them.

use crate::model::Ttl;

/// Splits at spaces, any number of them. Every other byte can be part of a key.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [u8]);

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        while let [b' ', rest @ ..] = self.0 {
            self.0 = rest;
        }
        let len = memchr::memchr(b' ', self.0).unwrap_or(self.0.len());
        let word;
        (word, self.0) = self.0.split_at(len);
        (len > 0).then_some(word)
    }
}

impl<'a> DoubleEndedIterator for Words<'a> {
    fn next_back(&mut self) -> Option<&'a [u8]> {
        while let [rest @ .., b' '] = self.0 {
            self.0 = rest;
        }
        let start = self.0.iter().rposition(|&byte| byte == b' ');
        let word;
        (self.0, word) = self.0.split_at(start.map_or(0, |space| space + 1));
        (!word.is_empty()).then_some(word)
    }
}

impl Words<'_> {
    /// Takes the next word if it is `word`, and returns whether it was.
    pub fn take_if(&mut self, word: &[u8]) -> bool {
        let mut rest = *self;
        let is_next = rest.next() == Some(word);
        if is_next {
            *self = rest;
        }
        is_next
    }

    /// Takes a final `noreply`, and returns whether there was one.
    pub fn take_noreply(&mut self) -> bool {
        let mut rest = *self;
        let noreply = rest.next_back() == Some(b"noreply");
        if noreply {
            *self = rest;
        }
        noreply
    }

    /// Whether any word is longer than `limit`. Jumps from space to space, `limit` bytes at a
    /// time, so it reads little of a long multiget.
    pub fn any_longer_than(self, limit: usize) -> bool {
        let mut rest = self.0;
        while let Some(stretch) = rest.get(..=limit) {
            match memchr::memrchr(b' ', stretch) {
                Some(space) => rest = &rest[space + 1..],
                None => return true,
            }
        }
        false
    }
}

/// Decimal digits alone, within the range of `T`.
#[inline]
pub fn unsigned<T: TryFrom<u64>>(word: &[u8]) -> Option<T> {
    word.first().filter(|first| first.is_ascii_digit())?;
    let number: u64 = str::from_utf8(word).ok()?.parse().ok()?;
    number.try_into().ok()
}

#[inline]
pub fn ttl(word: &[u8]) -> Option<Ttl> {
    match word {
        [b'-', digits @ ..] => unsigned::<u32>(digits).map(|n| Ttl(-i64::from(n))),
        digits => unsigned::<u32>(digits).map(|n| Ttl(n.into())),
    }
}
