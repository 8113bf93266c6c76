//! Functions that walk a whole document and name its parts by path, such as `a.b[0]`.

use std::rc::Rc;

use super::arguments::{Items, Options};
use super::object::pair;
use super::pattern::{Regex, regex};
use super::{Function, Moment};
use crate::query::value::Object;
use crate::query::{Result, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new(&["object_paths"], 1..=2, paths),
    Function::new(&["object_pairs_nested"], 1..=2, nested_pairs),
    Function::new(&["object_filter"], 1..=2, filter),
    Function::new(&["pairs"], 1..=1, |a, moment| {
        let mut pairs = Items::new(moment);
        add_pairs(need!(composite(&a[0])), &mut pairs)?;
        Ok(pairs.values.into())
    }),
];

fn composite(value: &Value) -> Option<&Value> {
    matches!(value, Value::Array(_) | Value::Object(_)).then_some(value)
}

/// How a path says that it goes into an array.
#[derive(Clone, Copy)]
enum Subscript {
    Numbered,
    /// This marker, after every array.
    Always(&'static str),
    /// This marker, before every member that is anywhere within an array.
    BeforeMembers(&'static str),
}

#[derive(Default)]
struct Place<'a> {
    path: String,
    /// Unless it is an item of an array.
    name: Option<&'a str>,
    is_within_array: bool,
}

struct Walk<'m> {
    moment: &'m Moment<'m>,
    subscript: Subscript,
    quotes_all: bool,
    pattern: Option<Rc<Regex>>,
    /// The pattern is tried on each field of a path, rather than on the whole.
    matches_fields: bool,
}

