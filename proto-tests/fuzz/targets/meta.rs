//! Meta commands with any key and flags: however they are cut into reads they get the same
//! replies, and the command after them is still understood.
//!
//! A line of the input is a byte that picks the command, the end of its key, and its flags.

use super::shared::{assert_same_text, each_of, whole_and_split};

pub fn check(input: &[u8]) -> bool {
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
    !whole.starts_with(b"CLIENT_ERROR")
}

pub fn seeds() -> Vec<Vec<u8>> {
    each_of(&[
        "g v f t c s k Oab\ngx N30 R40 v",
        "s T30 F1 I\ns MA q\nsx ME E7",
        "a D2 MD v\nax N0 J5 t",
        "d I T30\ng v\nd x\ne",
        "gw== b k",
    ])
}
