//! A request's fields, from JSON, a form or the URL.

use std::collections::HashMap;
use std::time::Duration;

use serde::de::IgnoredAny;

use super::Failure;
use super::envelope::Style;
use super::known_fields::{Treatment, treatment};
use crate::model::{DEFAULT_NAME, KeyspacePath};
use crate::node::http::form;
use crate::query::functions::parse_duration;
use crate::query::{Budget, DEFAULT_TIMEOUT, Names, QueryRequest, Value, table_entry};

/// Longer timeouts are cut to this.
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// By name: in lower case, or for a parameter as it was given, with a `$` in front.
#[derive(Default)]
pub struct Fields(HashMap<String, Value>);

impl Fields {
    /// `budget` is charged for the fields, and for the request that is made of them.
    pub fn parse(url_fields: &str, body: &[u8], budget: &Budget) -> Result<Fields, Failure> {
        let mut fields = Fields::default();
        fields.add_form(url_fields.as_bytes(), budget)?;
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        // The content type is no guide, since `curl -d` calls everything a form.
        match body.trim_ascii() {
            [b'{' | b'[', ..] => fields.add_json(body, budget)?,
            form => fields.add_form(form, budget)?,
        }
        Ok(fields)
    }

    fn add_json(&mut self, body: &[u8], budget: &Budget) -> Result<(), Failure> {
        let Value::Object(members) = json("The request", body, budget)? else {
            return Err(Failure::bad_request("The request must be a JSON object"));
        };
        (members.iter())
            .try_for_each(|(name, value)| self.add(normal_name(name), value.clone(), budget))
    }

    fn add_form(&mut self, form: &[u8], budget: &Budget) -> Result<(), Failure> {
        // Each value is decoded in two steps, which are two copies.
        let mut decoded = budget.account();
        decoded.charge(form.len())?;
        budget.make_room(form.len())?;
        for pair in form::pairs(form) {
            let [Ok(name), Ok(text)] = pair.map(String::from_utf8) else {
                return Err(Failure::bad_request(
                    "The request's fields must be in UTF-8",
                ));
            };
            let name = normal_name(&name);
            let value = match name == "args" || name.starts_with('$') {
                true => json(&name, text.as_bytes(), budget)?,
                false => budget.charge(text.len()).map(|()| text.as_str().into())?,
            };
            self.add(name, value, budget)?;
        }
        Ok(())
    }

