//! Any bytes get the same replies however they are cut into reads.

use super::shared::{assert_same_text, lines_in, whole_and_split};

pub fn check(input: &[u8]) -> bool {
    // A first command settles the dialect.
    let [whole, split] = whole_and_split(&[b"mn\r\n", input].concat());
    // Statistics include the CPU time used.
    if !input.windows(5).any(|word| word == b"stats") {
        assert_same_text(&whole, &split);
    }
    !whole.ends_with(b"ERROR\r\n")
}

/// Each block of requests in the protocol scripts.
pub fn seeds() -> Vec<Vec<u8>> {
    let folders = ["text", "meta", "tallyd"].map(|it| format!("proto-tests/scripts/{it}"));
    let lines = Vec::from_iter(folders.iter().flat_map(lines_in));
    let requests = |block: &[String]| {
        let requests = block.iter().filter_map(|line| line.strip_prefix("> "));
        Vec::from_iter(requests.flat_map(|request| request.bytes().chain(*b"\r\n")))
    };
    let blocks = lines.split(|line| line == "---").map(requests);
    let users = b"user {\"set\":{\"name\":\"a\",\"roles\":[\"reader:b:s\"]}}\r\nusers\r\n".to_vec();
    blocks.filter(|it| !it.is_empty()).chain([users]).collect()
}
