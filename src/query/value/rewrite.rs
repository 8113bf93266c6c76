//! Writing a changed document over its old text.

use foldhash::HashMap;

use super::Value;
use crate::model::json::Reader;

/// Writes `new`, which was made from `old`, which was read from `text`. What has not changed keeps
/// its text, so an update loses neither the order of members nor the digits of long numbers.
pub fn rewrite(text: &[u8], old: &Value, new: &Value, out: &mut Vec<u8>) {
    let start = out.len();
    if rewrite_parts(text, old, new, out).is_none() {
        out.truncate(start);
        new.write_json(out);
    }
}

fn rewrite_parts(text: &[u8], old: &Value, new: &Value, out: &mut Vec<u8>) -> Option<()> {
    let mut reader = Reader::new(text);
    let start = out.len();
    let separate = |out: &mut Vec<u8>| out.extend((out.len() > start + 1).then_some(b','));
    match (old, new) {
        _ if is_same(old, new) => out.extend_from_slice(text),
        (Value::Object(old), Value::Object(new)) => {
            out.push(b'{');
            reader.members(|reader, written_name| {
                let (name, text) = (written_name.text(), reader.raw_value()?);
                if let Some(value) = new.get(&name) {
                    separate(out);
                    out.push(b'"');
                    out.extend_from_slice(written_name.as_written());
                    out.extend_from_slice(b"\":");
                    rewrite(text, old.get(&name)?, value, out);
                }
                Some(())
            })?;
            for (name, value) in new.iter().filter(|(name, _)| old.get(name).is_none()) {
                separate(out);
                Value::from(name.clone()).write_json(out);
                out.push(b':');
                value.write_json(out);
            }
            out.push(b'}');
        }
        (Value::Array(old), Value::Array(new)) => {
            let mut texts = Vec::new();
            reader.elements(|reader| reader.raw_value().map(|text| texts.push(text)))?;
            // Items may have moved, so each is looked for by its JSON first.
            let known: HashMap<_, _> = old.iter().map(Value::to_string).zip(&texts).collect();
            out.push(b'[');
            for (index, item) in new.iter().enumerate() {
                separate(out);
                match (
                    known.get(&item.to_string()),
                    old.get(index).zip(texts.get(index)),
                ) {
                    (_, Some((old, text))) if is_same(old, item) => out.extend_from_slice(text),
                    (Some(text), _) => out.extend_from_slice(text),
                    (None, Some((old, text))) => rewrite(text, old, item, out),
                    (None, None) => item.write_json(out),
                }
            }
            out.push(b']');
        }
        _ => return None,
    }
    Some(())
}

/// Equality alone takes two long numbers for the same if one double stands for both.
fn is_same(old: &Value, new: &Value) -> bool {
    old == new
        && (matches!(old, Value::Text(_) | Value::Int(_) | Value::Uint(_))
            || old.to_string() == new.to_string())
}
