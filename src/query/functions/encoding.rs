//! JSON text, base64, URL encoding, digests and UUIDs.

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use sha2::Digest;

use super::Function;
use super::arguments::Options;
use crate::query::value::{MAX_WEIGHT, check_weight};
use crate::query::{Error, Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["decode_json", "json_decode"], 1..=1, |a, _| {
        let text = need!(a[0].as_str()).as_bytes();
        check_parsed_weight(text)?;
        Ok(Value::from_json(text).into())
    }),
    Function::new(&["encode_json", "json_encode"], 1..=1, |a, _| {
        Ok(String::from_utf8(to_json(&a[0])?).ok().into())
    })
    .seeing_unknowns(),
    Function::new(&["encoded_size"], 1..=1, |a, _| Ok(json_len(&a[0]).into())).seeing_unknowns(),
    Function::new(
        &["base64", "base64_encode", "encode_base64"],
        1..=1,
        |a, _| {
            Ok(match &a[0] {
                Value::Binary(bytes) => BASE64_STANDARD.encode(bytes).into(),
                value => BASE64_STANDARD.encode(to_json(value)?).into(),
            })
        },
    )
    .seeing_null(),
    Function::new(&["base64_decode", "decode_base64"], 1..=1, |a, _| {
        let text = need!(a[0].as_str()).replace(['\r', '\n'], "");
        let bytes = need!(BASE64_STANDARD.decode(text).ok());
        check_parsed_weight(&bytes)?;
        Ok(Value::from_stored(&bytes))
    }),
    Function::new(&["urlencode", "url_encode"], 1..=1, |a, _| {
        let text = need!(a[0].as_str());
        check_weight(text.len() * 3)?;
        let encoded: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
        // Couchbase leaves RFC 3986's unreserved characters alone, where a form differs in two.
        Ok(encoded.replace('*', "%2A").replace("%7E", "~").into())
    }),
    Function::new(&["urldecode", "url_decode"], 1..=1, |a, _| {
        Ok(a[0].as_str().and_then(url_decode).into())
    }),
    Function::new(&["hashbytes"], 1..=2, |a, _| hash(a)),
    Function::new(&["uuid"], 0..=0, |_, _| {
        Ok(uuid::Uuid::new_v4().to_string().into())
    })
    .volatile(),
];

fn json_len(value: &Value) -> usize {
    struct Counter(usize);
    impl Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

fn to_json(value: &Value) -> Result<Vec<u8>> {
    // An escape makes six bytes of one.
    if value.weight() > MAX_WEIGHT / 6 {
        check_weight(json_len(value))?;
    }
    let mut json = Vec::new();
    value.write_json(&mut json);
    Ok(json)
}

/// Each comma or opening bracket can add a value far heavier than its text.
fn check_parsed_weight(json: &[u8]) -> Result<()> {
    let values = memchr::memchr3_iter(b',', b'[', b'{', json).count();
    check_weight(json.len() + values * size_of::<Value>())
}

fn url_decode(text: &str) -> Option<String> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let is_valid = text.split('%').skip(1).all(is_escape);
    is_valid.then(|| {
        percent_decode_str(&text.replace('+', " "))
            .decode_utf8_lossy()
            .into_owned()
    })
}

fn hash(arguments: &[Value]) -> Result<Value> {
    let bytes = match &arguments[0] {
        Value::Text(text) => text.as_bytes(),
        Value::Binary(bytes) => bytes,
        value => &to_json(value)?[..],
    };
    let algorithm = match arguments.get(1) {
        Some(Value::Text(name)) => name,
        _ => {
            let options = need!(Options::at(arguments, 1));
            let is_ieee = |name: &Value| {
                name.as_str()
                    .is_some_and(|name| name.eq_ignore_ascii_case("ieee"))
            };
            if !options.get("polynomial").is_none_or(is_ieee) {
                return Err(Error::evaluation(
                    "HASHBYTES supports no polynomial but \"ieee\"",
                ));
            }
            options.text("algorithm").unwrap_or("sha256")
        }
    };
    Ok(Value::from(
        match &*algorithm.to_lowercase().replace("sha-", "sha") {
            "crc32" => hex::encode(crc32fast::hash(bytes).to_be_bytes()),
            "md4" => hex::encode(md4::Md4::digest(bytes)),
            "md5" => hex::encode(md5::Md5::digest(bytes)),
            "sha224" => hex::encode(sha2::Sha224::digest(bytes)),
            "sha256" => hex::encode(sha2::Sha256::digest(bytes)),
            "sha384" => hex::encode(sha2::Sha384::digest(bytes)),
            "sha512" => hex::encode(sha2::Sha512::digest(bytes)),
            "sha512/224" => hex::encode(sha2::Sha512_224::digest(bytes)),
            "sha512/256" => hex::encode(sha2::Sha512_256::digest(bytes)),
            _ => return Ok(Value::Null),
        },
    ))
}
