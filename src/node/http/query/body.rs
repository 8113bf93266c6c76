//! Receiving a request's body into memory that its budget pays for.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::time::timeout;

use super::failure::Failure;
use crate::query::{Budget, Code, Error};

const DEADLINE: Duration = Duration::from_secs(60);

/// The capacity of the result stays charged to `budget`.
pub async fn receive(body: Body, max_len: usize, budget: &mut Budget) -> Result<Vec<u8>, Failure> {
    let late = |_| {
        let message = format!("The request did not arrive within {DEADLINE:?}");
        Failure::new(StatusCode::REQUEST_TIMEOUT, Code::Timeout as u16, message)
    };
    timeout(DEADLINE, gather(body, max_len, budget))
        .await
        .map_err(late)?
}

async fn gather(body: Body, max_len: usize, budget: &mut Budget) -> Result<Vec<u8>, Failure> {
    let announced = (body.size_hint().exact()).map_or(max_len, |len| len as usize);
    let (mut chunks, mut len, mut kept) = (body.into_data_stream(), 0, Ok(Vec::new()));
    // After a refusal the rest is read and dropped. A client that is cut off while it is sending
    // would not see the reply.
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| Failure::bad_request(error.to_string()))?;
        len += chunk.len();
        if len > max_len {
            let message = format!("A request can be at most {} MiB long", max_len >> 20);
            let code = Code::BadRequest as u16;
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, code, message));
        }
        budget.note_input(len);
        kept = kept.and_then(|bytes| append(bytes, &chunk, announced, budget));
    }
    kept.map_err(|refusal| Failure::from(refusal).for_now())
}

/// Room is taken as the bytes arrive, so that merely announcing a long body holds none.
fn append(
    mut bytes: Vec<u8>,
    chunk: &[u8],
    announced: usize,
    budget: &Budget,
) -> Result<Vec<u8>, Error> {
    let (needed, old) = (bytes.len() + chunk.len(), bytes.capacity());
    if needed > old {
        let capacity = (2 * old).min(announced).max(needed);
        if let Err(refusal) = budget.charge(capacity) {
            drop(bytes);
            budget.release(old);
            budget.return_surplus();
            return Err(refusal);
        }
        bytes.reserve_exact(capacity - bytes.len());
        budget.release(old);
    }
    bytes.extend_from_slice(chunk);
    Ok(bytes)
}
