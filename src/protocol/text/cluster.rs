//! Running the text commands that are about the cluster. Each is answered with one line.

use std::sync::Arc;

use super::reply::{self, BAD_FORMAT, Failure};
use crate::cluster::{Handle, Member};
use crate::model::{Halt, Refusal};

const NO_CLUSTER: &str = "CLIENT_ERROR this server is not a node of a cluster";
const NO_SUCH_NODE: &str =
    "CLIENT_ERROR no node has that address; give it as the cluster's status does";

fn member(handle: &Handle) -> Result<&Arc<Member>, Failure> {
    Ok(handle.member().ok_or(NO_CLUSTER)?)
}

pub fn status(handle: &Handle) -> Result<String, Failure> {
    Ok(reply::json("CLUSTER", &member(handle)?.status()))
}

pub fn remove(handle: &Handle, address: &[u8]) -> Result<&'static str, Failure> {
    let address = String::from_utf8_lossy(address);
    let outcome = handle.wait_for(member(handle)?.remove(&address));
    match handle.recorded(
        outcome,
        format_args!("the node {} was removed", address.escape_debug()),
    ) {
        Ok(()) => Ok("OK"),
        Err(Halt::Refused(Refusal::NotFound)) => Err(NO_SUCH_NODE.into()),
        Err(halt) => Err(halt.into()),
    }
}

/// Without `confirm`, it only says what would be done.
pub fn recover(handle: &Handle, word: &[u8]) -> Result<String, Failure> {
    let (member, is_confirmed) = (member(handle)?, word == b"confirm");
    if !is_confirmed && !word.is_empty() {
        return Err(BAD_FORMAT.into());
    }
    let rescue = handle.wait_even_unleased(async { Ok(member.rescue(is_confirmed).await) })?;
    Ok(match rescue {
        Ok(rescue) if is_confirmed => {
            handle.record("the cluster was recovered from a lost majority");
            reply::json("RECOVERED", &rescue)
        }
        Ok(rescue) => reply::json("WOULD_RECOVER", &rescue),
        Err(cause) => format!("CLIENT_ERROR {cause}"),
    })
}
