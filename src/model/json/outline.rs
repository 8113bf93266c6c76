//! Where the wanted members of a document are, and all that is within them, found in one pass that
//! checks the whole text as a [`Reader`] does and converts nothing.

use std::ops::Range;

use super::Reader;
use super::leads::{self, Lead, Leads, NumberOf, Trail};

/// A document that nests deeper is not outlined.
const DEEPEST: usize = 16;
/// How many bytes of a value are looked at together.
const CHUNK: usize = 16;
/// This many digits cannot overflow an `i64`.
const MOST_DIGITS: usize = 18;

#[derive(Default)]
pub struct Outline {
    /// For each wanted name, the last member that has it.
    pub fields: Vec<Option<Span>>,
    /// What is within those. An array or object comes before its parts.
    parts: Vec<Part>,
}

/// One value in the text.
#[derive(Clone, Copy, Default)]
pub struct Span {
    start: u32,
    end: u32,
    pub form: Form,
    /// All that is within it.
    parts: Parts,
}

/// How a value is written.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Form {
    /// A string of ASCII with no escapes.
    PlainText,
    /// A positive integer that fits an `i64`.
    Digits,
    Array,
    Object,
    #[default]
    Other,
}

/// Some neighbouring parts of an array or object.
#[derive(Clone, Copy, Default)]
pub struct Parts {
    first: u32,
    end: u32,
}

#[derive(Clone, Copy, Default)]
struct Part {
    name_start: u32,
    name_len: u32,
    span: Span,
}

impl Span {
    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// `None` unless it is an array.
    #[inline]
    pub fn elements(self) -> Option<Parts> {
        (self.form == Form::Array).then_some(self.parts)
    }
}

impl Outline {
    /// The zeros that must follow a document, so that its end needs no care. JSON has none.
    pub const PADDING: [u8; leads::LONGEST] = [0; _];

    /// `None` if the document is not a JSON object, and for some rare ones that are: those that nest
    /// very deep, or have an escape in a name within a wanted member.
    #[inline]
    pub fn read(
        &mut self,
        padded: &[u8],
        leads: &mut Leads,
        (wanted, number_of): (usize, NumberOf),
    ) -> Option<()> {
        self.parts.clear();
        self.fields.clear();
        self.fields.resize(wanted, None);
        let mut pass = Pass {
            text: padded,
            leads,
            number_of,
            trail: Trail::default(),
            parts: &mut self.parts,
        };
        let start = pass.after_space(0);
        if padded.get(start) != Some(&b'{') {
            return None;
        }
        let end = pass.members(start, |pass, lead, at| {
            let span = pass.value(at + lead.len as usize, 1, lead.wanted.is_some())?;
            if let Some(number) = lead.wanted {
                self.fields[usize::from(number)] = Some(span);
            }
            Some(span.end as usize)
        })?;
        (pass.after_space(end) + Outline::PADDING.len() == padded.len()).then_some(())
    }

    /// The memory that it takes, which never shrinks.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.parts.capacity() * size_of::<Part>()
    }

    /// The last member of that name, if `object` is one and has any.
    #[inline]
    pub fn member(&self, object: Span, name: &str, text: &[u8]) -> Option<Span> {
        let (mut parts, mut found) = (object.parts, None);
        while object.form == Form::Object
            && let Some(part) = self.next_part(&mut parts)
        {
            if text[part.name_start as usize..][..part.name_len as usize] == *name.as_bytes() {
                found = Some(part.span);
            }
        }
        found
    }

    #[inline]
    pub fn next_element(&self, elements: &mut Parts) -> Option<Span> {
        self.next_part(elements).map(|part| part.span)
    }

    #[inline]
    fn next_part(&self, parts: &mut Parts) -> Option<&Part> {
        let part = self.parts[..parts.end as usize].get(parts.first as usize)?;
        parts.first = part.span.parts.end.max(parts.first + 1);
        Some(part)
    }
}

/// Its methods take a position in the text, and most return the one after what they have read.
struct Pass<'a> {
    text: &'a [u8],
    leads: &'a mut Leads,
    number_of: NumberOf<'a>,
    trail: Trail,
    parts: &'a mut Vec<Part>,
}

