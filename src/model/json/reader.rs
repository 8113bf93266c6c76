//! Stepping through JSON text, checking it on the way. Nothing here recurses or converts.

use super::string::Quoted;

/// How deep `text` nests, if it is exactly one JSON value.
pub fn depth(text: &[u8]) -> Option<usize> {
    let mut reader = Reader::new(text);
    let depth = reader.skip()?;
    reader.finish().map(|()| depth)
}

/// Each method passes any white space first, and gives `None` if what follows is not what it reads.
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(text: &'a [u8]) -> Reader<'a> {
        Reader { rest: text }
    }

    /// The first byte of the next token.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\r' | b'\n', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    /// What has not been read.
    #[inline]
    pub(super) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Checks that nothing is left.
    #[inline]
    pub fn finish(&mut self) -> Option<()> {
        self.peek().is_none().then_some(())
    }

    /// Takes a punctuation mark, `true`, `false` or `null`.
    #[inline]
    pub fn token(&mut self, token: &str) -> Option<()> {
        self.peek();
        self.rest = self.rest.strip_prefix(token.as_bytes())?;
        Some(())
    }

    #[inline(always)]
    pub fn string(&mut self) -> Option<Quoted<'a>> {
        self.peek();
        Quoted::take_from(&mut self.rest)
    }

    /// A number as it is written.
    #[inline(always)]
    pub fn number(&mut self) -> Option<&'a [u8]> {
        self.peek();
        let mut rest = match self.rest.strip_prefix(b"-").unwrap_or(self.rest) {
            [b'0', rest @ ..] => rest,
            digits => after_digits(digits)?,
        };
        if let [b'.', digits @ ..] = rest {
            rest = after_digits(digits)?;
        }
        if let [b'e' | b'E', b'+' | b'-', digits @ ..] | [b'e' | b'E', digits @ ..] = rest {
            rest = after_digits(digits)?;
        }
        let number = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        Some(number)
    }

    /// Goes through an object. `each` is given a member's name, and must take its value.
    #[inline]
    pub fn members(
        &mut self,
        mut each: impl FnMut(&mut Self, Quoted<'a>) -> Option<()>,
    ) -> Option<()> {
        self.list(["{", "}"], |reader| {
            let name = reader.name()?;
            each(reader, name)
        })
    }

    /// Goes through an array. `each` must take one value.
    #[inline]
    pub fn elements(&mut self, each: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.list(["[", "]"], each)
    }

    /// Takes any value, and returns it as it is written.
    pub fn raw_value(&mut self) -> Option<&'a [u8]> {
        self.peek();
        let start = self.rest;
        self.skip()?;
        Some(&start[..start.len() - self.rest.len()])
    }

    /// Takes any value, and returns how deep it nests.
    #[inline(always)]
    pub fn skip(&mut self) -> Option<usize> {
        match self.peek()? {
            b'{' | b'[' => self.skip_container(),
            first => self.skip_scalar(first).map(|()| 0),
        }
    }

    #[inline(always)]
    fn skip_scalar(&mut self, first: u8) -> Option<()> {
        match first {
            b'"' => self.string().map(drop),
            b't' => self.token("true"),
            b'f' => self.token("false"),
            b'n' => self.token("null"),
            _ => self.number().map(drop),
        }
    }

    fn skip_container(&mut self) -> Option<usize> {
        let (mut open, mut deepest) = (OpenContainers::default(), 0);
        loop {
            match self.peek()? {
                bracket @ (b'{' | b'[') => {
                    self.rest = &self.rest[1..];
                    open.push(bracket == b'{');
                    deepest = deepest.max(open.depth);
                    if !matches!(self.peek()?, b'}' | b']') {
                        self.skip_name_if(open.is_in_object())?;
                        continue;
                    }
                }
                first => self.skip_scalar(first)?,
            }
            while self.token(",").is_none() {
                match open.is_in_object() {
                    true => self.token("}")?,
                    false => self.token("]")?,
                }
                open.pop();
                if open.depth == 0 {
                    return Some(deepest);
                }
            }
            self.skip_name_if(open.is_in_object())?;
        }
    }

    #[inline]
    fn skip_name_if(&mut self, is_in_object: bool) -> Option<()> {
        if is_in_object {
            self.name()?;
        }
        Some(())
    }

    #[inline(always)]
    pub(super) fn name(&mut self) -> Option<Quoted<'a>> {
        let name = self.string()?;
        self.token(":").map(|()| name)
    }

    #[inline]
    fn list(
        &mut self,
        [opening, closing]: [&str; 2],
        mut each: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.token(opening)?;
        if self.token(closing).is_some() {
            return Some(());
        }
        loop {
            each(self)?;
            if self.token(",").is_none() {
                return self.token(closing);
            }
        }
    }
}

/// What follows the digits that `text` starts with, of which there must be one at least.
#[inline]
fn after_digits(text: &[u8]) -> Option<&[u8]> {
    let len = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (len > 0).then(|| &text[len..])
}

/// A stack with one bit for each level, set for an object. The first 64 levels allocate nothing,
/// and the deepest text needs an eighth of its own length.
#[derive(Default)]
struct OpenContainers {
    depth: usize,
    innermost: u64,
    outer: Vec<u64>,
}

impl OpenContainers {
    fn push(&mut self, is_object: bool) {
        if self.is_at_word_boundary() {
            self.outer.push(self.innermost);
        }
        self.innermost = self.innermost << 1 | u64::from(is_object);
        self.depth += 1;
    }

    fn pop(&mut self) {
        self.depth -= 1;
        self.innermost >>= 1;
        if self.is_at_word_boundary() {
            self.innermost = self.outer.pop().expect("`push` kept it at this depth");
        }
    }

    fn is_in_object(&self) -> bool {
        self.innermost & 1 == 1
    }

    fn is_at_word_boundary(&self) -> bool {
        self.depth > 0 && self.depth.is_multiple_of(u64::BITS as usize)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    #[test]
    fn accepts_what_serde_json_does_when_it_converts_nothing() {
        let core = r#"{"a":"plain text, and long","x":[1,{"a":[]},{}], "n" : -0.5E+3 ,"\u00e9":"é\n",
            "y":"\"é, and more than a word of it \ud83d","z":[0,true,false,null,10e1]}"#;
        let deep = format!("{}{core}{}", r#"[[{"":"#.repeat(43), "}]]".repeat(43));
        assert_eq!(depth(deep.as_bytes()), Some(3 * 43 + 4));
        let bytes = b"{}[]\",:\\ \n\x0c\x1f\x7f\x80\xc3\xff09-+.eEaun";
        let (mut random, mut valid) = (fastrand::Rng::with_seed(3), 0);
        for round in 0..20_000 {
            let mut text = Vec::from(if round % 8 == 0 { &deep } else { core });
            let at = random.usize(..=text.len());
            let end = text.len().min(at + random.usize(..3));
            text.splice(
                at..end,
                random.choice(*bytes).filter(|_| random.u8(..4) > 0),
            );
            let is_json = serde_json::from_slice::<&RawValue>(&text).is_ok();
            assert_eq!(depth(&text).is_some(), is_json, "{}", text.escape_ascii());
            valid += usize::from(is_json);
        }
        assert!(valid > 2000, "{valid}");
    }
}
