//! Reading a form or a URL's query.

use percent_encoding::percent_decode;

/// Each name with its value. They are bytes because a key need not be text, which rules out
/// `form_urlencoded::parse`.
pub fn pairs(form: &[u8]) -> impl Iterator<Item = [Vec<u8>; 2]> {
    let decode = |part: &[u8]| {
        let spaced = part.iter().map(|&b| if b == b'+' { b' ' } else { b });
        percent_decode(&spaced.collect::<Vec<_>>()).collect()
    };
    let pairs = form.split(|&b| b == b'&').filter(|pair| !pair.is_empty());
    pairs.map(move |pair| {
        let mut parts = pair.splitn(2, |&b| b == b'=');
        [parts.next(), parts.next()].map(|part| decode(part.unwrap_or_default()))
    })
}