impl Pass<'_> {
    /// From an opening brace. `each` is given a lead and where that starts, and reads its value.
    #[inline(always)]
    fn members(
        &mut self,
        mut at: usize,
        mut each: impl FnMut(&mut Self, Lead, usize) -> Option<usize>,
    ) -> Option<usize> {
        let inside = self.after_space(at + 1);
        if self.text[inside] == b'}' {
            return Some(inside + 1);
        }
        loop {
            let lead = self
                .leads
                .read(&self.text[at..], &mut self.trail, self.number_of)?;
            let end = each(self, lead, at)?;
            at = self.after_space(end);
            match self.text[at] {
                b',' => {}
                b'}' => return Some(at + 1),
                _ => return None,
            }
        }
    }

    /// One that is inside `depth` arrays and objects. If it `is_kept`, so are its parts.
    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize, is_kept: bool) -> Option<Span> {
        let scalar = |len: usize, form| Span {
            start: at as u32,
            end: (at + len) as u32,
            form,
            parts: Parts::default(),
        };
        match &self.text[at..] {
            [b'"', inside @ ..] => {
                // As a signed byte, what is not ASCII is below the space too.
                let is_special =
                    |byte: u8| ((byte as i8) < b' ' as i8) | (byte == b'"') | (byte == b'\\');
                let len = len_until(inside, is_special);
                if inside[len] == b'"' {
                    return Some(scalar(len + 2, Form::PlainText));
                }
            }
            digits @ [b'1'..=b'9', ..] => {
                let len = len_until(digits, |byte| !byte.is_ascii_digit());
                if len <= MOST_DIGITS && !matches!(digits[len], b'.' | b'e' | b'E') {
                    return Some(scalar(len, Form::Digits));
                }
            }
            _ => {}
        }
        self.any_value(at, depth, is_kept)
    }

    #[inline(never)]
    fn any_value(&mut self, at: usize, depth: usize, is_kept: bool) -> Option<Span> {
        let (start, first) = (self.after_space(at), self.parts.len() as u32);
        let (form, end) = match self.text[start] {
            b'{' | b'[' if depth == DEEPEST => return None,
            b'{' => (Form::Object, self.object(start, depth + 1, is_kept)?),
            b'[' => (Form::Array, self.array(start, depth + 1, is_kept)?),
            _ => {
                let len = Reader::new(&self.text[start..]).raw_value()?.len();
                (Form::Other, start + len)
            }
        };
        Some(Span {
            start: start as u32,
            end: end as u32,
            form,
            parts: Parts {
                first,
                end: self.parts.len() as u32,
            },
        })
    }

    #[inline]
    fn object(&mut self, at: usize, depth: usize, is_kept: bool) -> Option<usize> {
        self.members(at, |pass, lead, at| {
            if is_kept && lead.name_has_escapes {
                return None;
            }
            let name = (at as u32 + lead.name_start, lead.name_len);
            pass.part(name, at + lead.len as usize, depth, is_kept)
        })
    }

    #[inline]
    fn array(&mut self, mut at: usize, depth: usize, is_kept: bool) -> Option<usize> {
        let inside = self.after_space(at + 1);
        if self.text[inside] == b']' {
            return Some(inside + 1);
        }
        loop {
            let end = self.part((0, 0), self.after_space(at + 1), depth, is_kept)?;
            at = self.after_space(end);
            match self.text[at] {
                b',' => {}
                b']' => return Some(at + 1),
                _ => return None,
            }
        }
    }

    #[inline(always)]
    fn part(
        &mut self,
        (name_start, name_len): (u32, u32),
        at: usize,
        depth: usize,
        is_kept: bool,
    ) -> Option<usize> {
        let place = self.parts.len();
        if is_kept {
            self.parts.push(Part::default());
        }
        let span = self.value(at, depth, is_kept)?;
        if is_kept {
            self.parts[place] = Part {
                name_start,
                name_len,
                span,
            };
        }
        Some(span.end as usize)
    }

    #[inline(always)]
    fn after_space(&self, mut at: usize) -> usize {
        while let b' ' | b'\t' | b'\r' | b'\n' = self.text[at] {
            at += 1;
        }
        at
    }
}

