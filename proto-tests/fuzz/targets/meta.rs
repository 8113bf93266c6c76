//! Meta commands with any key and flags: however they are cut into reads they get the same
//! replies, and the command after them is still understood.
//!
//! A line of the input is a byte that picks the command, the end of its key, and its flags.

#![no_main]

use tallyd_fuzz::{assert_same_text, whole_and_split};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut requests = Vec::new();
    for line in input.split(|&byte| byte == b'\n') {
        let Some((&verb, rest)) = line.split_first() else {
            continue;
        };
        let key_len = rest.iter().take_while(|&&byte| byte != b' ').count();
        let (key, flags) = rest.split_at(key_len);
        let verb = if b"sdae".contains(&verb) { verb } else { b'g' };
        let (len, data): (&[u8], &[u8]) = match verb {
            b's' => (b" 2", b"\r\n17"),
            _ => (b"", b""),
        };
        requests.extend([&[b'm', verb, b' ', b'k'], key, len, flags, data, b"\r\n"].concat());
    }
    requests.extend(b"mn\r\n");
    let [whole, split] = whole_and_split(&requests);
    assert_same_text(&whole, &split);
    // What looks like a browser's request ends the connection.
    if !input.windows(5).any(|word| word == b"HTTP/") {
        assert!(whole.ends_with(b"MN\r\n"), "{}", whole.escape_ascii());
    }
});
