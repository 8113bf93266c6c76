//! JSON strings: where one ends, and what its escapes stand for.

use std::borrow::Cow;

/// A valid JSON string, as it is written.
#[derive(Clone, Copy)]
pub struct Quoted<'a> {
    /// What is between the quotes.
    inside: &'a [u8],
    has_escapes: bool,
}

impl<'a> Quoted<'a> {
    /// `None` unless `text` is exactly one string, with its quotes.
    pub fn parse(mut text: &'a [u8]) -> Option<Quoted<'a>> {
        Quoted::take_from(&mut text).filter(|_| text.is_empty())
    }

    /// Takes off the string that `text` starts with.
    #[inline(always)]
    pub(super) fn take_from(text: &mut &'a [u8]) -> Option<Quoted<'a>> {
        let opened = text.strip_prefix(b"\"")?;
        let (mut len, mut has_escapes) = (plain_len::<true>(opened), false);
        if opened.get(len) != Some(&b'"') {
            (len, has_escapes) = measure_slowly(opened, len)?;
        }
        *text = &opened[len + 1..];
        Some(Quoted {
            inside: &opened[..len],
            has_escapes,
        })
    }

    /// What is between the quotes, with any escapes still in it.
    pub fn as_written(self) -> &'a [u8] {
        self.inside
    }

    /// Whether it stands for `text`, however it is escaped.
    #[inline(always)]
    pub fn spells(self, text: &str) -> bool {
        if self.has_escapes {
            return escaped_spells(self.inside, text);
        }
        // Names are short, so this is quicker than a call of `memcmp`.
        self.inside.len() == text.len() && text.bytes().zip(self.inside).all(|(a, &b)| a == b)
    }

    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        let inside = str::from_utf8(self.inside).expect("it was checked when it was read");
        match self.has_escapes {
            true => unescape(inside).into(),
            false => inside.into(),
        }
    }
}

/// The length of a string that has more than unescaped ASCII after its first `plain` bytes, and
/// whether it has escapes.
#[inline(never)]
fn measure_slowly(text: &[u8], plain: usize) -> Option<(usize, bool)> {
    let (mut len, mut has_escapes) = (plain, false);
    loop {
        len += plain_len::<false>(&text[len..]);
        if text.get(len) == Some(&b'"') {
            str::from_utf8(&text[plain..len]).ok()?;
            return Some((len, has_escapes));
        }
        len += escape(&text[len..])?.1;
        has_escapes = true;
    }
}

#[cold]
fn escaped_spells(inside: &[u8], text: &str) -> bool {
    str::from_utf8(inside).is_ok_and(|inside| unescape(inside) == text)
}

fn unescape(mut rest: &str) -> String {
    let mut text = String::with_capacity(rest.len());
    while let Some(at) = rest.find('\\') {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        // Neighbouring escapes are decoded together, since two may make one character.
        let units = std::iter::from_fn(|| {
            let (unit, len) = escape(rest.as_bytes())?;
            rest = &rest[len..];
            Some(unit)
        });
        text.extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
    }
    text + rest
}

/// The UTF-16 code unit that the escape at the start of `text` stands for, and the escape's length.
fn escape(text: &[u8]) -> Option<(u16, usize)> {
    let byte = match text.strip_prefix(b"\\")? {
        [b'u', digits @ ..] => {
            let push = |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16);
            return Some((digits.get(..4)?.iter().try_fold(0, push)?, 6));
        }
        [byte @ (b'"' | b'\\' | b'/'), ..] => *byte,
        [b'b', ..] => 0x08,
        [b'f', ..] => 0x0c,
        [b'n', ..] => b'\n',
        [b'r', ..] => b'\r',
        [b't', ..] => b'\t',
        _ => return None,
    };
    Some((byte.into(), 2))
}

/// How many bytes come before the first quote, backslash or control character, and with
/// `ONLY_ASCII` before the first byte that is not ASCII.
#[inline]
fn plain_len<const ONLY_ASCII: bool>(text: &[u8]) -> usize {
    let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let (words, tail) = text.as_chunks();
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        // Each subtraction sets the top bit of a byte that is too small, and of no ASCII before it.
        let special = word.wrapping_sub(each(b' '))
            | (word ^ each(b'"')).wrapping_sub(each(1))
            | (word ^ each(b'\\')).wrapping_sub(each(1));
        let stops = if ONLY_ASCII {
            special | word
        } else {
            special & !word
        };
        if let stops @ 1.. = stops & each(0x80) {
            return index * 8 + stops.trailing_zeros() as usize / 8;
        }
    }
    let is_plain =
        |byte: &&u8| !matches!(byte, ..b' ' | b'"' | b'\\') && (byte.is_ascii() || !ONLY_ASCII);
    words.len() * 8 + tail.iter().take_while(is_plain).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected texts are those of Go's `encoding/json`, which Couchbase follows.
    #[test]
    fn escapes_are_read_and_half_a_pair_is_the_replacement_character() {
        for (written, text) in [
            (
                r#""\"\\\/\b\f\n\r\t\u0000é\u00E9""#,
                "\"\\/\x08\x0c\n\r\t\0éé",
            ),
            (r#""\ud83d\ude00""#, "😀"),
            (r#""cut \ud83d""#, "cut \u{fffd}"),
            (r#""\ude00\ud83d""#, "\u{fffd}\u{fffd}"),
            (r#""\ud83d\ud83d\ude00""#, "\u{fffd}😀"),
            (
                r#""\ud83d\n\ud83d\u0041\ud83dx""#,
                "\u{fffd}\n\u{fffd}A\u{fffd}x",
            ),
            (r#""\\ud83d""#, r"\ud83d"),
        ] {
            let quoted = Quoted::parse(written.as_bytes()).unwrap();
            assert_eq!(quoted.text(), text);
            assert!(quoted.spells(text));
        }
    }
}
