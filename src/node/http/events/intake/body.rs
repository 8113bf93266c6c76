//! Getting a request's body, and undoing gzip.

use std::io::Read;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::{CONTENT_ENCODING, EXPECT};
use axum::http::{HeaderMap, StatusCode};
use futures_util::StreamExt;
use tokio::time::timeout;

use crate::events::input::decompressed;
use crate::node::http::events::problem::Problem;
use crate::node::http::query;
use crate::query::Budget;

/// As it is sent, and again once it is unpacked. OTLP recommends this figure.
pub const MAX_BODY: usize = 20 << 20;
const GZIP_START: &[u8] = b"\x1f\x8b";
/// Bodies that are known by their first bytes, and cannot be read.
const UNREADABLE: [(&[u8], &str); 3] = [
    (b"\xff\xfe", "the text is UTF-16; send UTF-8"),
    (b"\xfe\xff", "the text is UTF-16; send UTF-8"),
    (b"\x28\xb5\x2f\xfd", ONLY_GZIP),
];
const ONLY_GZIP: &str = "the only compression that is taken is gzip";
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);
const PIECE: usize = 64 << 10;

fn too_large() -> Problem {
    let message = format!(
        "a request can hold {} MiB, packed or not; send smaller batches, or use `tallyd ingest`",
        MAX_BODY >> 20
    );
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// The capacity of the result stays charged to `budget`.
pub async fn receive(
    headers: &HeaderMap,
    body: Body,
    budget: &mut Budget,
) -> Result<Vec<u8>, Problem> {
    if body.size_hint().lower() <= MAX_BODY as u64 {
        return Ok(query::receive(body, MAX_BODY, budget).await?);
    }
    // Unless it waits to be asked, the sender reads no reply until it has sent everything.
    if !headers.contains_key(EXPECT) {
        let _ = timeout(DRAIN_DEADLINE, body.into_data_stream().count()).await;
    }
    Err(too_large())
}

/// Blocks. It also knows gzip by its first bytes, as when curl sends a `.gz` file.
pub fn unpack(headers: &HeaderMap, sent: Vec<u8>, budget: &Budget) -> Result<Vec<u8>, Problem> {
    let unsupported = |message| Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message);
    if let Some((_, message)) = UNREADABLE.iter().find(|(start, _)| sent.starts_with(start)) {
        return Err(unsupported(*message));
    }
    let encoding = (headers.get(CONTENT_ENCODING)).map(|it| it.as_bytes().to_ascii_lowercase());
    match encoding.as_deref().unwrap_or_default() {
        b"" | b"identity" | b"gzip" | b"x-gzip" if sent.starts_with(GZIP_START) => {}
        b"gzip" | b"x-gzip" if !sent.is_empty() => {
            return Err(Problem::bad_request(
                "Content-Encoding says gzip, but the body is not",
            ));
        }
        b"" | b"identity" | b"gzip" | b"x-gzip" => return Ok(sent),
        _ => return Err(unsupported(ONLY_GZIP)),
    }
    let (mut body, mut memory) = (Vec::new(), budget.account());
    let mut source = decompressed(&sent[..]).map_err(Problem::bad_request)?;
    loop {
        budget.note_input(body.len());
        memory.reserve(&mut body, PIECE)?;
        match (source.by_ref().take(PIECE as u64).read_to_end(&mut body))
            .map_err(Problem::bad_request)?
        {
            _ if body.len() > MAX_BODY => return Err(too_large()),
            0 => break,
            _ => {}
        }
    }
    body.shrink_to_fit();
    memory.shrink_to(body.capacity());
    memory.keep();
    budget.release(sent.capacity());
    Ok(body)
}
