//! The parts of Go's syntax that stand for one character: literals, escapes and classes.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::tree::{bad_pattern, too_large};
use crate::query::{Error, Result};

/// A few bytes such as `\pL` stand for hundreds of ranges, or thousands of characters to fold.
const MAX_WORK: usize = 1 << 18;

/// Each pair of characters is a range.
const PERL_CLASSES: [(char, &str); 3] = [('d', "09"), ('s', "\t\n\x0c\r  "), ('w', "09AZ__az")];
const POSIX_CLASSES: [(&str, &str); 14] = [
    ("alnum", "09AZaz"),
    ("alpha", "AZaz"),
    ("ascii", "\0\x7f"),
    ("blank", "\t\t  "),
    ("cntrl", "\0\x1f\x7f\x7f"),
    ("digit", "09"),
    ("graph", "!~"),
    ("lower", "az"),
    ("print", " ~"),
    ("punct", "!/:@[`{~"),
    ("space", "\t\r  "),
    ("upper", "AZ"),
    ("word", "09AZ__az"),
    ("xdigit", "09AFaf"),
];

/// Takes `prefix` from the front of `rest`, if it is there.
pub fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix)
        .map(|after| *rest = after)
        .is_some()
}

#[derive(Default)]
pub struct ClassReader {
    /// How many ranges and characters it has handled.
    pub work: usize,
}

impl ClassReader {
    pub fn dot(takes_newline: bool) -> ClassUnicode {
        negated(&from_pairs(if takes_newline { "" } else { "\n\n" }))
    }

    /// Takes a literal, an escape or a class in brackets.
    pub fn read(&mut self, rest: &mut &str, ignores_case: bool) -> Result<ClassUnicode> {
        if eat(rest, "[") {
            return self.bracketed(rest, ignores_case);
        }
        match take_escaped_class(rest)? {
            Some((class, is_negated)) => self.finish(class, ignores_case, is_negated),
            None => self.literal(take_code_point(rest)?, ignores_case),
        }
    }

    pub fn literal(&mut self, code_point: u32, ignores_case: bool) -> Result<ClassUnicode> {
        self.finish(
            ClassUnicode::new(range(code_point, code_point)),
            ignores_case,
            false,
        )
    }

    /// What follows a `[`. A `]` that comes first is a literal, and so is a `-` that makes no range.
    fn bracketed(&mut self, rest: &mut &str, ignores_case: bool) -> Result<ClassUnicode> {
        let (is_negated, mut ranges) = (eat(rest, "^"), Vec::new());
        loop {
            let named = match rest.starts_with("[:") {
                true => self.take_posix_class(rest)?,
                false => take_escaped_class(rest)?,
            };
            match named {
                Some((class, is_negated)) => {
                    ranges.extend(self.finish(class, ignores_case, is_negated)?.iter())
                }
                None => ranges.extend(take_range(rest)?),
            }
            if eat(rest, "]") {
                return self.finish(ClassUnicode::new(ranges), ignores_case, is_negated);
            }
        }
    }

    /// Takes `[:alpha:]` or `[:^alpha:]`. `None` if there is no `:]` to end it.
    fn take_posix_class(&mut self, rest: &mut &str) -> Result<Option<Named>> {
        let Some((mut name, after)) = rest["[:".len()..].split_once(":]") else {
            self.count_work(rest.len())?;
            return Ok(None);
        };
        let is_negated = eat(&mut name, "^");
        let known = POSIX_CLASSES.iter().find(|(known, _)| *known == name);
        let (_, pairs) = known.ok_or_else(|| unknown_class(name))?;
        *rest = after;
        Ok(Some((from_pairs(pairs), is_negated)))
    }

    /// Case is folded first, so that a negated class leaves out a letter in every case.
    fn finish(
        &mut self,
        mut class: ClassUnicode,
        ignores_case: bool,
        is_negated: bool,
    ) -> Result<ClassUnicode> {
        if ignores_case {
            // Folding visits each character, and only a few thousand can have another case.
            static CASED: LazyLock<ClassUnicode> = LazyLock::new(|| {
                property("Changes_When_Casemapped").expect("it is a Unicode property")
            });
            let mut cased = class.clone();
            if cased.iter().any(|range| range.len() > 128) {
                cased.intersect(&CASED);
            }
            self.count_work(cased.iter().map(ClassUnicodeRange::len).sum())?;
            cased.case_fold_simple();
            class.union(&cased);
        }
        if is_negated {
            class = negated(&class);
        }
        self.count_work(class.ranges().len()).map(|()| class)
    }

    fn count_work(&mut self, more: usize) -> Result<()> {
        self.work += more;
        (self.work <= MAX_WORK).then_some(()).ok_or_else(too_large)
    }
}

/// A class, and whether it is to be negated.
type Named = (ClassUnicode, bool);

