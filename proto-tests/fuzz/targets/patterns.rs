//! LIKE agrees with its definition. A regular expression finds what the `regex` crate does, where
//! that has the same syntax as Go.
//!
//! The input is a line for the pattern, and then the text.

use regex::{Regex, RegexBuilder};
use tallyd::query::functions::{like, like_literals, like_prefix};
use tallyd::query::{Budget, Value};

use super::dates::call;
use super::shared::{each_of, two_texts};

fn is_like(text: &str, pattern: &str) -> bool {
    let (text, mut parts) = (Vec::from_iter(text.chars()), pattern.chars().peekable());
    // The lengths of the text's starts that the pattern so far matches.
    let mut ends = vec![0];
    while let Some(part) = parts.next() {
        let escaped = parts.next_if(|next| part == '\\' && "%_\\".contains(*next));
        let fits = |&found: &char| part == '_' || found == escaped.unwrap_or(part);
        ends = match (part, ends.first()) {
            ('%', Some(&least)) => (least..=text.len()).collect(),
            _ => (ends.iter().filter(|&&end| text.get(end).is_some_and(fits)))
                .map(|end| end + 1)
                .collect(),
        };
    }
    ends.contains(&text.len())
}

/// Escapes, flags, braces and the inside of a class are read differently, but for the plainest.
fn has_shared_syntax(pattern: &str) -> bool {
    static SHARED: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
        let part = r"[^\\\[\](){}]|\\[.*+?()|]|\[\^?([a-zé](-[a-z])?)+\]|\{[1-9](,[1-9]?)?\}|\(\?[ims]?:|\([^?\\\[\](){}]|\)";
        Regex::new(&format!("^({part})*$")).unwrap()
    });
    SHARED.is_match(pattern)
}

pub fn check(input: &[u8]) -> bool {
    let [pattern, text] = two_texts(input);
    let is_like = is_like(&text, &pattern);
    assert_eq!(
        like(&text, &pattern, '\\', &Budget::unlimited()),
        Ok(is_like)
    );
    // An index and a sieve rely on these.
    assert!(!is_like || text.starts_with(&like_prefix(&pattern, '\\').0));
    assert!(
        !is_like
            || like_literals(&pattern, '\\')
                .iter()
                .all(|it| text.contains(it))
    );

    let arguments = [&Value::from(&*text), &Value::from(&*pattern)];
    let [matches, is_whole, position] =
        ["regexp_matches", "regexp_like", "regexp_position"].map(|it| call(it, &arguments));
    let (Some(matches), Some(position)) = (matches.as_array(), position.as_i64()) else {
        return is_like;
    };
    assert_eq!(matches.is_empty(), position < 0);
    assert!(!is_whole.is_truthy() || position == 0);
    if has_shared_syntax(&pattern)
        && let Ok(expected) = RegexBuilder::new(&pattern).size_limit(1 << 20).build()
    {
        let first = expected.find(&text);
        assert_eq!(position, first.map_or(-1, |it| it.start() as i64));
        assert_eq!(
            matches.first().and_then(Value::as_str),
            first.map(|it| it.as_str())
        );
    }
    true
}

pub fn seeds() -> Vec<Vec<u8>> {
    each_of(&[
        "a%b_\\%%é\naxbby%é",
        "%aa_a%_\naaaaba世",
        "(a|ab)(c|bcd)*?d{1,2}$\nxabcdd",
        "^(?i:k[^a-cé]+)|(?m:^b.\\.$)\n\u{212a}É\nbx.",
        "(?sU)\\bé[[:^upper:]\\d-z]{2,}\\B\naé1-\nz",
        "(?P<n>\\p{Greek}\\PL)\\Qa.\\E\\x{e9}\\101\\z\nα1a.éA",
    ])
}
