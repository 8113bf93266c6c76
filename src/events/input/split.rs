//! Cuts a stream into records: JSON Lines, pretty-printed objects, or arrays of objects.
//!
//! A record is ready as soon as its last byte is in, and how the stream was cut into pieces
//! never changes the result.

use std::fmt;

use super::scan::{Flaw, Scan};
use super::skip::{Skip, Skipped};

/// Found between records when files that start with one are concatenated.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A line and a byte column, both from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

enum State {
    Between,
    InRecord(Scan),
    Skipping(Skip),
}

pub struct Splitter {
    buffer: Vec<u8>,
    /// The first byte not yet consumed, and where it is in the stream.
    start: usize,
    position: Position,
    /// The width of the current line's margin: blanks, and the punctuation of an array.
    indent: usize,
    state: State,
    in_array: bool,
    seen_record: bool,
    at_end: bool,
}

impl Default for Splitter {
    fn default() -> Splitter {
        Splitter {
            buffer: Vec::new(),
            start: 0,
            position: Position { line: 1, column: 1 },
            indent: 0,
            state: State::Between,
            in_array: false,
            seen_record: false,
            at_end: false,
        }
    }
}

impl Splitter {
    /// Takes the next piece of the stream. An empty one marks the end.
    pub fn feed(&mut self, piece: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.buffer.extend_from_slice(piece);
        self.at_end = piece.is_empty();
    }

    /// The next record, or what is wrong with it. `None` once the pieces so far are used up.
    pub fn next_record(&mut self) -> Option<(Position, Result<&[u8], Flaw>)> {
        loop {
            let (start, position) = (self.start, self.position);
            let rest = &self.buffer[start..];
            let flaw = match &mut self.state {
                State::Skipping(skip) => {
                    let (len, ended) = match skip.resume(rest, self.at_end) {
                        Skipped::End(len) => (len, true),
                        Skipped::SoFar(len) => (len, false),
                    };
                    self.consume(len);
                    if !ended {
                        return None;
                    }
                    self.state = State::Between;
                    continue;
                }
                State::InRecord(scan) => match scan.resume(rest) {
                    Ok(Some(len)) => {
                        self.consume(len);
                        (self.state, self.seen_record) = (State::Between, true);
                        return Some((position, Ok(&self.buffer[start..start + len])));
                    }
                    Ok(None) if self.at_end => Flaw::Truncated,
                    Ok(None) => return None,
                    Err(flaw) => flaw,
                },
                State::Between => match self.step_between()? {
                    Ok(()) => continue,
                    Err(flaw) => flaw,
                },
            };
            // From the record's start: the scan may have run on through good records.
            self.state = State::Skipping(Skip::new(self.indent, self.in_array));
            return Some((position, Err(flaw)));
        }
    }

    /// Passes one separator or enters a record. `None` if more must arrive first.
    fn step_between(&mut self) -> Option<Result<(), Flaw>> {
        let rest = &self.buffer[self.start..];
        match rest {
            [] if self.at_end && self.in_array => return Some(Err(Flaw::OpenArray)),
            [] => return None,
            [b'{', ..] => self.state = State::InRecord(Scan::default()),
            [b' ' | b'\t' | b'\r' | b'\n' | b',', ..] => self.consume(1),
            [b']', ..] if self.in_array => {
                self.in_array = false;
                self.consume(1);
            }
            [b'[', after @ ..] if !self.in_array => {
                // Among records, a line such as `[INFO] started` is a stray, not an array.
                match after.first() {
                    None if !self.at_end => return None,
                    Some(b'{' | b']' | b' ' | b'\r' | b'\n') => {}
                    _ if self.seen_record => return Some(Err(Flaw::NotAnObject)),
                    _ => {}
                }
                self.in_array = true;
                self.consume(1);
            }
            _ if rest.starts_with(BYTE_ORDER_MARK) => self.start += BYTE_ORDER_MARK.len(),
            _ if BYTE_ORDER_MARK.starts_with(rest) && !self.at_end => return None,
            _ => return Some(Err(Flaw::NotAnObject)),
        }
        Some(Ok(()))
    }

