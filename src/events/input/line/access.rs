//! The common and combined access logs of nginx and Apache.
//!
//! The crate for them refuses host names, escaped quotes and HTTP/3, so this is a pattern.

use std::sync::LazyLock;

use regex::Regex;

use crate::events::input::flaw::Flaw;
use crate::events::input::object::{Object, unescape};

static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#""((?:[^"\\]|\\.)*)""#;
    // Apache's vhost_combined starts with the site, and a proxy may list several clients.
    let who = r"(?:(?:([^ ]+:[0-9]+|[A-Za-z][^ ]*) )?([^ -][^ ]*(?:, [^ ]+)*)|-) ([^ ]+) (.+?)";
    let what = format!(r"\[([^\]]+)\] {quoted} ([0-9]{{3}}|-) ([0-9]+|-)");
    Regex::new(&format!("^{who} {what}(?: {quoted} {quoted})?(?: +(.*))?$")).expect("it is valid")
});

/// Returns the line's time as it is written.
pub fn convert<'a>(line: &'a str, object: &mut Object) -> Result<&'a str, Flaw> {
    let found = LINE.captures(line).ok_or(Flaw::Expected(
        "an access log's CLIENT - USER [TIME] \"REQUEST\" STATUS BYTES",
    ))?;
    let [
        site,
        client,
        ident,
        user,
        time,
        request,
        status,
        bytes,
        referer,
        agent,
        extra,
    ] = std::array::from_fn(|index| {
        let text = found.get(index + 1).map(|group| group.as_str());
        text.filter(|text| !matches!(*text, "-" | "\"-\"" | "\"\"" | ""))
    });
    object.add_some("host", site);
    object.add_some("client", client);
    object.add_some("ident", ident);
    object.add_some("user", user.map(unescape));
    let request = request.map(unescape);
    match request.as_deref().and_then(split_request) {
        Some((method, path, protocol)) => {
            object.add("method", method);
            object.add("path", path);
            object.add("protocol", protocol);
        }
        None => object.add_some("request", request),
    }
    for (name, digits) in [("status", status), ("bytes", bytes)] {
        object.add_some(name, digits.and_then(|digits| digits.parse::<u64>().ok()));
    }
    object.add_some("referer", referer.map(unescape));
    object.add_some("user_agent", agent.map(unescape));
    object.add_some("extra", extra);
    Ok(time.unwrap_or_default())
}

fn split_request(request: &str) -> Option<(&str, &str, &str)> {
    let (method, rest) = request.split_once(' ')?;
    let (path, protocol) = rest.rsplit_once(' ')?;
    (protocol.starts_with("HTTP/")).then_some((method, path, protocol))
}