    fn add(&mut self, name: String, value: Value, budget: &Budget) -> Result<(), Failure> {
        // The request gets a copy of each name, of each setting's text and of the list of `args`.
        let copied = match &value {
            _ if name.starts_with('$') => 0,
            Value::Array(items) => size_of_val(&items[..]),
            other => other.as_str().map_or(0, str::len),
        };
        budget.charge(2 * (table_entry::<(String, Value)>() + name.len()) + copied)?;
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

    pub fn request(self, prepared: Names, budget: &Budget) -> Result<QueryRequest, Failure> {
        let mut names = self
            .0
            .keys()
            .filter(|name| !name.is_empty() && !name.starts_with('$'));
        names.try_for_each(|name| self.check_supported(name))?;
        let (statement, name) = (self.text("statement")?, self.text("prepared")?);
        match (statement, name) {
            (None, None) => return Err(Failure::bad_request("The request has no statement")),
            (Some(_), Some(_)) => {
                return Err(Failure::bad_request(
                    "Give statement or prepared, but not both",
                ));
            }
            _ => {}
        }
        let positional = self.get("args").map_or(Some(&[][..]), Value::as_array);
        let named = self
            .0
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix('$')?.to_owned(), value.clone())));
        let mut request = QueryRequest {
            names: prepared,
            named: named.collect(),
            positional: positional
                .ok_or_else(|| must_be("args", "an array"))?
                .to_vec(),
            preserves_expiry: self.flag("preserve_expiry")? == Some(true),
            is_durable: self.get("durability_level").map_or(Ok(false), is_durable)?,
            runs_prepared: self.flag("auto_execute")? == Some(true),
            read_only: self.flag("readonly")? == Some(true),
            context: self.text("query_context")?.map(path_of),
            timeout: self.text("timeout")?.map_or(Ok(DEFAULT_TIMEOUT), timeout)?,
            ..QueryRequest::new(statement.unwrap_or_default())
        };
        if let Some(name) = name {
            // Couchbase's forms have it as JSON.
            request.select_prepared(name.trim_matches('"'), budget)?;
        }
        Ok(request)
    }

    fn check_supported(&self, name: &str) -> Result<(), Failure> {
        let Some(treatment) = treatment(name) else {
            return Err(Failure::bad_request(format!(
                "Unrecognized parameter in request: {name:.80}"
            )));
        };
        match (treatment, self.get(name)) {
            (Treatment::Honoured | Treatment::Harmless, _) | (_, None) => Ok(()),
            (Treatment::OneOf(allowed), Some(value)) => one_of(name, value, allowed).map(drop),
            (Treatment::OfTransaction, _) => {
                Err(Failure::in_transaction(self.get("txid").is_some()))
            }
            (Treatment::Refused(reason), _) => Err(Failure::bad_request(format!(
                "{name:.80} is not supported: {reason}"
            ))),
        }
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

fn normal_name(name: &str) -> String {
    match name.trim().strip_prefix(['$', '@']) {
        Some(parameter) => format!("${parameter}"),
        None => name.trim().to_lowercase(),
    }
}

/// A form gives as text what JSON gives as a number or a boolean, so they are compared as text.
fn one_of<'a>(name: &str, value: &Value, allowed: &[&'a str]) -> Result<&'a str, Failure> {
    let given = match value {
        Value::Text(text) => text.clone(),
        Value::Bool(_) | Value::Int(_) => value.to_string().into(),
        _ => "".into(),
    };
    let found = allowed
        .iter()
        .find(|text| text.eq_ignore_ascii_case(&given));
    found
        .copied()
        .ok_or_else(|| must_be(name, &allowed.join(" or ")))
}

fn must_be(name: &str, kind: &str) -> Failure {
    Failure::bad_request(format!("{name} must be {kind}"))
}

fn json(name: &str, text: &[u8], budget: &Budget) -> Result<Value, Failure> {
    let mut memory = budget.account();
    let value = Value::parse(text, &mut memory)?;
    memory.keep();
    value.ok_or_else(|| {
        Failure::bad_request(match serde_json::from_slice::<IgnoredAny>(text) {
            Err(error) => format!("{name} is not JSON: {error}"),
            Ok(_) => format!("{name} is not in UTF-8"),
        })
    })
}

/// With one node, every level means that node's disk.
fn is_durable(level: &Value) -> Result<bool, Failure> {
    let levels = [
        "none",
        "majority",
        "majorityAndPersistActive",
        "persistToMajority",
    ];
    Ok(one_of("durability_level", level, &levels)? != "none")
}

fn timeout(text: &str) -> Result<Duration, Failure> {
    let nanos = parse_duration(text)
        .ok_or_else(|| must_be("timeout", "a duration such as 500ms, 30s or 5m"))?;
    // Zero or less asks for no limit.
    Ok(match u64::try_from(nanos) {
        Ok(nanos @ 1..) => Duration::from_nanos(nanos).min(MAX_TIMEOUT),
        _ => MAX_TIMEOUT,
    })
}

/// From `[default:]bucket[.scope]`, where each name may be in backticks.
fn path_of(context: &str) -> String {
    let path = match context.split_once(':') {
        Some((namespace, path)) if namespace.matches('`').count() % 2 == 0 => path,
        _ => context,
    };
    let (bucket, scope) = match path.strip_prefix('`') {
        Some(quoted) => quoted.split_once('`'),
        None => path.split_once('.'),
    }
    .unwrap_or((path, ""));
    match scope.trim_matches(['.', '`']) {
        "" | DEFAULT_NAME => bucket.to_owned(),
        scope => KeyspacePath::of_scope(bucket, scope).to_string(),
    }
}
