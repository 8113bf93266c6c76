//! The settings in a request's body.

use std::collections::BTreeMap;
use std::str::FromStr;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};

use super::problem::Problem;
use crate::node::http::form::pairs;

/// Of a field that is repeated, the last counts. Those that no handler asks for are ignored.
pub struct Form(BTreeMap<String, String>);

impl<S: Send + Sync> FromRequest<S> for Form {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Form, Problem> {
        let body = (Bytes::from_request(request, state).await)
            .map_err(|rejection| Problem::Other(rejection.status(), rejection.body_text()))?;
        let as_text = |pair: [Vec<u8>; 2]| match pair.map(String::from_utf8) {
            [Ok(name), Ok(value)] => Ok((name, value)),
            _ => Err(Problem::invalid("_", "the form is not UTF-8")),
        };
        pairs(&body)
            .map(as_text)
            .collect::<Result<_, _>>()
            .map(Form)
    }
}

impl Form {
    pub fn text(&self, field: &str) -> Option<&str> {
        self.0.get(field).map(String::as_str)
    }

    pub fn required(&self, field: &'static str) -> Result<&str, Problem> {
        (self.text(field)).ok_or_else(|| Problem::invalid(field, format!("{field} is required")))
    }

    pub fn one_of(&self, field: &'static str, choices: &[&str]) -> Result<Option<&str>, Problem> {
        match self.text(field) {
            Some(text) if !choices.contains(&text) => {
                let expected = format!("{field} must be one of {}", choices.join(", "));
                Err(Problem::invalid(field, expected))
            }
            chosen => Ok(chosen),
        }
    }

    /// `expected` ends the sentence "`field` must be ...".
    pub fn parsed<T: FromStr>(
        &self,
        field: &'static str,
        expected: &str,
    ) -> Result<Option<T>, Problem> {
        let invalid = |_| Problem::invalid(field, format!("{field} must be {expected}"));
        self.text(field)
            .map(str::parse)
            .transpose()
            .map_err(invalid)
    }
}
