//! `Idempotency-Key`: making each try of a request store the same events in the same places.

use axum::http::StatusCode;
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::Xxh3;

use super::order::Order;
use crate::cluster::Handle;
use crate::events::input::TypeSource;
use crate::model::Source;
use crate::node::http::events::problem::Problem;

pub const KEY_HEADER: &str = "idempotency-key";
const MAX_KEY_LEN: usize = 255;

/// Of all that decides where each record goes.
pub fn fingerprint(Order { classifier, .. }: &Order, body: &[u8]) -> [u8; 16] {
    let typed_by = match &classifier.type_source {
        TypeSource::Fixed(event_type) => (Some(event_type.spelling()), None),
        TypeSource::Field(path) => (None, Some(path)),
    };
    let zone = jiff::fmt::temporal::DateTimePrinter::new().time_zone_to_string(&classifier.zone);
    let mut hash = Xxh3::new();
    hash.update(&serde_json::to_vec(&(typed_by, &classifier.time_field, zone.ok())).expect("text"));
    hash.update(body);
    hash.digest128().to_le_bytes()
}

/// Returns the source that the key stands for, and the time of the first request that had it. A
/// retry must put each event in the same series as that did, or it would be stored in both.
pub fn first_attempt(
    handle: &mut Handle,
    key: &[u8],
    fingerprint: [u8; 16],
    now: Timestamp,
) -> Result<(Option<Source>, Timestamp), Problem> {
    if !(1..=MAX_KEY_LEN).contains(&key.len()) {
        let message = format!("an Idempotency-Key has 1 to {MAX_KEY_LEN} bytes");
        return Err(Problem::bad_request(message));
    }
    let hash = Sha256::new()
        .chain_update(KEY_HEADER)
        .chain_update(key)
        .finalize();
    let source = *hash.first_chunk().expect("a hash is longer");
    let attempt = [fingerprint, now.as_nanosecond().to_le_bytes()].concat();
    let first = handle.remember(source, &attempt)?;
    let time = (first.strip_prefix(&fingerprint)).and_then(|time| {
        Timestamp::from_nanosecond(i128::from_le_bytes(time.try_into().ok()?)).ok()
    });
    let message = "this Idempotency-Key has been used for another request";
    let time = time.ok_or_else(|| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, message))?;
    Ok((Some(source), time))
}
