//! Parsing the syntax of Go's `regexp`.
//!
//! `regex-syntax` has a parser, but it reads many texts differently: classes, braces, octal
//! escapes, flags and what may be repeated.

use foldhash::HashMap;
use regex_syntax::hir::{ClassUnicode, Look};

use super::class::{ClassReader, eat};
use super::tree::{MAX_COUNT, MAX_HEIGHT, Node, Tree, bad_pattern};
use crate::query::Result;

pub fn parse(pattern: &str) -> Result<Tree> {
    let mut parser = Parser {
        rest: pattern,
        reader: ClassReader::default(),
        classes: Vec::new(),
        class_indexes: HashMap::default(),
    };
    let root = parser.choice(Flags::default(), 0)?.node;
    if !parser.rest.is_empty() {
        return Err(bad_pattern("unexpected )"));
    }
    Ok(Tree {
        root,
        classes: parser.classes,
        class_work: parser.reader.work,
    })
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    is_multiline: bool,
    dot_takes_newline: bool,
    is_ungreedy: bool,
}

/// A node, with what the limits need to know of it.
struct Measured {
    node: Node,
    height: usize,
    /// The greatest product of counts on any path down from it.
    count_product: u32,
}

impl Measured {
    fn leaf(node: Node) -> Measured {
        Measured {
            node,
            height: 1,
            count_product: 1,
        }
    }

    fn above(node: Node, child_height: usize, count_product: u32) -> Result<Measured> {
        let height = deeper(child_height)?;
        Ok(Measured {
            node,
            height,
            count_product,
        })
    }

    fn list(mut children: Vec<Measured>, make: fn(Vec<Node>) -> Node) -> Result<Measured> {
        if children.len() == 1 {
            return Ok(children.remove(0));
        }
        let height = children.iter().map(|child| child.height).max();
        let product = children.iter().map(|child| child.count_product).max();
        let node = make(children.into_iter().map(|child| child.node).collect());
        Measured::above(node, height.unwrap_or(0), product.unwrap_or(1))
    }
}

fn deeper(depth: usize) -> Result<usize> {
    match depth < MAX_HEIGHT {
        true => Ok(depth + 1),
        false => Err(bad_pattern(format!("it nests over {MAX_HEIGHT} deep"))),
    }
}

struct Parser<'a> {
    rest: &'a str,
    reader: ClassReader,
    classes: Vec<ClassUnicode>,
    class_indexes: HashMap<Vec<(char, char)>, usize>,
}

