//! From an `ExportLogsServiceRequest` to one JSON object for each record. docs/senders.md has the shape.

use std::borrow::Cow;

use jiff::Timestamp;

use super::message::{Encoding, Field, Kind, Value};
use crate::node::http::events::intake::draft::{Draft, Sink, Written};
use crate::node::http::events::problem::Problem;
use crate::query::Budget;

const RESOURCE_LOGS: Field = (1, "resourceLogs", Kind::Messages);
const RESOURCE: Field = (1, "resource", Kind::Message);
const RESOURCE_ATTRIBUTES: Field = (1, "attributes", Kind::Messages);
const SCOPE_LOGS: Field = (2, "scopeLogs", Kind::Messages);
const SCOPE: Field = (1, "scope", Kind::Message);
const SCOPE_NAMES: [Field; 2] = [(1, "name", Kind::String), (2, "version", Kind::String)];
const SCOPE_ATTRIBUTES: Field = (3, "attributes", Kind::Messages);
const LOG_RECORDS: Field = (2, "logRecords", Kind::Messages);
const RECORD_ATTRIBUTES: Field = (6, "attributes", Kind::Messages);
const RECORD: [Field; 9] = [
    (1, "timeUnixNano", Kind::Fixed64),
    (11, "observedTimeUnixNano", Kind::Fixed64),
    (2, "severityNumber", Kind::Varint),
    (3, "severityText", Kind::String),
    (5, "body", Kind::Message),
    (12, "eventName", Kind::String),
    (9, "traceId", Kind::Id),
    (10, "spanId", Kind::Id),
    (8, "flags", Kind::Fixed32),
];
const KEY_VALUE: [Field; 2] = [(1, "key", Kind::String), (2, "value", Kind::Message)];
/// Of an array, and of a list of keys and values.
const VALUES: Field = (1, "values", Kind::Messages);
const ANY_VALUE: [Field; 7] = [
    (1, "stringValue", Kind::String),
    (2, "boolValue", Kind::Bool),
    (3, "intValue", Kind::Varint),
    (4, "doubleValue", Kind::Double),
    (5, "arrayValue", Kind::Message),
    (6, "kvlistValue", Kind::Message),
    (7, "bytesValue", Kind::Bytes),
];
/// Each has four of the severity numbers, from 1.
const SEVERITIES: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];

/// `now` is the time of a record that has none.
pub fn each_record(
    encoding: Encoding,
    body: &[u8],
    now: Timestamp,
    budget: &Budget,
    sink: Sink,
) -> Written {
    let mut drafts = [(); 3].map(|()| Draft::new(budget));
    let [resource, scope, record] = &mut drafts;
    if body.is_empty() {
        return Ok(());
    }
    encoding.each(body, RESOURCE_LOGS, |logs| {
        resource.clear();
        encoding.each(logs, RESOURCE, |it| encoding.write_resource(it, resource))?;
        encoding.each(logs, SCOPE_LOGS, |logs| {
            scope.clear();
            encoding.each(logs, SCOPE, |it| encoding.write_scope(it, scope))?;
            encoding.each(logs, LOG_RECORDS, |it| {
                record.clear();
                record.raw("{")?;
                encoding.write_record(it, now, record)?;
                record.append(scope)?;
                record.append(resource)?;
                record.raw("}")?;
                sink(record.record())
            })
        })
    })
}

impl Encoding {
    fn each<'a>(
        self,
        message: &'a [u8],
        field: Field,
        mut each: impl FnMut(&'a [u8]) -> Written,
    ) -> Written {
        self.read(message, &[field], |_, value| match value {
            Value::Message(inner) => each(inner),
            _ => unreachable!("the field holds messages"),
        })
    }