impl<'m> Walk<'m> {
    fn new(options: Options, for_index: bool, moment: &'m Moment) -> Result<Walk<'m>> {
        let ignores_case = options.flag("ignorecase", false);
        let compile = |pattern: &str| {
            let mut pattern = match options.flag("regex", true) {
                true => pattern.to_owned(),
                false => regex_syntax::escape(pattern),
            };
            if options.flag("exact", false) {
                pattern = format!("^(?:{pattern})$");
            }
            if ignores_case {
                pattern.insert_str(0, "(?i)");
            }
            regex(&pattern, moment.budget)
        };
        let subscript = match options.flag("arraysubscript", true) {
            _ if for_index => Subscript::BeforeMembers("[]"),
            true => Subscript::Numbered,
            false => Subscript::BeforeMembers("[*]"),
        };
        Ok(Walk {
            moment,
            subscript,
            quotes_all: for_index,
            pattern: options
                .text("pattern")
                .filter(|pattern| !pattern.is_empty())
                .map(compile)
                .transpose()?,
            matches_fields: options.text("patternspace") == Some("field"),
        })
    }

    fn matches(&self, place: &Place) -> Result<bool> {
        let Some(pattern) = &self.pattern else {
            return Ok(true);
        };
        let mut is_quoted = false;
        let is_boundary = |c| {
            is_quoted ^= c == '`';
            self.matches_fields && c == '.' && !is_quoted
        };
        for part in place.path.split(is_boundary) {
            if pattern.is_match(part, self.moment.budget)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn member_path(&self, parent: &Place, name: &str) -> String {
        let marker = match self.subscript {
            Subscript::BeforeMembers(marker) if parent.is_within_array => marker,
            _ => "",
        };
        let prefix = match parent.path.as_str() {
            "" => String::new(),
            path => format!("{path}{marker}."),
        };
        if self.quotes_all || name.contains([' ', '\t', '.', '`']) {
            format!("{prefix}`{}`", name.replace('`', r"\u0060"))
        } else {
            prefix + name
        }
    }

    /// Calls `visit` with each member or item of `value`.
    fn children<'a>(
        &mut self,
        parent: &Place,
        value: &'a Value,
        mut visit: impl FnMut(&mut Walk, Place<'a>, &'a Value) -> Result<()>,
    ) -> Result<()> {
        let mut enter = |walk: &mut Walk, path: String, name: Option<&'a str>, child| {
            // Each level of nesting has a path in hand, and together they can far outweigh the document.
            let mut for_path = walk.moment.budget.account();
            for_path.charge(path.capacity())?;
            walk.moment
                .budget
                .work_on(path.len() + size_of::<Place>())?;
            let is_within_array = parent.is_within_array || name.is_none();
            visit(
                walk,
                Place {
                    path,
                    name,
                    is_within_array,
                },
                child,
            )
        };
        for (name, child) in value
            .as_object()
            .into_iter()
            .flat_map(|object| object.iter())
        {
            let path = self.member_path(parent, name);
            enter(self, path, Some(name), child)?;
        }
        for (index, child) in value.as_array().unwrap_or_default().iter().enumerate() {
            let path = match self.subscript {
                Subscript::Numbered => format!("{}[{index}]", parent.path),
                Subscript::Always(marker) => format!("{}{marker}", parent.path),
                Subscript::BeforeMembers(_) => parent.path.clone(),
            };
            enter(self, path, None, child)?;
        }
        Ok(())
    }

    /// Calls `visit` with everything within `value` whose path matches, and the name of its parent.
    fn descendants(
        &mut self,
        parent: &Place,
        value: &Value,
        visit: &mut impl FnMut(&Place, &Value, Option<&str>) -> Result<()>,
    ) -> Result<()> {
        self.children(parent, value, |walk, place, child| {
            if walk.matches(&place)? {
                visit(&place, child, parent.name)?;
            }
            walk.descendants(&place, child, visit)
        })
    }

    /// What matches within `value`, in its original shape. `None` if nothing does.
    fn keep(&mut self, parent: &Place, value: &Value, composites: bool) -> Result<Option<Value>> {
        let mut kept = Vec::new();
        self.children(parent, value, |walk, place, child| {
            let is_candidate = if composites {
                place.name.is_some()
            } else {
                composite(child).is_none()
            };
            let child = match is_candidate && walk.matches(&place)? {
                true => Some(child.clone()),
                false => walk.keep(&place, child, composites)?,
            };
            kept.extend(child.map(|child| (place.name.unwrap_or_default(), child)));
            Ok(())
        })?;
        Ok((!kept.is_empty()).then(|| match value {
            Value::Object(_) => Object::from_iter(kept).into(),
            _ => kept.into_iter().map(|(_, item)| item).collect(),
        }))
    }
}

fn paths(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let (root, options) = (
        need!(composite(&arguments[0])),
        need!(Options::at(arguments, 1)),
    );
    let for_index = options.flag("index", false);
    let composites = options.flag("composites", true) && !for_index;
    let mut paths = Items::new(moment);
    Walk::new(options, for_index, moment)?.descendants(
        &Place::default(),
        root,
        &mut |place, value, _| {
            let is_listed = if composites {
                place.name.is_some()
            } else {
                composite(value).is_none()
            };
            if is_listed && !place.path.is_empty() {
                paths.push(place.path.as_str())?;
            }
            Ok(())
        },
    )?;
    moment.budget.sort(&mut paths.values, Value::cmp)?;
    if options.flag("unique", true) {
        paths.values.dedup();
    }
    Ok(paths.values.into())
}

fn nested_pairs(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let (root, options) = (
        need!(composite(&arguments[0])),
        need!(Options::at(arguments, 1)),
    );
    let for_index = options.flag("index", false);
    let composites = options.flag("composites", false) && !for_index;
    let as_type = options.flag("types", false) && !for_index;
    let reports_field = options.text("report") == Some("field");
    let mut walk = Walk::new(options, for_index, moment)?;
    walk.subscript = if for_index {
        Subscript::Always("[]")
    } else {
        Subscript::Numbered
    };
    let mut pairs = Items::new(moment);
    walk.descendants(&Place::default(), root, &mut |place, value, parent| {
        let is_leaf = composite(value).is_none();
        let name = match place.name {
            _ if !is_leaf && !composites => return Ok(()),
            _ if !reports_field => &place.path,
            Some(name) => name,
            None if is_leaf => "",
            None => {
                let subscript = &place.path[place.path.rfind('[').unwrap_or(0)..];
                &format!("{}{subscript}", parent.unwrap_or_default())
            }
        };
        pairs.push(pair(name, value, as_type))
    })?;
    let by_name = |a: &Value, b: &Value| a.member("name").cmp(&b.member("name"));
    moment.budget.sort(&mut pairs.values, by_name)?;
    Ok(pairs.values.into())
}

fn filter(arguments: &[Value], moment: &Moment) -> Result<Value> {
    let (root, options) = (
        need!(composite(&arguments[0])),
        need!(Options::at(arguments, 1)),
    );
    let composites = options.flag("composites", true);
    Ok(Walk::new(options, false, moment)?
        .keep(&Place::default(), root, composites)?
        .into())
}

/// `[name, value]` for every member at any depth, and for each item of a member that is an array.
fn add_pairs(value: &Value, pairs: &mut Items) -> Result<()> {
    for (name, member) in value
        .as_object()
        .into_iter()
        .flat_map(|object| object.iter())
    {
        for value in [member]
            .into_iter()
            .chain(member.as_array().unwrap_or_default())
        {
            pairs.push(vec![name.clone().into(), value.clone()])?;
        }
        add_pairs(member, pairs)?;
    }
    value
        .as_array()
        .unwrap_or_default()
        .iter()
        .try_for_each(|item| add_pairs(item, pairs))
}