    fn consume(&mut self, len: usize) {
        let mut bytes = &self.buffer[self.start..self.start + len];
        self.start += len;
        if let Some(last) = memchr::memrchr(b'\n', bytes) {
            self.position.line += memchr::memchr_iter(b'\n', bytes).count() as u64;
            (self.position.column, self.indent) = (1, 0);
            bytes = &bytes[last + 1..];
        }
        if self.position.column == self.indent as u64 + 1 {
            self.indent += bytes.iter().take_while(|b| b" \t[,".contains(b)).count();
        }
        self.position.column += bytes.len() as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records without their white space, and `!LINE` for each flaw.
    fn split_in_pieces(input: &[u8], len: usize) -> Vec<String> {
        let mut splitter = Splitter::default();
        let mut found = Vec::new();
        for piece in input.chunks(len).chain([&[][..]]) {
            splitter.feed(piece);
            while let Some((position, record)) = splitter.next_record() {
                found.push(match record {
                    Ok(json) => String::from_utf8_lossy(json).split_whitespace().collect(),
                    Err(_) => format!("!{}", position.line),
                });
                assert!(found.len() <= input.len() + 1, "no progress");
            }
        }
        found
    }

    fn split(input: &str) -> String {
        let whole = split_in_pieces(input.as_bytes(), usize::MAX);
        assert_eq!(split_in_pieces(input.as_bytes(), 1), whole, "{input:?}");
        whole.join(" ")
    }

    #[test]
    fn layouts_give_the_same_records() {
        for input in [
            "{\"a\":\"}\\\"\"}\n{\"b\":[{}]}",
            "\u{feff}{\"a\":\"}\\\"\"}\r\n\r\n\u{feff}{\"b\":[{}]}\r\n",
            "{\n\"a\": \"}\\\"\"\n}\n{\n\"b\": [\n{}\n]\n}\n",
            "[{\"a\":\"}\\\"\"},{\"b\":[{}]}]",
            "[\n  {\"a\":\"}\\\"\"}\n]\n[]\n[{\"b\":[{}]}]",
        ] {
            assert_eq!(split(input), r#"{"a":"}\""} {"b":[{}]}"#);
        }
    }

    #[test]
    fn a_line_cut_anywhere_costs_only_itself() {
        let record = r#"{"a": "x\"y", "b": [1, {"c": 2}, {"d": []}], "e": {"f": null}}"#;
        for cut in 1..record.len() {
            let input = format!("{{}}\n{}\n{{\"n\":1}}\n{{\"n\":2}}\n", &record[..cut]);
            assert_eq!(split(&input), r#"{} !2 {"n":1} {"n":2}"#, "{input}");
        }
    }

    #[test]
    fn a_pretty_record_cut_anywhere_costs_only_itself() {
        let record = "{\n    \"a\": [\n      {\"b\": 1},\n      {\"c\": \"x\"}\n    ]\n  }";
        for cut in 1..record.len() {
            let objects = format!("  {}\n  {{\n    \"n\": 1\n  }}\n", &record[..cut]);
            assert_eq!(split(&objects), r#"!1 {"n":1}"#, "{objects}");
            let array = format!("[\n  {},\n  {{\n    \"n\": 1\n  }}\n]", &record[..cut]);
            assert_eq!(split(&array), r#"!2 {"n":1}"#, "{array}");
        }
    }

    #[test]
    fn a_bad_element_of_a_one_line_array_costs_only_itself() {
        for bad in [
            r#"{"a":"x}"#,
            r#"{"a":x"}"#,
            r#"{"a":1"#,
            r#"{"a":["x"}"#,
            r#"{"a":["x],"b":1}"#,
            r#"{"a" 1,"b":[{"c":1},{"c":2}]}"#,
            r#""a":1}"#,
            "7",
            "[{},{}]",
        ] {
            let input = format!(r#"[{{}},{bad},{{"n":1}}, {{"n":2}}]"#);
            assert_eq!(split(&input), r#"{} !1 {"n":1} {"n":2}"#, "{input}");
        }
    }

    #[test]
    fn strays_and_early_ends_are_flaws() {
        assert_eq!(split("{}\n[INFO] up\noops\n {}\n{\"a\""), "{} !2 !3 {} !5");
        assert_eq!(split("[{},\n{}"), "{} {} !2");
    }

    #[test]
    fn limits_are_exact() {
        let nested = |depth| format!("{{\"a\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
        assert_eq!(split(&nested(127)), nested(127));
        assert_eq!(split(&format!("[{},{{}}]", nested(128))), "!1 {}");
        let sized = |len: usize| format!("{{\"a\":\"{}\"}}", "x".repeat(len - 8));
        let scan = |len| Scan::default().resume(sized(len).as_bytes());
        assert_eq!(scan(20 << 20), Ok(Some(20 << 20)));
        assert_eq!(scan((20 << 20) + 1), Err(Flaw::TooLarge));
    }

    #[test]
    fn noise_splits_the_same_in_any_pieces() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let noise = (0..24).map(|_| random.choice(b"{{}}[]\"\":,\\ \n\ra").unwrap());
            split(&noise.map(|&byte| char::from(byte)).collect::<String>());
        }
    }
}
