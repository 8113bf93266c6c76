//! Turning the stored definition of an index or a view into code.

use std::sync::Arc;
use std::thread;

use super::execute::{IndexExtractor, ViewSummarizer};
use super::plan::{IndexPlan, ViewPlan};
use super::{Result, STACK_SIZE, Source, ViewDefinition, syntax};
use crate::engine::{Config, Derivation, Engine, Summarizer, SystemClock};

/// It runs on a thread of its own, as the caller's stack may be too small for the parser.
pub fn compile_definition(engine: &Arc<Engine>, definition: &str) -> Result<Derivation, String> {
    thread::scope(|scope| {
        let compile =
            || derivation(&Source::new(engine), definition).map_err(|error| error.message);
        let compiling = thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn_scoped(scope, compile);
        compiling
            .map_err(|error| error.to_string())?
            .join()
            .expect("compiling does not panic")
    })
}

impl ViewDefinition {
    /// For a client, which has no engine but an empty one.
    pub fn summarizer(&self) -> Result<Box<dyn Summarizer>> {
        let source = Source::new(&Engine::new(Config::store(), Arc::new(SystemClock)));
        Ok(Box::new(ViewSummarizer(ViewPlan::new(
            &source,
            &self.create,
        )?)))
    }
}

fn derivation(source: &Source, definition: &str) -> Result<Derivation> {
    Ok(match syntax::parse_view(definition) {
        Ok(create) => Derivation::View(Box::new(ViewSummarizer(ViewPlan::new(source, &create)?))),
        Err(_) => Derivation::Index(Box::new(IndexExtractor(IndexPlan::new(
            source, definition,
        )?))),
    })
}
