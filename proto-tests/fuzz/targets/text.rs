//! Any bytes get the same replies however they are cut into reads.

#![no_main]

use tallyd_fuzz::{assert_same_text, whole_and_split};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // A first command settles the dialect.
    let [whole, split] = whole_and_split(&[b"mn\r\n", input].concat());
    // Statistics include the CPU time used.
    if !input.windows(5).any(|word| word == b"stats") {
        assert_same_text(&whole, &split);
    }
});