impl Parser<'_> {
    /// Reads up to a `)` or the end. A change of flags lasts until then, across any `|`.
    fn choice(&mut self, mut flags: Flags, depth: usize) -> Result<Measured> {
        let mut branches = vec![self.sequence(&mut flags, depth)?];
        while eat(&mut self.rest, "|") {
            branches.push(self.sequence(&mut flags, depth)?);
        }
        Measured::list(branches, Node::Choice)
    }

    fn sequence(&mut self, flags: &mut Flags, depth: usize) -> Result<Measured> {
        let (mut items, mut was_repeat) = (Vec::new(), false);
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let counts = take_counts(&mut self.rest);
            match counts {
                Some(_) if was_repeat => return Err(bad_pattern("a repetition is repeated")),
                Some(counts) => {
                    let is_greedy = eat(&mut self.rest, "?") == flags.is_ungreedy;
                    let body = items
                        .pop()
                        .ok_or_else(|| bad_pattern("there is nothing to repeat"))?;
                    items.push(repeat(body, counts, is_greedy)?);
                }
                None if eat(&mut self.rest, "(") => items.extend(self.group(flags, depth)?),
                None if eat(&mut self.rest, r"\Q") => self.quotation(*flags, &mut items)?,
                None => items.push(Measured::leaf(self.atom(*flags)?)),
            }
            was_repeat = counts.is_some();
        }
        Measured::list(items, Node::Sequence)
    }

    /// What follows a `(`. `None` if it only changes the flags.
    fn group(&mut self, flags: &mut Flags, depth: usize) -> Result<Option<Measured>> {
        let mut inner_flags = *flags;
        if eat(&mut self.rest, "?P<") || eat(&mut self.rest, "?<") {
            let is_name = |name: &str| {
                !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
            };
            let named = self.rest.split_once('>').filter(|(name, _)| is_name(name));
            (_, self.rest) = named
                .ok_or_else(|| bad_pattern("a group's name is invalid, or it looks behind"))?;
        } else if eat(&mut self.rest, "?") {
            inner_flags = take_flags(&mut self.rest, *flags)
                .ok_or_else(|| bad_pattern("what follows (? is not supported"))?;
            if eat(&mut self.rest, ")") {
                *flags = inner_flags;
                return Ok(None);
            }
            eat(&mut self.rest, ":");
        }
        let inside = self.choice(inner_flags, deeper(depth)?)?;
        match eat(&mut self.rest, ")") {
            true => Ok(Some(inside)),
            false => Err(bad_pattern("missing )")),
        }
    }

    /// What follows a `\Q`, up to a `\E` or the end.
    fn quotation(&mut self, flags: Flags, items: &mut Vec<Measured>) -> Result<()> {
        let quoted;
        (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
        for c in quoted.chars() {
            let class = self.reader.literal(c.into(), flags.ignores_case)?;
            items.push(Measured::leaf(self.class_node(class)));
        }
        Ok(())
    }

    fn atom(&mut self, flags: Flags) -> Result<Node> {
        let (start, end) = match flags.is_multiline {
            true => (Look::StartLF, Look::EndLF),
            false => (Look::Start, Look::End),
        };
        let looks = [
            ("^", start),
            ("$", end),
            (r"\A", Look::Start),
            (r"\z", Look::End),
            (r"\b", Look::WordAscii),
            (r"\B", Look::WordAsciiNegate),
        ];
        if let Some((_, look)) = looks
            .into_iter()
            .find(|(text, _)| eat(&mut self.rest, text))
        {
            return Ok(Node::Look(look));
        }
        let class = match eat(&mut self.rest, ".") {
            true => ClassReader::dot(flags.dot_takes_newline),
            false => self.reader.read(&mut self.rest, flags.ignores_case)?,
        };
        Ok(self.class_node(class))
    }

    fn class_node(&mut self, class: ClassUnicode) -> Node {
        let ranges = class.iter().map(|range| (range.start(), range.end()));
        Node::Class(
            *self
                .class_indexes
                .entry(ranges.collect())
                .or_insert_with(|| {
                    self.classes.push(class);
                    self.classes.len() - 1
                }),
        )
    }
}

/// The least and the most times.
type Counts = (u32, Option<u32>);

fn repeat(body: Measured, (least, most): Counts, is_greedy: bool) -> Result<Measured> {
    let count = most.unwrap_or(least);
    let product = match most {
        Some(0) => 1,
        _ => body.count_product.saturating_mul(count.max(1)),
    };
    if least > count || product > MAX_COUNT {
        return Err(bad_pattern(format!(
            "a repeat count is out of order, or comes to over {MAX_COUNT}"
        )));
    }
    let node = Node::Repeat {
        body: body.node.into(),
        least,
        most,
        is_greedy,
    };
    Measured::above(node, body.height, product)
}

/// Takes a repetition operator, if one comes next. A brace that does not start one is a literal.
fn take_counts(rest: &mut &str) -> Option<Counts> {
    let mut after = rest.get(1..)?;
    let counts = match rest.as_bytes()[0] {
        b'*' => (0, None),
        b'+' => (1, None),
        b'?' => (0, Some(1)),
        b'{' => {
            let least = take_number(&mut after)?;
            let most = match eat(&mut after, ",") {
                false => Some(least),
                true if after.starts_with('}') => None,
                true => Some(take_number(&mut after)?),
            };
            eat(&mut after, "}").then_some((least, most))?
        }
        _ => return None,
    };
    *rest = after;
    Some(counts)
}

fn take_number(rest: &mut &str) -> Option<u32> {
    let digits;
    (digits, *rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    match digits.as_bytes() {
        [] | [b'0', _, ..] => None,
        _ => Some(digits.parse().unwrap_or(u32::MAX)),
    }
}

/// Takes flags such as `is-m`, up to a `:` or a `)`.
fn take_flags(rest: &mut &str, mut flags: Flags) -> Option<Flags> {
    let letters;
    (letters, *rest) = rest.split_at(rest.find([':', ')'])?);
    let (set, cleared) = match letters.split_once('-') {
        Some((_, "")) => return None,
        halves => halves.unwrap_or((letters, "")),
    };
    for (letters, is_on) in [(set, true), (cleared, false)] {
        for letter in letters.chars() {
            *match letter {
                'i' => &mut flags.ignores_case,
                'm' => &mut flags.is_multiline,
                's' => &mut flags.dot_takes_newline,
                'U' => &mut flags.is_ungreedy,
                _ => return None,
            } = is_on;
        }
    }
    Some(flags)
}
