//! Finds where a broken record ends, in constant memory.
//!
//! Its brackets cannot be trusted, so layout decides: the record ends before the next line that
//! is indented no further than its first. In an array, where records can share a line, it also
//! ends before a `,{` outside any array of its own.
//! Both rules pass over the objects nested in it, which must not become events.

#[derive(Default)]
pub(super) struct Skip {
    indent: usize,
    in_array: bool,
    /// Lines begun after the record's first, not counting blank ones.
    later_lines: usize,
    /// The indentation so far, while at the start of a later line.
    margin: Option<usize>,
    previous: u8,
    in_string: bool,
    escaped: bool,
    objects: usize,
    arrays: usize,
    /// How many objects were open around the outermost open array.
    objects_around_arrays: usize,
}

pub(super) enum Skipped {
    /// The record ends after this many bytes.
    End(usize),
    /// It takes at least this many.
    SoFar(usize),
}

impl Skip {
    pub fn new(indent: usize, in_array: bool) -> Skip {
        Skip {
            indent,
            in_array,
            ..Skip::default()
        }
    }

    /// Stops at the end of a line.
    pub fn resume(&mut self, bytes: &[u8], at_end: bool) -> Skipped {
        for (at, &byte) in bytes.iter().enumerate() {
            match (byte, self.margin) {
                (b'\n', _) => {
                    self.margin = Some(0);
                    return Skipped::SoFar(at + 1);
                }
                (b'\r', _) => self.margin = Some(0),
                (b' ' | b'\t' | b',', Some(margin)) => self.margin = Some(margin + 1),
                (b' ' | b'\t', None) => {}
                (b'}', Some(margin)) if margin <= self.indent => return Skipped::End(at + 1),
                (_, Some(margin)) if self.line_starts_record(byte, margin) => {
                    return Skipped::End(at);
                }
                (_, Some(_)) => (self.margin, self.later_lines) = (None, self.later_lines + 1),
                (_, None) => {
                    if self.in_array && self.later_lines == 0 {
                        let next = bytes.get(at + 1).copied();
                        if next.is_none() && !at_end {
                            return Skipped::SoFar(at);
                        }
                        if self.ends_within_line(byte, next) {
                            return Skipped::End(at);
                        }
                    }
                    self.previous = byte;
                }
            }
        }
        Skipped::SoFar(bytes.len())
    }

    fn line_starts_record(&self, first: u8, margin: usize) -> bool {
        let could_be_nested = self.later_lines > 0 || matches!(self.previous, b'[' | b':');
        margin <= self.indent || (first == b'{' && !could_be_nested)
    }

    fn ends_within_line(&mut self, byte: u8, next: Option<u8>) -> bool {
        let escaped = std::mem::take(&mut self.escaped);
        let outside = self.objects == 0 && self.arrays == 0;
        // After a lost quote, `{"` and `":` still show where strings really are.
        let opens_object = byte == b'{' && (!self.in_string || next == Some(b'"'));
        match byte {
            _ if escaped => {}
            _ if opens_object && self.previous == b',' && self.arrays == 0 => return true,
            _ if opens_object => (self.objects, self.in_string) = (self.objects + 1, false),
            b'"' => self.in_string = !self.in_string && next != Some(b':'),
            b'\\' => self.escaped = true,
            _ if self.in_string => {}
            b',' | b']' if outside => return true,
            b'[' => {
                if self.arrays == 0 {
                    self.objects_around_arrays = self.objects;
                }
                self.arrays += 1;
            }
            b']' => self.arrays = self.arrays.saturating_sub(1),
            b'}' => {
                self.objects = self.objects.saturating_sub(1);
                if self.objects < self.objects_around_arrays {
                    self.arrays = 0;
                }
            }
            _ => {}
        }
        false
    }
}
