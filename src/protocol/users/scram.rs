//! The server's side of SCRAM (RFC 5802), which proves a password without sending it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::directory::Directory;
use super::verifier::{ITERATIONS, Mechanism, random};
use crate::model::access::User;

/// A login between its two steps.
pub struct Scram {
    mechanism: Mechanism,
    pub name: String,
    /// What the client's second message must start with.
    expected: String,
    transcript: String,
}

impl Scram {
    /// Returns the challenge to send. `None` if the message is malformed.
    pub fn begin(
        users: &Directory,
        mechanism: Mechanism,
        message: &[u8],
    ) -> Option<(Scram, String)> {
        let message = str::from_utf8(message).ok()?;
        // No channel binding is offered, and whom the client asks to act as is ignored.
        let (_, bare) = message
            .strip_prefix(['n', 'y'])?
            .strip_prefix(',')?
            .split_once(',')?;
        let header = &message[..message.len() - bare.len()];
        let mut fields = bare.split(',');
        let name = fields.next()?.strip_prefix("n=")?;
        let name = name.replace("=2C", ",").replace("=3D", "=");
        let encode = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
        let nonce = format!(
            "{}{}",
            fields.next()?.strip_prefix("r=")?,
            encode(&random()[..24])
        );
        let salt = encode(&users.salt_of(&name));
        let challenge = format!("r={nonce},s={salt},i={ITERATIONS}");
        let scram = Scram {
            mechanism,
            name,
            expected: format!("c={},r={nonce}", encode(header.as_bytes())),
            transcript: format!("{bare},{challenge}"),
        };
        Some((scram, challenge))
    }

    /// The user and the server's last message, if the client has proved itself.
    pub fn finish(&self, users: &Directory, message: &[u8]) -> Option<(Arc<User>, String)> {
        let (signed, proof) = str::from_utf8(message).ok()?.rsplit_once(",p=")?;
        let proof = BASE64_STANDARD
            .decode(proof)
            .ok()
            .filter(|_| signed == self.expected)?;
        let transcript = format!("{},{signed}", self.transcript);
        users.named(self.name.as_bytes()).find_map(|account| {
            let keys = self.mechanism.keys_in(&account.user.password_hash);
            let signature = (self.mechanism).check_proof(keys, transcript.as_bytes(), &proof)?;
            let last_message = format!("v={}", BASE64_STANDARD.encode(signature));
            Some((account.user.clone(), last_message))
        })
    }
}
