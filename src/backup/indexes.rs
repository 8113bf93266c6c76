//! Creates a dump's indexes. A build can be long, so it goes through the query service.
//!
//! An index that cannot be created stops nothing else, and is reported with its statement.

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
    /// Indexes that the server already had, with the same keys and condition.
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

/// `targets` maps each of the dump's buckets that was loaded to the bucket that it went into.
/// `query_options` may name the HTTP port, or the data port as `options` does.
pub fn restore_indexes(
    options: &ConnectOptions,
    query_options: &ConnectOptions,
    dumped: &Catalog,
    targets: &BTreeMap<String, String>,
) -> Result<IndexReport, Error> {
    let mut report = IndexReport::default();
    // Opened for the first index that has to be created, since not every server takes queries.
    let mut queries = None;
    for (source, bucket) in targets {
        if dumped.indexes(source).is_empty() {
            continue;
        }
        let present = server_catalog(options, bucket)?;
        for index in dumped.indexes(source) {
            let statement = index.statement_for(bucket);
            let mut others = present.indexes(bucket).iter();
            let outcome = match others.find(|other| other.name() == index.name()) {
                Some(other) if other.is_like(index) => {
                    report.kept += 1;
                    continue;
                }
                Some(_) => Err("the server has a different index of that name".to_owned()),
                None => match queries.get_or_insert_with(|| QueryClient::connect(query_options)) {
                    Ok(client) => run(client, &statement),
                    Err(error) => Err(error.to_string()),
                },
            };
            match outcome {
                Ok(()) => report.created += 1,
                Err(cause) => report.missing.push(MissingIndex {
                    name: index.name().to_owned(),
                    bucket: bucket.clone(),
                    statement,
                    cause,
                }),
            }
        }
    }
    Ok(report)
}

fn server_catalog(options: &ConnectOptions, bucket: &str) -> Result<Catalog, Error> {
    let mut catalog = Catalog::default();
    for entry in Buckets::connect(options)?
        .catalog(bucket)?
        .unwrap_or_default()
    {
        catalog.add(entry).map_err(Error::Catalog)?;
    }
    Ok(catalog)
}

fn run(client: &mut QueryClient, statement: &str) -> Result<(), String> {
    let request = StatementRequest {
        statement,
        time_limit: BUILD_TIME_LIMIT,
        ..StatementRequest::default()
    };
    let summary = client.run(&request, &mut |_| Ok(()));
    let errors = summary.map_err(|error| error.to_string())?.errors;
    (errors.into_iter().next()).map_or(Ok(()), |error| Err(error.message))
}