/// The padding must stop it. It is written so that the compiler uses vector instructions.
#[inline(always)]
fn len_until(text: &[u8], stops: impl Fn(u8) -> bool) -> usize {
    let mut len = 0;
    loop {
        let (chunk, mut marks) = (&text[len..len + CHUNK], [0; CHUNK]);
        for place in 0..CHUNK {
            marks[place] = u8::from(stops(chunk[place])).wrapping_neg();
        }
        if let Some(place) = first_marked(marks) {
            return len + place;
        }
        len += CHUNK;
    }
}

/// The place of the first byte that is all ones. The others must be zero.
#[inline(always)]
fn first_marked(marks: [u8; CHUNK]) -> Option<usize> {
    // By itself, the compiler takes the marks through memory, and each value waits for that.
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: every x86-64 processor has SSE2, and the load is of an array of its size.
    let (bits, bits_each) = unsafe {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8};
        (_mm_movemask_epi8(_mm_loadu_si128(marks.as_ptr().cast())), 1)
    };
    #[cfg(not(target_arch = "x86_64"))]
    let (bits, bits_each) = (u128::from_le_bytes(marks), 8);
    (bits != 0).then_some(bits.trailing_zeros() as usize / bits_each)
}

#[cfg(test)]
mod tests {
    use super::super::Quoted;
    use super::*;

    const NAMES: [&str; 5] = ["a", "n", "x", "é", "a name that is too long for a lead"];

    /// The last member of that name, as a reader finds it.
    fn member<'a>(object: &'a [u8], wanted: &str) -> Option<&'a [u8]> {
        let mut found = None;
        Reader::new(object).members(|reader, name| {
            let value = reader.raw_value()?;
            found = name.spells(wanted).then_some(value).or(found);
            Some(())
        })?;
        found
    }

    fn assert_same(outline: &Outline, text: &[u8], found: Option<Span>, expected: Option<&[u8]>) {
        assert_eq!(
            found.map(|it| &text[it.range()]),
            expected,
            "{}",
            text.escape_ascii()
        );
        let Some((span, value)) = found.zip(expected) else {
            return;
        };
        for name in ["a", "n"] {
            assert_same(
                outline,
                text,
                outline.member(span, name, text),
                member(value, name),
            );
        }
        let mut elements = span.elements().unwrap_or_default();
        Reader::new(value).elements(|reader| {
            assert_same(
                outline,
                text,
                outline.next_element(&mut elements),
                reader.raw_value(),
            );
            Some(())
        });
        assert!(outline.next_element(&mut elements).is_none());
    }

    #[test]
    fn finds_what_a_reader_does_whatever_it_has_seen_before() {
        let document = r#"{"a":"plain text, and longer than a chunk","x":[1,{"a":2,"n":[],"a":{}},[ 0]], "n" : 120 ,
            "\u00e9":"é\n","a name that is too long for a lead":-1.5e3,"y":{"n":{"a":"b"},"a":1},
            "z":0,"n":92233720368547758012,"w":null}"#;
        let number_of = |name: Quoted| NAMES.iter().position(|wanted| name.spells(wanted));
        let bytes = b"{}[]\",:\\ \n\0\x0c\x1f\x7f\x80\xc3\xff09-.eEan";
        let (mut random, mut valid) = (fastrand::Rng::with_seed(3), 0);
        let (mut outline, mut leads) = (Outline::default(), Leads::default());
        for round in 0..20_000 {
            // New names keep filling the table of leads.
            let name = format!("\"z{}\"", round * (round % 2));
            let mut text = document.replace("\"z\"", &name).into_bytes();
            let at = random.usize(..=text.len());
            let end = text.len().min(at + random.usize(..3));
            text.splice(
                at..end,
                random.choice(*bytes).filter(|_| random.u8(..4) > 0),
            );

            let padded = [&text[..], &Outline::PADDING].concat();
            let is_read = outline
                .read(&padded, &mut leads, (NAMES.len(), &number_of))
                .is_some();
            let is_object = super::super::depth(&text).is_some() && text.trim_ascii()[0] == b'{';
            let has_escaped_inner_name = memchr::memmem::find(&text, br#""\n":["#).is_some();
            assert_eq!(
                is_read,
                is_object && !has_escaped_inner_name,
                "{}",
                text.escape_ascii()
            );
            for (name, &field) in NAMES.iter().zip(&outline.fields).filter(|_| is_read) {
                assert_same(&outline, &text, field, member(&text, name));
            }
            valid += usize::from(is_read);
        }
        assert!(valid > 2000, "{valid}");
    }
}
