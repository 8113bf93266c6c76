//! Laying rows out in columns, for the shell, its CSV and the console.

use std::collections::BTreeSet;

use crate::query::value::Text;
use crate::query::{Column, Columns, Value};

/// Rows with more member names than this between them are not shown as a table.
const MAX_COLUMNS: usize = 64;

pub struct Table {
    pub columns: Vec<Text>,
    /// MISSING where a row lacks the column.
    pub rows: Vec<Vec<Value>>,
}

impl Table {
    /// `None` if the rows have too little in common.
    pub fn of(rows: &[Value], selected: &Columns) -> Option<Table> {
        let mut survey = Survey::new(selected, MAX_COLUMNS);
        rows.iter().for_each(|row| survey.note(row));
        let heading = survey.heading().filter(|_| !rows.is_empty())?;
        Some(Table {
            columns: heading.names(),
            rows: rows.iter().map(|row| heading.cells(row)).collect(),
        })
    }

    /// Whether every known value in the column is a number, so that it is aligned to the right.
    pub fn is_numeric(&self, column: usize) -> bool {
        let mut known =
            (self.rows.iter().map(|row| &row[column])).filter(|cell| !cell.is_unknown());
        known.all(|cell| cell.as_f64().is_some())
    }
}

/// Where each column is found in a row.
pub enum Heading {
    /// A single column, for rows that are not objects.
    Whole,
    Members(Vec<Text>),
    /// `SELECT *` wraps each document in its alias.
    Within(Text, Vec<Text>),
}

impl Heading {
    /// `None` if it depends on the rows.
    pub fn foreseen(selected: &Columns) -> Option<Heading> {
        let names = selected.as_slice().iter().map(|column| match column {
            Column::Named(name) => Some(name.clone()),
            Column::Rest => None,
        });
        let names = names.collect::<Option<Vec<_>>>()?;
        (names.len() > 1).then_some(Heading::Members(names))
    }

    pub fn names(&self) -> Vec<Text> {
        match self {
            Heading::Whole => vec!["value".into()],
            Heading::Members(names) => names.clone(),
            Heading::Within(alias, names) => {
                Vec::from_iter(names.iter().map(|name| format!("{alias}.{name}").into()))
            }
        }
    }

    pub fn cells(&self, row: &Value) -> Vec<Value> {
        let (object, names) = match self {
            Heading::Whole => return vec![row.clone()],
            Heading::Members(names) => (row, names),
            Heading::Within(alias, names) => (&row.member(alias), names),
        };
        names.iter().map(|name| object.member(name)).collect()
    }
}

/// Finds the heading of rows that it does not keep.
pub struct Survey {
    selected: Columns,
    most: usize,
    /// The names of the rows' members, unless a row is not an object.
    outer: Option<BTreeSet<Text>>,
    /// The same for those members' own.
    inner: Option<BTreeSet<Text>>,
}

impl Survey {
    pub fn new(selected: &Columns, most_columns: usize) -> Survey {
        Survey {
            selected: selected.clone(),
            most: most_columns,
            outer: Some(BTreeSet::new()),
            inner: Some(BTreeSet::new()),
        }
    }

    pub fn note(&mut self, row: &Value) {
        let add = |names: &mut Option<BTreeSet<Text>>, value: &Value| match (&mut *names, value) {
            (Some(names), Value::Object(members)) if names.len() <= self.most => {
                names.extend(members.iter().map(|(name, _)| name.clone()));
            }
            (_, Value::Object(_)) => {}
            _ => *names = None,
        };
        add(&mut self.outer, row);
        match row.as_object().map(|members| &members[..]) {
            Some([(_, only)]) => add(&mut self.inner, only),
            _ => self.inner = None,
        }
    }

    /// What was selected by name is in that order, and the rest in alphabetical order in the place of
    /// its `*`. `None` if there are too many columns.
    pub fn heading(self) -> Option<Heading> {
        let Some(mut rest) = self.outer else {
            return Some(Heading::Whole);
        };
        let (mut names, mut rest_at) = (Vec::new(), None);
        for column in self.selected.as_slice() {
            match column {
                Column::Named(name) => names.push(rest.take(name).unwrap_or_else(|| name.clone())),
                Column::Rest => rest_at = Some(names.len()),
            }
        }
        let rest_at = rest_at.unwrap_or(names.len());
        names.splice(rest_at..rest_at, rest);
        let heading = match (&names[..], self.inner) {
            ([], _) => Heading::Whole,
            ([alias], Some(inner)) if !inner.is_empty() => {
                Heading::Within(alias.clone(), inner.into_iter().collect())
            }
            _ => Heading::Members(names),
        };
        (heading.names().len() <= self.most).then_some(heading)
    }
}
