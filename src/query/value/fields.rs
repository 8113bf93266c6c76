//! Reading a few top-level members of a document, which is most of what a scan does.
//!
//! Plain strings and whole numbers are read here, in under half of jiter's time. Any other value
//! is handed to jiter, so the same documents are accepted as by [`Value::from_json`].

use jiter::Jiter;

use super::json::read;
use super::{Text, Value};

/// Fewer digits than this cannot overflow.
const SHORT_NUMBER: usize = 19;

/// Sets each of `values` to the top-level member with that one of `names`, skipping the others.
/// All are MISSING unless `document` is a JSON object.
#[inline]
pub fn read_fields(document: &[u8], names: &[Text], values: &mut [Value]) {
    values.fill_with(Value::default);
    if Rest(document).object(names, values).is_none() {
        values.fill_with(Value::default);
    }
}

/// What is left of a document.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    #[inline]
    fn object(&mut self, names: &[Text], values: &mut [Value]) -> Option<()> {
        self.take(b'{')?;
        loop {
            self.skip_spaces();
            let wanted = match self.plain_string() {
                Some(name) => names.iter().position(|wanted| is_named(wanted, name)),
                None => self.with_jiter(|jiter| {
                    let name = jiter.next_str().ok()?;
                    Some(names.iter().position(|wanted| wanted == name))
                })?,
            };
            self.take(b':')?;
            self.skip_spaces();
            match wanted {
                Some(index) => values[index] = self.value()?,
                None => self.skip_value()?,
            }
            if self.take(b',').is_none() {
                self.take(b'}')?;
                self.skip_spaces();
                return self.0.is_empty().then_some(());
            }
        }
    }

    #[inline]
    fn value(&mut self) -> Option<Value> {
        if let Some(digits) = self.short_number() {
            let push = |number, digit: &u8| number * 10 + i64::from(digit - b'0');
            Some(Value::Int(digits.iter().fold(0, push)))
        } else if let Some(text) = self.plain_string() {
            str::from_utf8(text).ok().map(Value::from)
        } else {
            self.with_jiter(|jiter| {
                let first = jiter.peek().ok()?;
                read(jiter, first, 1)
            })
        }
    }

    #[inline]
    fn skip_value(&mut self) -> Option<()> {
        if self.plain_string().is_some() || self.short_number().is_some() {
            return Some(());
        }
        self.with_jiter(|jiter| {
            jiter.next_skip().ok()?;
            // Skipping does not check it.
            str::from_utf8(jiter.slice_to_current(0)).ok().map(drop)
        })
    }

    /// Takes a string of unescaped ASCII, if one comes next.
    #[inline]
    fn plain_string(&mut self) -> Option<&'a [u8]> {
        let inside = self.0.strip_prefix(b"\"")?;
        let (text, after) = inside.split_at(plain_len(inside));
        self.0 = after.strip_prefix(b"\"")?;
        Some(text)
    }

    /// Takes a whole number with no sign, if one comes next.
    #[inline]
    fn short_number(&mut self) -> Option<&'a [u8]> {
        let len = self.0.iter().position(|byte| !byte.is_ascii_digit())?;
        let (digits, after) = self.0.split_at(len);
        if len >= SHORT_NUMBER
            || matches!(digits, [] | [b'0', _, ..])
            || matches!(after[0], b'.' | b'e' | b'E')
        {
            return None;
        }
        self.0 = after;
        Some(digits)
    }

    #[inline(never)]
    fn with_jiter<T>(&mut self, take: impl FnOnce(&mut Jiter) -> Option<T>) -> Option<T> {
        let mut jiter = Jiter::new(self.0);
        let taken = take(&mut jiter)?;
        self.0 = &self.0[jiter.current_index()..];
        Some(taken)
    }

    #[inline]
    fn take(&mut self, byte: u8) -> Option<()> {
        self.skip_spaces();
        self.0 = self.0.strip_prefix(&[byte])?;
        Some(())
    }

    #[inline]
    fn skip_spaces(&mut self) {
        while let [b' ' | b'\t' | b'\r' | b'\n', rest @ ..] = self.0 {
            self.0 = rest;
        }
    }
}

/// Names are short, so this is quicker than a call of `memcmp`.
#[inline]
fn is_named(wanted: &Text, name: &[u8]) -> bool {
    wanted.len() == name.len() && wanted.bytes().zip(name).all(|(a, &b)| a == b)
}

/// How many bytes come before the first quote, backslash, control or non-ASCII byte.
#[inline]
fn plain_len(text: &[u8]) -> usize {
    let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let (words, tail) = text.as_chunks();
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        // Each subtraction sets the top bit of a byte that is too small, and of none before it.
        let stops = word
            | word.wrapping_sub(each(b' '))
            | (word ^ each(b'"')).wrapping_sub(each(1))
            | (word ^ each(b'\\')).wrapping_sub(each(1));
        if let stops @ 1.. = stops & each(0x80) {
            return index * 8 + stops.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| matches!(byte, b' '..0x80) && !matches!(byte, b'"' | b'\\');
    words.len() * 8 + tail.iter().take_while(is_plain).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_reading_the_whole_document() {
        let names = ["a", "long name", "é", "n"].map(Text::from);
        let document = r#"{"a":"plain text, and long","x":[1,{"a":2}], "n" : 120 ,"\u00e9":"é\n",
            "y":"\"é","long name":-1.5e3,"z":0,"n":922337203685477580,"w":null}"#;
        let bytes = b"{}[]\",:\\ \n\x0c\x1f\x7f\x80\xc3\xff09-.eEan";
        let (mut random, mut valid) = (fastrand::Rng::with_seed(3), 0);
        for _ in 0..20_000 {
            let mut text = document.as_bytes().to_vec();
            let at = random.usize(..=text.len());
            let end = text.len().min(at + random.usize(..3));
            text.splice(
                at..end,
                random.choice(*bytes).filter(|_| random.u8(..4) > 0),
            );
            let (whole, mut fields) = (Value::from_stored(&text), vec![Value::Null; names.len()]);
            read_fields(&text, &names, &mut fields);
            let expected = names.each_ref().map(|name| whole.member(name));
            assert_eq!(fields, expected, "{}", text.escape_ascii());
            valid += usize::from(whole.as_object().is_some());
        }
        assert!(valid > 2000, "{valid}");
    }

    #[test]
    fn skipping_goes_as_deep_as_reading() {
        for (depth, core) in (198..204).flat_map(|depth| [(depth, ""), (depth, "1")]) {
            let text = format!(
                r#"{{"a":1,"b":{}{core}{}}}"#,
                "[".repeat(depth),
                "]".repeat(depth)
            );
            let mut fields = [Value::Null];
            read_fields(text.as_bytes(), &["a".into()], &mut fields);
            let whole = Value::from_stored(text.as_bytes());
            assert_eq!(fields[0], whole.member("a"), "{depth} deep around {core:?}");
        }
    }
}
