//! The users that a server is started with. They are admins, and are never stored.

use super::verifier::check_password;
use crate::model::access::{User, UserFault};

/// Each name with its password. A name can have several, so that clients can move to a new one.
#[derive(Default)]
pub struct ConfiguredUsers(pub(super) Vec<(String, String)>);

impl ConfiguredUsers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, name: &str, password: &str) -> Result<(), UserFault> {
        User::check_name(name)?;
        check_password(password)?;
        self.0.push((name.to_owned(), password.to_owned()));
        Ok(())
    }

    /// Adds memcached's `user:password` lines. An error names the line but does not show it.
    pub fn add_lines(&mut self, text: &str) -> Result<(), String> {
        for (line, number) in text.lines().zip(1..) {
            if line.trim().is_empty() || line.trim_start().starts_with('#') {
                continue;
            }
            let (name, password) = (line.split_once(':'))
                .ok_or_else(|| format!("line {number}: expected user:password"))?;
            (self.add(name, password)).map_err(|fault| format!("line {number}: {fault}"))?;
        }
        Ok(())
    }
}
