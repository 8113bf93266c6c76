//! Functions that are given a path into an object as a string, such as `"a.b[0]"`.

use winnow::ascii::dec_int;
use winnow::combinator::{alt, delimited, opt, preceded, repeat, separated_pair};
use winnow::prelude::*;
use winnow::token::{take_till, take_while};

use super::{Function, MANY, Moment};
use crate::query::value::{MAX_DEPTH, Object};
use crate::query::{Budget, Error, Result, Value};

/// Each path removed can rebuild the whole object.
const MAX_REMOVED: usize = 256;

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["object_field"], 2..=2, |a, moment| {
        need!(a[0].as_object());
        follow(&a[0], &parse(need!(a[1].as_str()))?, moment.budget)
    }),
    Function::new(&["object_remove_fields"], 2..=MANY, remove_all),
];

#[derive(Clone, Copy)]
enum Step<'a> {
    Member { name: &'a str, ignores_case: bool },
    Item(i64),
    Slice(Option<i64>, Option<i64>),
    EveryItem,
}

fn member<'a>(input: &mut &'a str) -> winnow::Result<Step<'a>> {
    let quoted = (
        delimited('`', take_till(0.., '`'), '`'),
        opt('i').map(|i| i.is_some()),
    );
    let plain = take_while(1.., |c: char| c.is_alphanumeric() || c == '_' || c == '$');
    alt((quoted, plain.map(|name| (name, false))))
        .map(|(name, ignores_case)| Step::Member { name, ignores_case })
        .parse_next(input)
}

fn subscript<'a>(input: &mut &'a str) -> winnow::Result<Step<'a>> {
    let slice =
        separated_pair(opt(dec_int), ':', opt(dec_int)).map(|(start, end)| Step::Slice(start, end));
    delimited(
        '[',
        alt(('*'.value(Step::EveryItem), slice, dec_int.map(Step::Item))),
        ']',
    )
    .parse_next(input)
}

fn parse(path: &str) -> Result<Vec<Step<'_>>> {
    let rest = repeat(0..MAX_DEPTH, alt((preceded('.', member), subscript)));
    let (first, rest): (_, Vec<_>) = (member, rest).parse(path.trim()).map_err(|_| {
        Error::evaluation(format!(
            "{path:.80?} is not a path of names and constant subscripts"
        ))
    })?;
    Ok([first].into_iter().chain(rest).collect())
}

fn index_of(object: &Object, name: &str, ignores_case: bool) -> Option<usize> {
    let exact = object
        .binary_search_by(|(member, _)| member.as_str().cmp(name))
        .ok();
    if exact.is_some() || !ignores_case {
        return exact;
    }
    // Comparing as it goes keeps a long name from being read again for each object.
    let folded = |text| str::chars(text).flat_map(char::to_lowercase);
    object
        .iter()
        .position(|(member, _)| folded(member).eq(folded(name)))
}

fn follow(value: &Value, path: &[Step], budget: &Budget) -> Result<Value> {
    let Some((step, rest)) = path.split_first() else {
        return Ok(value.clone());
    };
    let index = |items: &[Value], at: i64| {
        usize::try_from(if at < 0 { at + items.len() as i64 } else { at }).ok()
    };
    let next = match (*step, value) {
        (Step::Member { name, ignores_case }, Value::Object(object)) => {
            index_of(object, name, ignores_case).map(|index| object[index].1.clone())
        }
        (Step::Item(at), Value::Array(items)) => {
            index(items, at).and_then(|index| items.get(index)).cloned()
        }
        (Step::Slice(start, end), Value::Array(items)) => {
            budget.work_on(size_of_val(&items[..]))?;
            let range = index(items, start.unwrap_or(0))
                .zip(index(items, end.unwrap_or(items.len() as i64)));
            range
                .and_then(|(start, end)| items.get(start..end))
                .map(|items| items.to_vec().into())
        }
        // As in the language, `[*]` takes one member from each item and the path goes on from that array.
        (Step::EveryItem, Value::Array(items)) => {
            let (member, rest) = rest.split_at(rest.len().min(1));
            budget.work(items.len())?;
            let members = items.iter().map(|item| follow(item, member, budget));
            return follow(&members.collect::<Result<_>>()?, rest, budget);
        }
        _ => None,
    };
    next.map_or(Ok(Value::Missing), |next| follow(&next, rest, budget))
}

fn remove_all(arguments: &[Value], moment: &Moment) -> Result<Value> {
    need!(arguments[0].as_object());
    let paths = arguments[1..]
        .iter()
        .flat_map(|paths| paths.as_array().unwrap_or(std::slice::from_ref(paths)));
    let paths: Vec<&str> = need!(paths.map(Value::as_str).collect());
    if paths.len() > MAX_REMOVED {
        return Err(Error::evaluation(format!(
            "OBJECT_REMOVE_FIELDS takes at most {MAX_REMOVED} paths"
        )));
    }
    let mut object = arguments[0].clone();
    for path in paths.into_iter().filter(|path| !path.is_empty()) {
        let steps = parse(path)?;
        let is_negative = |step: &Step| {
            matches!(
                step,
                Step::Item(..0) | Step::Slice(Some(..0), _) | Step::Slice(_, Some(..0))
            )
        };
        if steps.iter().any(is_negative) {
            return Err(Error::evaluation(
                "OBJECT_REMOVE_FIELDS takes no negative subscript",
            ));
        }
        moment.budget.work_on(object.weight())?;
        object = remove(&object, &steps).unwrap_or_default();
    }
    Ok(object)
}

/// `None` if the path ends at `value` itself.
fn remove(value: &Value, path: &[Step]) -> Option<Value> {
    let (step, rest) = path.split_first()?;
    let is_chosen = |index: i64| match *step {
        Step::Member { .. } => false,
        Step::Item(at) => index == at,
        Step::Slice(start, end) => (start.unwrap_or(0)..end.unwrap_or(i64::MAX)).contains(&index),
        Step::EveryItem => true,
    };
    Some(match (*step, value) {
        (Step::Member { name, ignores_case }, Value::Object(object)) => {
            match index_of(object, name, ignores_case) {
                Some(index) => {
                    let (name, member) = &object[index];
                    object
                        .with(name.clone(), remove(member, rest).unwrap_or_default())
                        .into()
                }
                None => value.clone(),
            }
        }
        (_, Value::Array(items)) => (0..)
            .zip(items.iter())
            .filter_map(|(index, item)| {
                if is_chosen(index) {
                    remove(item, rest)
                } else {
                    Some(item.clone())
                }
            })
            .collect(),
        _ => value.clone(),
    })
}
