//! Cuts a stream into records: JSON Lines, pretty-printed objects, or arrays of objects.
//!
//! A record is ready as soon as its last byte is in, and how the stream was cut into pieces
//! never changes the result.

use serde::{Deserialize, Serialize};

use super::buffer::{BYTE_ORDER_MARK, Buffer, Part, Position};
use super::flaw::Flaw;
use super::limits::MAX_RECORD_LEN;
use super::scan::Scan;
use super::skip::{Skip, Skipped};

/// What the text so far says about that which follows.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Layout {
    /// The width of the current line's margin: blanks, and the punctuation of an array.
    indent: usize,
    in_array: bool,
    seen_record: bool,
}

#[derive(Default)]
enum State {
    #[default]
    Between,
    InRecord(Scan),
    Skipping {
        skip: Skip,
        flaw: Flaw,
        began: (Position, Layout),
    },
}

#[derive(Default)]
pub struct Splitter {
    buffer: Buffer,
    layout: Layout,
    state: State,
    /// Whether a flaw is given once for each line that it spoils, with the line's text.
    keeps_strays: bool,
    /// That line so far, and where it starts.
    stray: Vec<u8>,
    stray_at: Option<Position>,
}

impl Splitter {
    pub(super) fn starting_at(at: Position, layout: Layout, keeps_strays: bool) -> Splitter {
        Splitter {
            buffer: Buffer::starting_at(at),
            layout,
            keeps_strays,
            ..Splitter::default()
        }
    }

    /// The latest point from which a new splitter would go on as this one does.
    pub(super) fn restart_point(&self) -> (Position, Layout) {
        match self.state {
            State::Skipping { began, .. } => began,
            _ => (self.buffer.position(), self.layout),
        }
    }

    /// Takes the next piece of the stream. An empty one marks the end.
    pub fn feed(&mut self, piece: &[u8]) {
        self.buffer.feed(piece);
    }

    /// The next record, or what is wrong with it. `None` once the pieces so far are used up.
    pub fn next_record(&mut self) -> Option<(Position, Result<&[u8], Flaw>)> {
        let Part { at, text, flaw } = self.next_part()?;
        Some((at, flaw.map_or(Ok(text), Err)))
    }

    pub(super) fn next_part(&mut self) -> Option<Part<'_>> {
        loop {
            let at = self.buffer.position();
            let flaw = match &mut self.state {
                &mut State::Skipping { flaw, .. } => match self.skip_line()? {
                    Some(at) if self.stray.len() > MAX_RECORD_LEN => {
                        return Some(Part::flawed(at, &[], Flaw::TooLarge));
                    }
                    Some(at) => return Some(Part::flawed(at, self.stray.trim_ascii_end(), flaw)),
                    None => continue,
                },
                State::InRecord(scan) => match scan.resume(self.buffer.rest()) {
                    Ok(Some(len)) => {
                        self.consume(len);
                        (self.state, self.layout.seen_record) = (State::Between, true);
                        return Some(Part::whole(at, self.buffer.last_consumed(len)));
                    }
                    Ok(None) if self.buffer.is_at_end() => Flaw::Truncated,
                    Ok(None) => return None,
                    Err(flaw) => flaw,
                },
                State::Between => match self.step_between()? {
                    Ok(()) => continue,
                    Err(flaw) => flaw,
                },
            };
            // From the record's start: the scan may have run on through good records.
            self.state = State::Skipping {
                skip: Skip::new(self.layout.indent, self.layout.in_array),
                flaw,
                began: (at, self.layout),
            };
            if !self.keeps_strays || flaw == Flaw::OpenArray {
                return Some(Part::flawed(at, &[], flaw));
            }
        }
    }

    /// Passes up to a line of a broken record. Gives its start if it is now complete in `stray`,
    /// and `None` if more must arrive first.
    fn skip_line(&mut self) -> Option<Option<Position>> {
        let State::Skipping { skip, .. } = &mut self.state else {
            return Some(None);
        };
        let (rest, is_at_end) = (self.buffer.rest(), self.buffer.is_at_end());
        let (len, has_ended) = match skip.resume(rest, is_at_end) {
            Skipped::End(len) => (len, true),
            Skipped::SoFar(len) => (len, false),
        };
        let is_line_over = rest[..len].ends_with(b"\n");
        if self.keeps_strays {
            if self.stray_at.is_none() {
                self.stray.clear();
                self.stray_at = Some(self.buffer.position());
            }
            let room = (MAX_RECORD_LEN + 1).saturating_sub(self.stray.len());
            self.stray.extend_from_slice(&rest[..len.min(room)]);
        }
        self.consume(len);
        if has_ended {
            self.state = State::Between;
        }
        let can_go_on = has_ended || is_line_over;
        let stray_at = self.stray_at.take_if(|_| can_go_on || is_at_end);
        let stray_at = stray_at.filter(|_| !self.stray.trim_ascii().is_empty());
        (can_go_on || stray_at.is_some()).then_some(stray_at)
    }

    /// Passes one separator or enters a record. `None` if more must arrive first.
    fn step_between(&mut self) -> Option<Result<(), Flaw>> {
        let (rest, is_at_end) = (self.buffer.rest(), self.buffer.is_at_end());
        let layout = &mut self.layout;
        match rest {
            [] if is_at_end && layout.in_array => return Some(Err(Flaw::OpenArray)),
            [] => return None,
            [b'{', ..] => self.state = State::InRecord(Scan::default()),
            [b' ' | b'\t' | b'\r' | b'\n' | b',', ..] => self.consume(1),
            [b']', ..] if layout.in_array => {
                layout.in_array = false;
                self.consume(1);
            }
            [b'[', after @ ..] if !layout.in_array => {
                // Among records, a line such as `[INFO] started` is a stray, not an array.
                match after.first() {
                    None if !is_at_end => return None,
                    Some(b'{' | b']' | b' ' | b'\r' | b'\n') => {}
                    _ if layout.seen_record || self.keeps_strays => {
                        return Some(Err(Flaw::NotAnObject));
                    }
                    _ => {}
                }
                layout.in_array = true;
                self.consume(1);
            }
            _ if rest[0] == 0 || rest.starts_with(BYTE_ORDER_MARK) => self.buffer.pass_filler(),
            _ if self.buffer.may_start_with_mark() => return None,
            _ => return Some(Err(Flaw::NotAnObject)),
        }
        Some(Ok(()))
    }

    fn consume(&mut self, len: usize) {
        let before = self.buffer.position();
        let bytes = self.buffer.consume(len);
        let indent = &mut self.layout.indent;
        let margin = || bytes.iter().take_while(|b| b" \t[,".contains(b)).count();
        if bytes.len() < len {
            *indent = margin();
        } else if before.column == *indent as u64 + 1 {
            *indent += margin();
        }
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
