//! JSON text, base64, URL encoding, digests and UUIDs.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use sha2::Digest;

use super::arguments::Options;
use super::{Function, Moment};

use crate::query::{Error, Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["decode_json", "json_decode"], 1..=1, |a, moment| {
        let text = need!(a[0].as_str()).as_bytes();
        Ok(Value::parse(text, &mut moment.budget.account())?.into())
    }),
    Function::new(&["encode_json", "json_encode"], 1..=1, |a, moment| {
        Ok(String::from_utf8(to_json(&a[0], moment)?).ok().into())
    })
    .seeing_unknowns(),
    Function::new(&["encoded_size"], 1..=1, |a, _| Ok(a[0].json_len().into()))
        .only_reading()
        .seeing_unknowns(),
    Function::new(
        &["base64", "base64_encode", "encode_base64"],
        1..=1,
        |a, moment| {
            let bytes = match &a[0] {
                Value::Binary(bytes) => bytes,
                value => &to_json(value, moment)?[..],
            };
            moment.make_room(2 * bytes.len())?;
            Ok(BASE64_STANDARD.encode(bytes).into())
        },
    )
    .seeing_null(),
    Function::new(&["base64_decode", "decode_base64"], 1..=1, |a, moment| {
        let text = need!(a[0].as_str()).replace(['\r', '\n'], "");
        let bytes = need!(BASE64_STANDARD.decode(text).ok());
        let mut memory = moment.budget.account();
        memory.charge(bytes.len())?;
        Value::parse_stored(&bytes, &mut memory)
    }),
    Function::new(&["urlencode", "url_encode"], 1..=1, |a, moment| {
        let text = need!(a[0].as_str());
        // Each byte may become three, and each replacement below makes a copy.
        moment.make_room(text.len() * 6)?;
        let encoded: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
        // Couchbase leaves RFC 3986's unreserved characters alone, where a form differs in two.
        Ok(encoded.replace('*', "%2A").replace("%7E", "~").into())
    }),
    Function::new(&["urldecode", "url_decode"], 1..=1, |a, _| {
        Ok(a[0].as_str().and_then(url_decode).into())
    }),
    Function::new(&["hashbytes"], 1..=2, hash).only_reading(),
    Function::new(&["uuid"], 0..=0, |_, _| {
        Ok(uuid::Uuid::new_v4().to_string().into())
    })
    .volatile(),
];

fn to_json(value: &Value, moment: &Moment) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    value.append_json(&mut json, &mut moment.budget.account())?;
    moment.make_room(json.len()).map(|()| json)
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

fn hash(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let bytes = match &arguments[0] {
        Value::Text(text) => text.as_bytes(),
        Value::Binary(bytes) => bytes,
        value => &to_json(value, moment)?[..],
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