    /// The value of each of `fields`, which is its last.
    fn values<'a, const N: usize>(
        self,
        message: &'a [u8],
        fields: &[Field; N],
    ) -> Result<[Option<Value<'a>>; N], Problem> {
        let mut values = [const { None }; N];
        self.read(message, fields, |name, value| {
            let place = fields.iter().position(|field| field.1 == name);
            values[place.expect("it was asked for")] = Some(value);
            Ok(())
        })?;
        Ok(values)
    }

    fn write_resource(self, resource: &[u8], draft: &mut Draft) -> Written {
        self.each(resource, RESOURCE_ATTRIBUTES, |pair| {
            let [key, value] = self.values(pair, &KEY_VALUE)?;
            if text(key) == "service.name" {
                draft.name("service")?;
                self.write_value(value, draft, 1)?;
            }
            Ok(())
        })?;
        self.write_attributes(resource, RESOURCE_ATTRIBUTES, "resource", draft)
    }

    fn write_scope(self, scope: &[u8], draft: &mut Draft) -> Written {
        let [name, version] = self.values(scope, &SCOPE_NAMES)?;
        write_texts([("scope", name), ("scope_version", version)], draft)?;
        self.write_attributes(scope, SCOPE_ATTRIBUTES, "scope_attributes", draft)
    }

    fn write_record(self, record: &[u8], now: Timestamp, draft: &mut Draft) -> Written {
        let [
            time,
            observed,
            rank,
            label,
            body,
            event_name,
            trace,
            span,
            flags,
        ] = self.values(record, &RECORD)?;
        let instant = |value| Timestamp::from_nanosecond(number(value)?).ok();
        let (time, observed) = (instant(time), instant(observed));
        // With all nine digits, times sort as text.
        draft.member(
            "time",
            &format_args!("{:.9}", time.or(observed).unwrap_or(now)),
        )?;

        let (rank, label) = (number(rank), text(label));
        let standard = rank.and_then(|rank| SEVERITIES.get(usize::try_from(rank - 1).ok()? / 4));
        let severity = standard
            .copied()
            .or(Some(&*label).filter(|it| !it.is_empty()));
        draft.member("severity", severity.unwrap_or("UNSPECIFIED"))?;
        if body.is_some() {
            draft.name("body")?;
            self.write_value(body, draft, 1)?;
        }
        self.write_attributes(record, RECORD_ATTRIBUTES, "attributes", draft)?;
        if !label.is_empty() && severity != Some(&label) {
            draft.member("severity_text", &label)?;
        }
        write_texts(
            [
                ("event_name", event_name),
                ("trace_id", trace),
                ("span_id", span),
            ],
            draft,
        )?;
        for (name, number) in [("severity_number", rank), ("flags", number(flags))] {
            number.map_or(Ok(()), |number| draft.member(name, &number))?;
        }
        match observed.filter(|&observed| time.is_some_and(|time| time != observed)) {
            Some(observed) => draft.member("observed_time", &format_args!("{observed:.9}")),
            None => Ok(()),
        }
    }

    /// Writes nothing if there are none.
    fn write_attributes(
        self,
        message: &[u8],
        field: Field,
        name: &str,
        draft: &mut Draft,
    ) -> Written {
        let mut is_open = false;
        self.each(message, field, |pair| {
            if !std::mem::replace(&mut is_open, true) {
                draft.name(name)?;
                draft.raw("{")?;
            }
            self.write_pair(pair, draft, 1)
        })?;
        draft.raw(if is_open { "}" } else { "" })
    }

    fn write_pair(self, pair: &[u8], draft: &mut Draft, depth: usize) -> Written {
        let [key, value] = self.values(pair, &KEY_VALUE)?;
        draft.name(&text(key))?;
        self.write_value(value, draft, depth)
    }

    /// `any` is an `AnyValue`.
    fn write_value(self, any: Option<Value>, draft: &mut Draft, depth: usize) -> Written {
        let mut last = None;
        if let Some(Value::Message(any)) = any.filter(|_| draft.may_nest(depth)) {
            self.read(any, &ANY_VALUE, |name, value| {
                last = Some((name, value));
                Ok(())
            })?;
        }
        match last {
            None => draft.raw("null"),
            Some((_, Value::Text(text))) => draft.json(&text),
            Some((_, Value::Bool(truth))) => draft.json(&truth),
            Some((_, Value::Int(number))) => draft.json(&number),
            Some((_, Value::Double(number))) => draft.float(number),
            Some(("arrayValue", Value::Message(array))) => {
                draft.raw("[")?;
                self.each(array, VALUES, |any| {
                    draft.element()?;
                    self.write_value(Some(Value::Message(any)), draft, depth + 1)
                })?;
                draft.raw("]")
            }
            Some((_, Value::Message(list))) => {
                draft.raw("{")?;
                self.each(list, VALUES, |pair| self.write_pair(pair, draft, depth + 1))?;
                draft.raw("}")
            }
        }
    }
}

fn write_texts<const N: usize>(members: [(&str, Option<Value>); N], draft: &mut Draft) -> Written {
    let texts = members.into_iter().map(|(name, value)| (name, text(value)));
    (texts.filter(|(_, text)| !text.is_empty()))
        .try_for_each(|(name, text)| draft.member(name, &text))
}

fn text(value: Option<Value<'_>>) -> Cow<'_, str> {
    match value {
        Some(Value::Text(text)) => text,
        _ => Cow::default(),
    }
}

/// In protobuf, zero is the same as absent.
fn number(value: Option<Value>) -> Option<i128> {
    match value {
        Some(Value::Int(number)) if number != 0 => Some(number),
        _ => None,
    }
}
