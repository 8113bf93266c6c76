//! Every sub-document operation with any path: JSON stays JSON, and what is put can be read back.
//!
//! The input is a line for the path, one for the value, and optionally a document.

use tallyd::engine::subdoc::Edited;
use tallyd::engine::subdoc::{Document, Lookup, Operation::*, Spec, mutate};

use super::shared::{DOCUMENT, each_of, is_json};

pub fn check(input: &[u8]) -> bool {
    let mut lines = input.splitn(3, |&byte| byte == b'\n');
    let (path, value) = (lines.next().unwrap(), lines.next().unwrap_or(b"1"));
    let text = lines.next().unwrap_or(DOCUMENT.as_bytes());

    let document = Document::new(text);
    assert_eq!(document.is_json(), is_json(text));
    let found = document.look_up(Lookup::Get, path);
    assert!(found.iter().all(|part| is_json(part)));
    assert_eq!(
        document.look_up(Lookup::Exists, path).is_ok(),
        found.is_ok()
    );
    assert!(document.look_up(Lookup::Count, path).is_err() || found.is_ok());

    let operations = [
        Insert,
        Upsert,
        Replace,
        Remove,
        Append,
        Prepend,
        ArrayInsert,
        AddUnique,
        Counter,
    ];
    for operation in operations {
        for (before, create_parents) in [(Some(text), false), (Some(text), true), (None, true)] {
            let spec = Spec {
                operation,
                path,
                value,
                create_parents,
            };
            let Ok(mutated) = mutate(before, &[spec]) else {
                continue;
            };
            let Edited::To(after) = mutated.document else {
                panic!("{operation:?} removed the document");
            };
            assert!(is_json(&after), "{operation:?}: {}", after.escape_ascii());
            let document = Document::new(&after);
            assert!(document.look_up(Lookup::Exists, b"").is_ok(), "too deep");
            let expected = match operation {
                Insert | Upsert | Replace => value.trim_ascii().to_vec(),
                Counter => mutated.counters[0].1.to_string().into_bytes(),
                _ => continue,
            };
            assert_eq!(document.look_up(Lookup::Get, path), Ok(expected.into()));
        }
    }
    found.is_ok()
}

pub fn seeds() -> Vec<Vec<u8>> {
    each_of(&[
        "a.b[-1].c\n{\"x\": [true]}",
        "a.n\n1",
        "e\n1, \"two\"",
        "`a.b`\n\"\\u00e9\"",
        "[0].a\nnull\n[{\"\\u0061\": 1e9}, []]",
    ])
}
