//! The server's side of SCRAM (RFC 5802), which proves a password without sending it.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

use super::list::Users;
use super::verifier::{ITERATIONS, Mechanism, random, salt};

/// A login between its two steps.
pub struct Scram {
    mechanism: Mechanism,
    name: String,
    /// What the client's second message must start with.
    expected: String,
    transcript: String,
}

impl Scram {
    /// Returns the challenge to send. `None` if the message is malformed.
    pub fn begin(mechanism: Mechanism, message: &[u8]) -> Option<(Scram, String)> {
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
        let salt = encode(salt(name.as_bytes()).as_ref());
        let challenge = format!("r={nonce},s={salt},i={ITERATIONS}");
        let scram = Scram {
            mechanism,
            name,
            expected: format!("c={},r={nonce}", encode(header.as_bytes())),
            transcript: format!("{bare},{challenge}"),
        };
        Some((scram, challenge))
    }

    /// The server's last message, if the client has proved itself.
    pub fn finish(self, users: &Users, message: &[u8]) -> Option<String> {
        let (signed, proof) = str::from_utf8(message).ok()?.rsplit_once(",p=")?;
        let proof = BASE64_STANDARD
            .decode(proof)
            .ok()
            .filter(|_| signed == self.expected)?;
        let transcript = format!("{},{signed}", self.transcript);
        let name = digest(&SHA256, self.name.as_bytes());
        let mut signature = None;
        // Every user is tried, so that the time does not tell whether the name is known.
        for user in &users.0 {
            let verifier = &user.verifiers[self.mechanism as usize];
            let (is_right, ours) = verifier.check(self.mechanism, transcript.as_bytes(), &proof);
            if (is_right & user.name.as_ref().ct_eq(name.as_ref())).into() {
                signature = Some(ours);
            }
        }
        Some(format!("v={}", BASE64_STANDARD.encode(signature?)))
    }
}
