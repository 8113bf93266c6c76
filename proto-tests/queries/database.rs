//! An engine on a clock that only the test moves, with ways to write to it and query it.

use std::sync::Arc;
use std::thread;

use tallyd::engine::{Config, Engine, Handle, ManualClock};
use tallyd::protocol::{Service, Settings};
use tallyd::query::{self, Budget, Outcome, QueryRequest, Value};
use tempfile::TempDir;

use crate::support::{Pipe, page_out, storage_in};

/// 2025-01-01T00:00:00Z.
const START: u32 = 1_735_689_600;

pub struct Database {
    pub engine: Arc<Engine>,
    pub clock: Arc<ManualClock>,
    service: Arc<Service>,
    folder: Option<TempDir>,
}

impl Database {
    pub fn new(config: Config) -> Database {
        let clock = Arc::new(ManualClock::new(START));
        Database::of(Engine::new(config, clock.clone()), clock, None)
    }

    /// Every item is on disk, and none in memory, whenever a statement or a command begins.
    pub fn cold() -> Database {
        Database::cold_with(Config::store())
    }

    pub fn cold_with(config: Config) -> Database {
        let (clock, folder) = (Arc::new(ManualClock::new(START)), TempDir::new().unwrap());
        let storage = storage_in(folder.path(), &config);
        let engine = Engine::recover(config, clock.clone(), storage, query::compile_definition);
        Database::of(engine.unwrap(), clock, Some(folder))
    }

    fn of(engine: Arc<Engine>, clock: Arc<ManualClock>, folder: Option<TempDir>) -> Database {
        Database {
            folder,
            service: Service::new(engine.clone(), Settings::default()),
            engine,
            clock,
        }
    }

    pub fn handle(&self) -> Handle {
        Handle::new(self.engine.clone())
    }

    /// Sends memcached text commands to the default bucket, and returns the replies.
    pub fn text(&self, requests: impl AsRef<[u8]>) -> String {
        page_out(&self.engine);
        String::from_utf8_lossy(&Pipe::new(&self.service).send(requests.as_ref())).into()
    }

    pub fn run(&self, request: &QueryRequest) -> (Vec<Value>, Outcome) {
        page_out(&self.engine);
        assert!(self.folder.is_none() || self.engine.usage().items_in_memory == 0);
        run(&self.engine, request)
    }

    /// The rows of a statement that must succeed.
    #[track_caller]
    pub fn rows(&self, statement: &str) -> Vec<Value> {
        let (rows, outcome) = self.run(&QueryRequest::new(statement));
        assert_eq!(outcome.result, Ok(()), "{statement:.200}");
        rows
    }

    #[track_caller]
    pub fn set(&self, key: &str, value: &str, ttl: u32) {
        let request = format!("set {key} 0 {ttl} {}\r\n{value}\r\n", value.len());
        assert_eq!(self.text(request), "STORED\r\n");
    }

    #[track_caller]
    pub fn uses_index(&self, statement: &str) -> bool {
        let plan = self.rows(&format!("EXPLAIN {statement}"));
        plan[0].to_string().contains("IndexScan")
    }
}

/// On a thread with the stack that the server gives to statements.
pub fn run(engine: &Arc<Engine>, request: &QueryRequest) -> (Vec<Value>, Outcome) {
    let mut rows = Vec::new();
    let mut collect = |batch| {
        rows.extend(batch);
        Ok(())
    };
    let outcome = thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(query::STACK_SIZE);
        let running = builder.spawn_scoped(scope, || {
            query::run(
                &query::Source::new(engine),
                request,
                &Budget::new(engine.reserve()),
                &mut collect,
            )
        });
        running.unwrap().join().unwrap()
    });
    (rows, outcome)
}
