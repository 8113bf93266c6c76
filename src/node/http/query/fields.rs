//! A request's fields, from JSON, a form or the URL. Those that only tune Couchbase are ignored.

use std::collections::HashMap;
use std::time::Duration;

use jiff::SignedDuration;
use serde::de::IgnoredAny;

use super::Failure;
use super::envelope::Style;
use crate::node::http::form;
use crate::query::{Code, DEFAULT_TIMEOUT, Error, QueryRequest, Value};

/// Longer timeouts are cut to this.
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Fields(HashMap<String, Value>);

impl Fields {
    pub fn parse(url_fields: &str, body: &[u8]) -> Result<Fields, Failure> {
        let mut fields = Fields::default();
        fields.add_form(url_fields.as_bytes())?;
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        // The content type is no guide, since `curl -d` calls everything a form.
        match body.trim_ascii() {
            [b'{' | b'[', ..] => fields.add_json(body)?,
            form => fields.add_form(form)?,
        }
        Ok(fields)
    }

    fn add_json(&mut self, body: &[u8]) -> Result<(), Failure> {
        let Value::Object(members) = json("The request", body)? else {
            return Err(Failure::bad_request("The request must be a JSON object"));
        };
        (members.iter()).try_for_each(|(name, value)| self.add(name.to_string(), value.clone()))
    }

    fn add_form(&mut self, form: &[u8]) -> Result<(), Failure> {
        for pair in form::pairs(form) {
            let [Ok(name), Ok(text)] = pair.map(String::from_utf8) else {
                return Err(Failure::bad_request(
                    "The request's fields must be in UTF-8",
                ));
            };
            let value = match name == "args" || name.starts_with(['$', '@']) {
                true => json(&name, text.as_bytes())?,
                false => text.as_str().into(),
            };
            self.add(name, value)?;
        }
        Ok(())
    }

    fn add(&mut self, name: String, value: Value) -> Result<(), Failure> {
        if self.0.contains_key(&name) {
            return Err(Failure::bad_request(format!("{name} is given twice")));
        }
        self.0.insert(name, value);
        Ok(())
    }

    pub fn style(&self) -> Result<Style, Failure> {
        Ok(Style {
            client_context_id: self.text("client_context_id")?.map(str::to_owned),
            without_metrics: self.flag("metrics")? == Some(false),
            pretty: self.flag("pretty")? == Some(true),
        })
    }

    pub fn request(self) -> Result<QueryRequest, Failure> {
        if self.get("txid").is_some() || self.flag("tximplicit")? == Some(true) {
            return Err(Failure::bad_request("Transactions are not supported"));
        }
        let Some(statement) = self.text("statement")? else {
            return Err(Failure::bad_request(match self.get("prepared") {
                Some(_) => "Prepared statements are not kept; send the statement's text",
                None => "The request has no statement",
            }));
        };
        let positional = self.get("args").map_or(Some(&[][..]), Value::as_array);
        let named = self.0.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix(['$', '@'])?.to_owned(), value.clone()))
        });
        Ok(QueryRequest {
            named: named.collect(),
            positional: positional
                .ok_or_else(|| must_be("args", "an array"))?
                .to_vec(),
            read_only: self.flag("readonly")? == Some(true),
            context_bucket: self.text("query_context")?.map(bucket_of).transpose()?,
            timeout: self.text("timeout")?.map_or(Ok(DEFAULT_TIMEOUT), timeout)?,
            ..QueryRequest::new(statement)
        })
    }

    /// Null and the empty string stand for a field left out.
    fn get(&self, name: &str) -> Option<&Value> {
        (self.0.get(name)).filter(|value| !value.is_unknown() && value.as_str() != Some(""))
    }

    fn text(&self, name: &str) -> Result<Option<&str>, Failure> {
        let text = self.get(name).map(Value::as_str);
        (text.map(|text| text.ok_or_else(|| must_be(name, "a string")))).transpose()
    }

    fn flag(&self, name: &str) -> Result<Option<bool>, Failure> {
        let truth = |value: &Value| match value {
            Value::Bool(truth) => Some(*truth),
            _ => value.as_str()?.to_ascii_lowercase().parse().ok(),
        };
        let flag = self.get(name).map(truth);
        (flag.map(|flag| flag.ok_or_else(|| must_be(name, "true or false")))).transpose()
    }
}

fn must_be(name: &str, kind: &str) -> Failure {
    Failure::bad_request(format!("{name} must be {kind}"))
}

fn json(name: &str, text: &[u8]) -> Result<Value, Failure> {
    Value::from_json(text).ok_or_else(|| {
        Failure::bad_request(match serde_json::from_slice::<IgnoredAny>(text) {
            Err(error) => format!("{name} is not JSON: {error}"),
            Ok(_) => format!("{name} is not in UTF-8"),
        })
    })
}

fn timeout(text: &str) -> Result<Duration, Failure> {
    let duration: SignedDuration =
        (text.parse()).map_err(|_| must_be("timeout", "a duration such as 500ms, 30s or 5m"))?;
    // Zero or less asks for no limit.
    Ok(match duration.is_positive() {
        true => duration.unsigned_abs().min(MAX_TIMEOUT),
        false => MAX_TIMEOUT,
    })
}

/// From `[default:]bucket[.scope]`, where each name may be in backticks.
fn bucket_of(context: &str) -> Result<String, Failure> {
    let path = context.split_once(':').map_or(context, |(_, path)| path);
    let (bucket, scope) = match path.strip_prefix('`') {
        Some(quoted) => quoted.split_once('`'),
        None => path.split_once('.'),
    }
    .unwrap_or((path, ""));
    match scope.trim_matches(['.', '`']) {
        "" | "_default" => Ok(bucket.to_owned()),
        scope => {
            let message = format!("Scope not found: {scope}; a bucket has only _default");
            Err(Error::new(Code::NoSuchScope, message).into())
        }
    }
}
