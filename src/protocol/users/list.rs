//! The users, and the check of a plain password.

use ring::digest::{Digest, SHA256, digest};
use strum::EnumCount;
use subtle::{Choice, ConstantTimeEq};

use super::verifier::{Mechanism, Verifier};

/// Keeps a login within the size that a request may have before its client has logged in.
const MAX_LEN: usize = 256;

#[derive(Default)]
pub struct Users(pub(super) Vec<User>);

pub(super) struct User {
    /// Digests have one length, so comparing them tells nothing of the secrets' lengths.
    pub name: Digest,
    password: Digest,
    pub verifiers: [Verifier; Mechanism::COUNT],
}

impl Users {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, name: &str, password: &str) -> Result<(), &'static str> {
        if name.is_empty() || password.is_empty() {
            return Err("the user name and the password must not be empty");
        }
        if name.len().max(password.len()) > MAX_LEN {
            return Err("the user name and the password can each have at most 256 bytes");
        }
        // Text logins split at the first space, Basic at the first colon and SASL at each NUL.
        if name.contains(|c: char| c.is_whitespace() || c.is_control() || c == ':') {
            return Err("the user name must have no space or colon");
        }
        if password.trim() != password || password.contains(char::is_control) {
            return Err("the password has a space at one end, or a control character");
        }
        self.0.push(User {
            name: digest(&SHA256, name.as_bytes()),
            password: digest(&SHA256, password.as_bytes()),
            verifiers: Verifier::all(name, password),
        });
        Ok(())
    }

    /// Adds memcached's `user:password` lines. An error names the line but does not show it.
    pub fn add_lines(&mut self, text: &str) -> Result<(), String> {
        for (line, number) in text.lines().zip(1..) {
            if line.trim().is_empty() || line.trim_start().starts_with('#') {
                continue;
            }
            line.split_once(':')
                .ok_or("expected user:password")
                .and_then(|(name, password)| self.add(name, password))
                .map_err(|problem| format!("line {number}: {problem}"))?;
        }
        Ok(())
    }

    /// Takes the same time whichever part is wrong.
    pub fn admits(&self, name: &[u8], password: &[u8]) -> bool {
        let (name, password) = (digest(&SHA256, name), digest(&SHA256, password));
        let same = |a: &Digest, b: &Digest| a.as_ref().ct_eq(b.as_ref());
        let matches = |user: &User| same(&user.name, &name) & same(&user.password, &password);
        let any = self
            .0
            .iter()
            .fold(Choice::from(0), |any, user| any | matches(user));
        any.into()
    }
}
