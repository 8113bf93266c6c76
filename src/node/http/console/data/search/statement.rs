//! A search's fields as a SQL++ statement. Values go in as parameters, and names are quoted.

use std::collections::HashMap;

use crate::model::Hours;
use crate::model::event_key::{EventType, Hour};
use crate::node::http::console::problem::Problem;
use crate::node::http::console::visit::Visit;
use crate::query::{QueryRequest, Value};

const MAX_PATH_PARTS: usize = 16;

/// How a field is compared with a value.
#[derive(Clone, Copy, Default, PartialEq, strum::EnumString, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Test {
    #[default]
    Is,
    IsNot,
    Contains,
    AtLeast,
    AtMost,
}

/// A match's row.
const ID_AND_CAS: &str = "[META(e).id, META(e).cas]";
const IN_HOURS: &str =
    "META(e).event.hour BETWEEN $first AND $last AND META(e).event.hour != $except";
/// Two spellings can have one name.
const OF_TYPE: &str = "META(e).event.type = $type AND POSITION(META(e).id, $spelling) = 0";

pub struct Question {
    bucket: String,
    /// Which events are looked at.
    scope: String,
    conditions: String,
    parameters: HashMap<String, Value>,
}

impl Question {
    pub fn matches_in(&self, hours: Hours, except: Option<Hour>) -> QueryRequest {
        let rest = format!("WHERE {} AND {}", self.scope, self.conditions);
        within(self.request(ID_AND_CAS, &rest), hours, except)
    }

    /// Of all that are looked at. It parses none of them.
    pub fn ids_in(&self, hours: Hours, except: Option<Hour>) -> QueryRequest {
        let rest = format!("WHERE {}", self.scope);
        within(self.request("META(e).id", &rest), hours, except)
    }

    pub fn matches_among(&self, ids: &[Value]) -> QueryRequest {
        let rest = format!("USE KEYS $ids WHERE {}", self.conditions);
        let mut request = self.request(ID_AND_CAS, &rest);
        request.named.insert("ids".into(), ids.to_vec().into());
        request
    }

    fn request(&self, row: &str, rest: &str) -> QueryRequest {
        QueryRequest {
            named: self.parameters.clone(),
            read_only: true,
            ..QueryRequest::new(&format!("SELECT RAW {row} FROM `{}` e {rest}", self.bucket))
        }
    }
}

fn within(mut request: QueryRequest, hours: Hours, except: Option<Hour>) -> QueryRequest {
    for (name, hour) in [
        ("first", Some(hours.first)),
        ("last", Some(hours.last)),
        ("except", except),
    ] {
        let text = hour.map(Hour::rfc_3339).unwrap_or_default();
        request.named.insert(name.into(), text.into());
    }
    request
}

pub fn question(visit: &Visit, only: Option<&EventType>) -> Result<Question, Problem> {
    let trimmed = |name| {
        let text = visit.parse::<String>(name)?.map(|it| it.trim().to_owned());
        Ok::<_, Problem>(text.filter(|it| !it.is_empty()))
    };
    let test = visit.parse("test").map_err(|_| {
        Problem::bad_parameter("test", "expected is, is-not, contains, at-least or at-most")
    })?;
    let mut parameters = HashMap::new();
    let mut conditions = vec!["TRUE".to_owned()];
    if let Some(text) = trimmed("text")? {
        parameters.insert("text".into(), text.into());
        conditions.push(contains("e", "$text"));
    }
    match (trimmed("field")?, trimmed("value")?) {
        (None, None) => {}
        (None, Some(_)) => return Err(Problem::bad_parameter("field", "a value needs one")),
        (Some(path), None) if test == Some(Test::IsNot) => {
            conditions.push(format!("{} IS NOT VALUED", field(&path)?));
        }
        (Some(path), None) => conditions.push(format!("{} IS VALUED", field(&path)?)),
        (Some(path), Some(value)) => {
            conditions.push(comparison(
                &field(&path)?,
                test.unwrap_or_default(),
                &value,
            )?);
            parameters.insert("value".into(), value.into());
        }
    }
    let mut scope = IN_HOURS.to_owned();
    if let Some(only) = only {
        parameters.insert("type".into(), only.label().into());
        parameters.insert("spelling".into(), format!("{}::", only.spelling()).into());
        scope = format!("{scope} AND {OF_TYPE}");
    }
    Ok(Question {
        bucket: visit.bucket.clone(),
        scope,
        conditions: conditions.join(" AND "),
        parameters,
    })
}

/// Whether any string, number or boolean in `value` holds `text`, in either case.
fn contains(value: &str, text: &str) -> String {
    format!("ANY v WITHIN [{value}] SATISFIES CONTAINS(LOWER(TO_STRING(v)), LOWER({text})) END")
}

/// As for `tallyd ingest`, `a.b` is a field of that name as well as `b` inside `a`.
fn field(path: &str) -> Result<String, Problem> {
    let quoted = |name: &str| format!("`{}`", name.replace('`', "``"));
    let parts = Vec::from_iter(path.split('.'));
    if parts.len() > MAX_PATH_PARTS {
        let cause = format!("a path has at most {MAX_PATH_PARTS} parts");
        return Err(Problem::bad_parameter("field", cause));
    }
    if parts.len() == 1 || parts.contains(&"") {
        return Ok(format!("e.{}", quoted(path)));
    }
    let nested = Vec::from_iter(parts.into_iter().map(quoted)).join(".");
    Ok(format!("IFMISSING(e.{}, e.{nested})", quoted(path)))
}

/// A number and its digits in a string are the same to a person, and an array stands for its items.
fn comparison(field: &str, test: Test, value: &str) -> Result<String, Problem> {
    let any = |holds: &str| format!("ANY v IN TO_ARRAY({field}) SATISFIES {holds} END");
    let is = any("TO_STRING(v) = $value OR v = TO_NUMBER($value)");
    Ok(match test {
        Test::Is => is,
        Test::IsNot => format!("NOT IFMISSINGORNULL({is}, FALSE)"),
        Test::Contains => contains(field, "$value"),
        _ if !value.parse().is_ok_and(f64::is_finite) => {
            return Err(Problem::bad_parameter("value", "expected a number"));
        }
        Test::AtLeast => any("TO_NUMBER(v) >= TO_NUMBER($value)"),
        Test::AtMost => any("TO_NUMBER(v) <= TO_NUMBER($value)"),
    })
}
