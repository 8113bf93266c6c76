//! Writing a changed document over its old text.

use foldhash::HashMap;
use jiter::Jiter;

use super::{Text, Value};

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
    let mut jiter = Jiter::new(text);
    let next_text = |jiter: &mut Jiter| {
        jiter.peek().ok()?;
        let start = jiter.current_index();
        jiter
            .next_skip()
            .ok()
            .map(|()| &text[start..jiter.current_index()])
    };
    let start = out.len();
    let separate = |out: &mut Vec<u8>| out.extend((out.len() > start + 1).then_some(b','));
    match (old, new) {
        _ if is_same(old, new) => out.extend_from_slice(text),
        (Value::Object(old), Value::Object(new)) => {
            let begin_member = |name: &Text, out: &mut Vec<u8>| {
                separate(out);
                Value::from(name.clone()).write_json(out);
                out.push(b':');
            };
            out.push(b'{');
            let mut next = jiter.next_object().ok()?.map(Text::from);
            while let Some(name) = next {
                let text = next_text(&mut jiter)?;
                if let Some(value) = new.get(&name) {
                    begin_member(&name, out);
                    rewrite(text, old.get(&name)?, value, out);
                }
                next = jiter.next_key().ok()?.map(Text::from);
            }
            for (name, value) in new.iter().filter(|(name, _)| old.get(name).is_none()) {
                begin_member(name, out);
                value.write_json(out);
            }
            out.push(b'}');
        }
        (Value::Array(old), Value::Array(new)) => {
            let (mut texts, mut next) = (Vec::new(), jiter.next_array().ok()?);
            while next.is_some() {
                texts.push(next_text(&mut jiter)?);
                next = jiter.array_step().ok()?;
            }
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
        && (matches!(old, Value::Text(_) | Value::Int(_)) || old.to_string() == new.to_string())
}
