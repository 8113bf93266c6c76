//! Random documents, paths and changes, in all the spellings that JSON and paths allow.

use fastrand::Rng;
use serde_json::Value;
use tallyd::engine::subdoc::Operation::*;

use super::model::{self, Change, Step};

const NAMES: [&str; 9] = [
    "a", "ab", "a.b", "[0]", "t`k", "q\":1,\"", "\\", "é\n", "😀",
];
/// Each value has one spelling, as adding a unique element compares text.
const SCALARS: [&str; 16] = [
    "null",
    "true",
    "false",
    "0",
    "-7",
    "1.50",
    "2E+3",
    "9223372036854775807",
    "-9223372036854775808",
    "9223372036854775808",
    "-123456789012345678901234567890",
    r#""""#,
    r#""]},[{""#,
    r#""\\""#,
    r#""\"a\":\\\"""#,
    r#""é\ud83d\ude00\/""#,
];
const BROKEN: [&str; 8] = ["", " ", "1,", "1],[2", "1,\"b\":2", "{", "nul", "\"a"];
const DELTAS: [&str; 8] = ["1", "-1", "40", "-3", "9223372036854775807", "0", "1.5", ""];

pub struct Random(Rng);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(Rng::with_seed(seed))
    }

    pub fn document(&mut self) -> String {
        let root = self.container(3);
        self.spaced(&root)
    }

    /// Mostly one that exists, or nearly.
    pub fn path(&mut self, tree: &Value) -> Vec<Step> {
        let mut path = Vec::new();
        for _ in 0..self.pick(&[0, 1, 1, 1, 2, 2, 2, 3, 4]) {
            let strays = self.0.u8(..6) == 0;
            path.push(match model::get(tree, &path) {
                Ok(Value::Object(members)) if !strays => {
                    let present = NAMES.into_iter().filter(|name| members.contains_key(*name));
                    Step::Name(self.0.choice(present.collect::<Vec<_>>()).unwrap_or("a"))
                }
                Ok(Value::Array(_)) if self.0.u8(..3) == 0 => Step::Last,
                Ok(Value::Array(array)) if !strays => Step::Index(self.0.usize(..=array.len())),
                Ok(_) if !strays => break,
                _ if self.0.u8(..5) == 0 => Step::Index(self.0.usize(..6)),
                _ => Step::Name(self.pick(&NAMES)),
            });
        }
        path
    }

    pub fn spell_path(&mut self, path: &[Step]) -> String {
        let mut spelt = String::new();
        for step in path {
            if !spelt.is_empty() && (matches!(step, Step::Name(_)) || self.0.bool()) {
                spelt.push('.');
            }
            spelt += &match step {
                Step::Index(index) => format!("[{index}]"),
                Step::Last => "[-1]".into(),
                Step::Name(name) => match self.escape(name).replace('`', "``") {
                    name if name.contains(['.', '[', ']']) || self.0.bool() => format!("`{name}`"),
                    name => name,
                },
            };
        }
        spelt
    }

    pub fn change(&mut self, tree: &Value) -> Change {
        let members = [Insert, Upsert, Replace, Remove, Counter];
        let elements = [Append, Prepend, ArrayInsert, AddUnique];
        let operation = self.pick(&[&members[..], &elements].concat());
        let value = match (operation, self.0.u8(..10)) {
            (Counter, _) => self.pick(&DELTAS).into(),
            (_, 0) => self.pick(&BROKEN).into(),
            (_, 1) => format!("{},{}", self.value(1), self.value(1)),
            _ => self.value(2),
        };
        let path = self.path(tree);
        Change {
            operation,
            spelt_path: self.spell_path(&path),
            path,
            value,
            create_parents: self.0.bool(),
        }
    }

    /// Adds or drops a character in one of `texts`.
    pub fn damage(&mut self, texts: [&mut String; 3]) {
        let text = self.0.choice(texts).unwrap();
        let mut chars: Vec<char> = text.chars().collect();
        let at = self.0.usize(..=chars.len());
        if at < chars.len() && self.0.bool() {
            chars.remove(at);
        } else {
            chars.insert(at, self.pick(b"\"\\`,:.[]{}0\x0c\0").into());
        }
        *text = chars.into_iter().collect();
    }

    fn value(&mut self, depth: usize) -> String {
        let value = match depth > 0 && self.0.bool() {
            true => self.container(depth - 1),
            false => self.pick(&SCALARS).into(),
        };
        self.spaced(&value)
    }

    fn container(&mut self, depth: usize) -> String {
        let mut names = NAMES;
        self.0.shuffle(&mut names);
        let is_object = self.0.bool();
        let mut entries = Vec::new();
        for name in &names[..self.0.usize(..5)] {
            let (name, value) = (format!("\"{}\"", self.escape(name)), self.value(depth));
            entries.push(match is_object {
                true => format!("{}:{value}", self.spaced(&name)),
                false => value,
            });
        }
        let (open, close) = if is_object { ('{', '}') } else { ('[', ']') };
        format!("{open}{}{close}", self.spaced(&entries.join(",")))
    }

    fn escape(&mut self, name: &str) -> String {
        if self.0.u8(..4) == 0 {
            let units = name.encode_utf16().map(|unit| format!("\\u{unit:04x}"));
            return units.collect();
        }
        let quoted = Value::from(name).to_string();
        quoted[1..quoted.len() - 1].into()
    }

    fn spaced(&mut self, text: &str) -> String {
        const SPACES: [&str; 5] = ["", "", "", " ", "\r\n\t "];
        [self.pick(&SPACES), text, self.pick(&SPACES)].concat()
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }
}
