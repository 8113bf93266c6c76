//! What is stored in place of a password.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

/// Names the scheme and its iterations. A later one gets another.
const PREFIX: &str = "scram-4096$";

/// A salt, then SCRAM's stored key and server key for SHA-512, SHA-256 and SHA-1.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PasswordHash(Box<[u8; PasswordHash::LEN]>);

impl PasswordHash {
    const SALT_LEN: usize = 32;
    const LEN: usize = PasswordHash::SALT_LEN + 2 * (64 + 32 + 20);

    /// `None` if they have the wrong length.
    pub fn from_bytes(bytes: Vec<u8>) -> Option<PasswordHash> {
        bytes.try_into().ok().map(PasswordHash)
    }

    pub fn salt(&self) -> &[u8] {
        &self.0[..PasswordHash::SALT_LEN]
    }

    pub fn keys(&self) -> &[u8] {
        &self.0[PasswordHash::SALT_LEN..]
    }
}

/// It shows nothing, so that no hash reaches a log.
impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("PasswordHash")
    }
}

impl TryFrom<String> for PasswordHash {
    type Error = &'static str;

    fn try_from(text: String) -> Result<PasswordHash, &'static str> {
        let bytes = (text.strip_prefix(PREFIX)).and_then(|it| BASE64_STANDARD.decode(it).ok());
        (bytes.and_then(PasswordHash::from_bytes)).ok_or("that is not a password's hash")
    }
}

impl From<PasswordHash> for String {
    fn from(hash: PasswordHash) -> String {
        format!("{PREFIX}{}", BASE64_STANDARD.encode(&hash.0[..]))
    }
}
