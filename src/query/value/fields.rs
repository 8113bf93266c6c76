//! Reading a few top-level members of a document, which is most of what a scan does.

use super::json::Builder;
use super::{Text, Value};
use crate::query::{Account, Result};

/// Sets each of `values` to the top-level member with that one of `names`, skipping the others.
/// All are MISSING unless `document` is a JSON object.
#[inline]
pub fn read_fields(
    document: &[u8],
    names: &[Text],
    values: &mut [Value],
    memory: &mut Account,
) -> Result<()> {
    values.fill_with(Value::default);
    let object = Builder::run(document, memory, |builder, reader| {
        reader.members(
            |reader, name| match names.iter().position(|wanted| name.spells(wanted)) {
                Some(index) => builder.value_into(reader, 1, &mut values[index]),
                None => reader.skip().map(drop),
            },
        )
    })?;
    if object.is_none() {
        values.fill_with(Value::default);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::Budget;

    #[test]
    fn agrees_with_reading_the_whole_document() {
        let names = ["a", "long name", "é", "n"].map(Text::from);
        let document = r#"{"a":"plain text, and long","x":[1,{"a":2}], "n" : 120 ,"\u00e9":"é\n",
            "y":"\"é","long name":-1.5e3,"z":0,"n":922337203685477580,"w":null}"#;
        let bytes = b"{}[]\",:\\ \n\x0c\x1f\x7f\x80\xc3\xff09-.eEan";
        let (mut random, mut valid) = (fastrand::Rng::with_seed(3), 0);
        for _ in 0..20_000 {
            let mut text = document.as_bytes().to_vec();
            let at = random.usize(..=text.len());
            let end = text.len().min(at + random.usize(..3));
            text.splice(
                at..end,
                random.choice(*bytes).filter(|_| random.u8(..4) > 0),
            );
            let (whole, mut fields) = (Value::from_stored(&text), vec![Value::Null; names.len()]);
            read_fields(
                &text,
                &names,
                &mut fields,
                &mut Budget::unlimited().account(),
            )
            .unwrap();
            let expected = names.each_ref().map(|name| whole.member(name));
            assert_eq!(fields, expected, "{}", text.escape_ascii());
            valid += usize::from(whole.as_object().is_some());
        }
        assert!(valid > 2000, "{valid}");
    }
}
