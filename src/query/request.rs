//! A statement, with its parameters and the settings that it runs under.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::{Names, Value};

/// As Couchbase's clients have it.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(75);

#[derive(Clone)]
pub struct QueryRequest {
    pub statement: String,
    /// By name, without the `$`.
    pub named: HashMap<String, Value>,
    pub positional: Vec<Value>,
    pub read_only: bool,
    /// An UPSERT that gives no expiration keeps that of the document it replaces.
    pub preserves_expiry: bool,
    /// What it writes is synced before it is answered, whatever `--fsync` says.
    pub is_durable: bool,
    /// PREPARE runs its statement too, in place of returning its name.
    pub runs_prepared: bool,
    /// The statements that this user has named.
    pub names: Names,
    /// The path of the bucket or the scope in which a name alone is a collection.
    pub context: Option<String>,
    pub timeout: Duration,
    /// Set it to stop the statement.
    pub cancelled: Arc<AtomicBool>,
}

impl QueryRequest {
    pub fn new(statement: &str) -> QueryRequest {
        QueryRequest {
            statement: statement.to_owned(),
            named: HashMap::new(),
            positional: Vec::new(),
            read_only: false,
            preserves_expiry: false,
            is_durable: false,
            runs_prepared: false,
            names: Names::default(),
            context: None,
            timeout: DEFAULT_TIMEOUT,
            cancelled: Arc::default(),
        }
    }
}
