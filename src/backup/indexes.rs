//! Creates a dump's indexes and views. A build can be long, so it goes through the query service.
//!
//! One that cannot be created stops nothing else, and is reported with its statement.

use std::collections::BTreeMap;
use std::time::Duration;

use super::catalog::Catalog;
use super::error::Error;
use crate::client::{Buckets, ConnectOptions, QueryClient, StatementRequest};

/// The longest that the query service lets a statement run.
const BUILD_TIME_LIMIT: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct IndexReport {
    pub created: u64,
    /// Those that the server already had, with the same definition.
    pub kept: u64,
    pub missing: Vec<MissingIndex>,
}

pub struct MissingIndex {
    pub name: String,
    pub bucket: String,
    /// The statement that would create it.
    pub statement: String,
    pub cause: String,
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Derived {
    Indexes,
    Views,
}

/// One that is to be on a bucket, and whether the server's of that name is like it.
struct Wanted<'a> {
    name: &'a str,
    statement: String,
    is_like_present: Option<bool>,
}

/// `targets` maps each of the dump's buckets that is loaded to the bucket that it goes into.
/// `query_options` may name the HTTP port, or the data port as `options` does.
pub fn restore_derived(
    kind: Derived,
    (options, query_options): (&ConnectOptions, &ConnectOptions),
    dumped: &Catalog,
    targets: &BTreeMap<String, String>,
) -> Result<IndexReport, Error> {
    let mut report = IndexReport::default();
    // Opened for the first that has to be created, since not every server takes queries.
    let mut queries = None;
    for (source, bucket) in targets {
        if wanted(kind, (dumped, source), (&Catalog::default(), bucket)).is_empty() {
            continue;
        }
        let present = Catalog::of(
            Buckets::connect(options)?
                .catalog(bucket)?
                .unwrap_or_default(),
        )?;
        for Wanted {
            name,
            statement,
            is_like_present,
        } in wanted(kind, (dumped, source), (&present, bucket))
        {
            let outcome = match is_like_present {
                Some(true) => {
                    report.kept += 1;
                    continue;
                }
                Some(false) => Err(format!(
                    "the server has a different {} of that name",
                    kind.noun()
                )),
                None => match queries.get_or_insert_with(|| QueryClient::connect(query_options)) {
                    Ok(client) => run(client, &statement),
                    Err(error) => Err(error.to_string()),
                },
            };
            match outcome {
                Ok(()) => report.created += 1,
                Err(cause) => report.missing.push(MissingIndex {
                    name: name.to_owned(),
                    bucket: bucket.clone(),
                    statement,
                    cause,
                }),
            }
        }
    }
    Ok(report)
}

impl Derived {
    pub fn noun(self) -> &'static str {
        match self {
            Derived::Indexes => "index",
            Derived::Views => "view",
        }
    }
}

fn wanted<'a>(
    kind: Derived,
    (dumped, source): (&'a Catalog, &'a str),
    (present, bucket): (&Catalog, &str),
) -> Vec<Wanted<'a>> {
    match kind {
        Derived::Indexes => Vec::from_iter(dumped.indexes(source).iter().map(|index| {
            Wanted {
                name: index.name(),
                statement: index.statement_for(bucket),
                is_like_present: (present
                    .indexes(bucket)
                    .iter()
                    .find(|it| it.name() == index.name()))
                .map(|it| it.is_like(index)),
            }
        })),
        Derived::Views => Vec::from_iter(dumped.views(source).map(|view| {
            Wanted {
                name: view.name(),
                statement: view.statement_for(bucket),
                is_like_present: (present.views(bucket).find(|it| it.name() == view.name()))
                    .map(|it| it.is_like(view)),
            }
        })),
    }
}

fn run(client: &mut QueryClient, statement: &str) -> Result<(), String> {
    let request = StatementRequest {
        statement,
        time_limit: BUILD_TIME_LIMIT,
        ..StatementRequest::default()
    };
    let summary = client.run(&request, &mut |_, _| Ok(()));
    let errors = summary.map_err(|error| error.to_string())?.errors;
    (errors.into_iter().next()).map_or(Ok(()), |error| Err(error.message))
}
