//! The matches and refusals here are those of Go 1.26's `regexp`.

use super::regex;
use crate::query::{Budget, Result};

fn find_all<'t>(pattern: &str, text: &'t str, budget: &Budget) -> Result<Vec<&'t str>> {
    let regex = regex(pattern, budget)?;
    let matches = regex.matches(text, budget);
    matches.map(|found| Ok(&text[found?])).collect()
}

#[test]
fn finds_what_go_finds() {
    let cases: &[(&str, &str, &[&str])] = &[
        (r"[+--]", "*+,-.", &["+", ",", "-"]),
        (r"[a-z--]+", "az-+.0", &["az-"]),
        (r"[--/]+", ",-./0", &["-./"]),
        (r"[\d-z]+", "1-za", &["1-z"]),
        (r"[]a]+", "]a[", &["]a"]),
        (r"[^]a]", "]ab", &["b"]),
        (r"[a&&b~~]+", "a&b~c", &["a&b~"]),
        (r"[[a]]", "[]a]", &["[]", "a]"]),
        (r"[[:alpha]+", "[:h]", &["[:h"]),
        (r"[[:^upper:][:digit:]]+", "aB1é", &["a", "1é"]),
        (r"\101\0\12", "A\0\n", &["A\0\n"]),
        (r"\x41\x{e9}\_\<\ ", "Aé_< ", &["Aé_< "]),
        (r"\p{^L}+", "é12a", &["12"]),
        (r"\P{^Greek}\pN", "α1a1", &["α1"]),
        (r"^\p{L}{2,30}$", "héllo世界", &["héllo世界"]),
        (r"\p{L}{1000}|\p{Zl}", "a\u{2028}", &["\u{2028}"]),
        (r"a{1", "a{1", &["a{1"]),
        (r"a{,2}|{|x{01}", "a{,2} { x{01}", &["a{,2}", "{", "x{01}"]),
        (r"\Qa.\E+\Q[", "a..[", &["a..["]),
        (r"(?i)k\W", "K\u{212a}\u{212a}!", &["\u{212a}!"]),
        (r"(?i)[^é]", "Éée", &["e"]),
        (r"a(?i)b|c", "aB Ab C", &["aB", "C"]),
        (r"(a(?i)b)c", "aBc aBC", &["aBc"]),
        (r"a(?i)*", "aaA", &["aa", ""]),
        (r"(?U)a+|b+?", "aabb", &["a", "a", "bb"]),
        (r"(?m)^.$", "a\nb\r\n", &["a"]),
        (r"(?s).(?-s:.)", "\n\na", &["\na"]),
        (r"a$", "a\na\n", &[]),
        (r"(?P<n>a)(?<n>b)", "ab", &["ab"]),
        (r"\s\w", "\u{b}a\u{a0}b é c", &[" c"]),
        (r"\bé|a\b", "aé é", &["a", "é"]),
        (r"\B", "aé世", &["", ""]),
        (r"a*", "baaé", &["", "aa", ""]),
        (r"(|a)*", "aa", &["", "", ""]),
        (r"a|ab", "ab", &["a"]),
        (r"^*a", "ba", &["a"]),
        (
            r"[^\x{0}-\x{d7ff}\x{e000}-\x{ffff}]|[\x{d800}]",
            "\u{e000}😀",
            &["😀"],
        ),
    ];
    for &(pattern, text, expected) in cases {
        let found = find_all(pattern, text, &Budget::unlimited());
        assert_eq!(found.as_deref(), Ok(expected), "{pattern}");
    }
}

#[test]
fn refuses_what_go_refuses() {
    let patterns = r"a** a{2}{3} * (|+) a{1001} a{2,1} (a{40}){40} ( ) [a [z-a] [a-\d]
        [[:word_:]] \ \1 \8 \e \é \Z \C \E \u0041 \x4 \x{} \x{110000} \p \p{L
        \p{Alphabetic} \p{sc=Greek} (?x)a (?-)a (?i (?=a) (?<=a)b (?P<>a) (?P=n)";
    for pattern in patterns.split_whitespace() {
        assert!(regex(pattern, &Budget::unlimited()).is_err(), "{pattern}");
    }
}

/// Go allows more, but compiling here may hold up a write.
#[test]
fn a_pattern_past_a_limit_is_refused() {
    let nested = |depth| "(".repeat(depth) + "a" + &")+".repeat(depth);
    assert_eq!(
        find_all(&nested(99), "baa", &Budget::unlimited()),
        Ok(vec!["aa"])
    );
    let all_but = |c| format!("[^{c}]");
    for (pattern, problem) in [
        (nested(100), "nests over 100"),
        ("(".repeat(10_000), "nests over 100"),
        ("a".to_owned() + &"*(?i)".repeat(300), "nests over 100"),
        ("a".repeat(70_000), "over 64 KiB"),
        ("[ab]{1000}".repeat(50), "too large"),
        (r"(?i)\pL".repeat(1000), "too large"),
        (('一'..).take(1100).map(all_but).collect(), "too large"),
    ] {
        let error = find_all(&pattern, "", &Budget::unlimited()).unwrap_err();
        assert!(error.message.contains(problem), "{pattern:.20}: {error}");
    }
}

#[test]
fn the_work_that_a_search_needs_does_not_depend_on_earlier_ones() {
    let search = |work| {
        find_all(
            "[ab]*a[ab]{5}c",
            "abbabaababbc",
            &Budget::fixed(work, 1 << 20),
        )
        .is_ok()
    };
    let least = (0..10_000).find(|&work| search(work)).unwrap();
    for (work, fits) in [(least - 1, false), (least, true)] {
        // A new thread has compiled nothing.
        assert_eq!(
            std::thread::spawn(move || search(work)).join().unwrap(),
            fits
        );
    }
}