/// Takes `\d`, `\pL`, `\P{^Greek}` or the like, if one comes next.
fn take_escaped_class(rest: &mut &str) -> Result<Option<Named>> {
    let &[b'\\', letter, ..] = rest.as_bytes() else {
        return Ok(None);
    };
    let (is_negated, letter) = (
        letter.is_ascii_uppercase(),
        char::from(letter.to_ascii_lowercase()),
    );
    if let Some((_, pairs)) = PERL_CLASSES.iter().find(|(known, _)| *known == letter) {
        *rest = &rest[2..];
        return Ok(Some((from_pairs(pairs), is_negated)));
    }
    if letter != 'p' {
        return Ok(None);
    }
    let named = match rest[2..].strip_prefix('{') {
        Some(braced) => braced.split_once('}'),
        None => rest[2..].split_at_checked(1),
    };
    let mut name;
    (name, *rest) = named.ok_or_else(|| bad_pattern(r"\p needs a letter, or a name in braces"))?;
    let is_negated = is_negated != eat(&mut name, "^");
    let class = category_or_script(name).ok_or_else(|| unknown_class(name))?;
    Ok(Some((class, is_negated)))
}

fn category_or_script(name: &str) -> Option<ClassUnicode> {
    let name = name.replace(['_', '-', ' '], "").to_ascii_lowercase();
    match name.as_str() {
        _ if !name.bytes().all(|byte| byte.is_ascii_alphabetic()) => None,
        // No text holds a surrogate.
        "cs" | "surrogate" => Some(ClassUnicode::empty()),
        _ => property(&format!("gc={name}")).or_else(|| property(&format!("sc={name}"))),
    }
}

fn property(query: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(&format!(r"\p{{{query}}}"))
        .ok()?
        .into_kind()
    {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(only) => Some(from_pairs(&str::from_utf8(&only.0).ok()?.repeat(2))),
        _ => None,
    }
}

fn unknown_class(name: &str) -> Error {
    bad_pattern(format!("there is no class named {name:.40}"))
}

/// `ClassUnicode::negate` takes the surrogates between two ranges for a gap, and fills it wrongly.
fn negated(class: &ClassUnicode) -> ClassUnicode {
    let mut others = from_pairs("\0\u{10ffff}");
    others.difference(class);
    others
}

fn from_pairs(pairs: &str) -> ClassUnicode {
    let mut chars = pairs.chars();
    ClassUnicode::new(std::iter::from_fn(|| {
        Some(ClassUnicodeRange::new(chars.next()?, chars.next()?))
    }))
}

/// Takes one character within brackets, or a range of them.
fn take_range(rest: &mut &str) -> Result<Option<ClassUnicodeRange>> {
    let first = take_code_point(rest)?;
    let is_range = !rest.starts_with("-]") && eat(rest, "-");
    let last = if is_range {
        take_code_point(rest)?
    } else {
        first
    };
    match first <= last {
        true => Ok(range(first, last)),
        false => Err(bad_pattern("a range ends before it starts")),
    }
}

/// An escape can name a surrogate, which is left out.
fn range(first: u32, last: u32) -> Option<ClassUnicodeRange> {
    let first = char::from_u32(first).unwrap_or('\u{e000}');
    let last = char::from_u32(last).unwrap_or('\u{d7ff}');
    (first <= last).then(|| ClassUnicodeRange::new(first, last))
}

fn take_code_point(rest: &mut &str) -> Result<u32> {
    let start = *rest;
    match take_char(rest).ok_or_else(|| bad_pattern("missing ]"))? {
        '\\' => take_escape(rest).ok_or_else(|| bad_pattern(format!("invalid escape {start:.2}"))),
        c => Ok(c.into()),
    }
}

/// What follows a backslash.
fn take_escape(rest: &mut &str) -> Option<u32> {
    let count_digits = |text: &str, radix| text.chars().take_while(|c| c.is_digit(radix)).count();
    let take_number = |rest: &mut &str, len, radix| {
        let digits;
        (digits, *rest) = rest.split_at(len);
        u32::from_str_radix(digits, radix).ok()
    };
    // One digit other than 0 would be a back-reference.
    let octal_digits = rest
        .bytes()
        .take(3)
        .take_while(|c| matches!(c, b'0'..=b'7'))
        .count();
    if octal_digits > 1 || rest.starts_with('0') {
        return take_number(rest, octal_digits, 8);
    }
    match take_char(rest)? {
        'x' if eat(rest, "{") => {
            let number = take_number(rest, count_digits(rest, 16), 16)?;
            (eat(rest, "}") && number <= char::MAX.into()).then_some(number)
        }
        'x' if count_digits(rest.get(..2)?, 16) == 2 => take_number(rest, 2, 16),
        'a' => Some(0x07),
        'f' => Some(0x0c),
        'n' => Some(0x0a),
        'r' => Some(0x0d),
        't' => Some(0x09),
        'v' => Some(0x0b),
        c => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c.into()),
    }
}

fn take_char(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}
