//! The statements about indexes.

use super::execute::IndexExtractor;
use super::plan::IndexPlan;
use super::source::{Bucket, IndexInfo, Source};
use super::syntax::ast::CreateIndex;
use super::value::Text;
use super::{Budget, Code, Error, Result};
use crate::model::{MAX_INDEXES, Refusal};

const MAX_NAME_LEN: usize = 128;
pub(super) const MAX_DEFINITION_LEN: usize = 4096;

pub(super) fn create(
    source: &Source,
    bucket: &mut Bucket,
    create: &CreateIndex,
    definition: &str,
    budget: &Budget,
) -> Result<()> {
    let name = &create.name;
    if !(1..=MAX_NAME_LEN).contains(&name.len()) || name.contains(char::is_control) {
        return Err(Error::semantic(
            "an index's name has 1 to 128 bytes, and no control character",
        ));
    }
    if definition.len() > MAX_DEFINITION_LEN {
        return Err(Error::semantic("CREATE INDEX can be at most 4 KiB long"));
    }
    let plan = IndexPlan::new(source, definition)?;
    plan.check_constants()?;
    let (built, deferred) = (bucket.indexes(), bucket.deferred_indexes());
    let names = || (built.iter().map(|it| &it.name)).chain(deferred.iter().map(|it| &it.name));
    let outcome = match () {
        () if names().any(|other| other == name) => Err(Refusal::IndexExists.into()),
        () if names().count() >= MAX_INDEXES => Err(Refusal::TooManyIndexes.into()),
        () if create.is_deferred => bucket.defer_index(name, definition).map_err(Error::from),
        () => build(bucket, name, definition, plan, budget),
    };
    match outcome {
        Err(error) if error.code == Code::IndexExists && create.if_not_exists => Ok(()),
        Err(error) if error.code == Code::IndexExists => Err(Error::new(
            error.code,
            format!("The index {name} already exists"),
        )),
        outcome => outcome,
    }
}

fn build(
    bucket: &mut Bucket,
    name: &str,
    definition: &str,
    plan: IndexPlan,
    budget: &Budget,
) -> Result<()> {
    let extractor = Box::new(IndexExtractor(plan));
    bucket.create_index(name, definition, extractor, || budget.check_clock())
}

/// Each stays deferred until it is whole, so a build that fails or is cut short can be asked for again.
pub(super) fn build_deferred(
    source: &Source,
    bucket: &mut Bucket,
    names: &[Text],
    budget: &Budget,
) -> Result<()> {
    let (built, deferred) = (bucket.indexes(), bucket.deferred_indexes());
    let is_known = |name: &&Text| built.iter().chain(&deferred).any(|it| it.name == **name);
    if let Some(absent) = names.iter().find(|name| !is_known(name)) {
        return Err(not_found(absent));
    }
    let is_named = |index: &&IndexInfo| names.iter().any(|name| index.name == *name);
    for IndexInfo {
        name, definition, ..
    } in deferred.iter().filter(is_named)
    {
        let plan = IndexPlan::new(source, definition)?;
        match build(bucket, name, definition, plan, budget) {
            // Another statement is building it.
            Err(error) if error.code == Code::IndexExists => {}
            outcome => _ = outcome.and_then(|()| Ok(bucket.forget_deferred(name)?))?,
        }
    }
    Ok(())
}

pub(super) fn remove(bucket: &mut Bucket, name: &str, if_exists: bool) -> Result<()> {
    let was_deferred = bucket.forget_deferred(name)?;
    match bucket.drop_index(name) {
        Err(Refusal::NoSuchIndex) if if_exists || was_deferred => Ok(()),
        Err(Refusal::NoSuchIndex) => Err(not_found(name)),
        outcome => Ok(outcome?),
    }
}

fn not_found(name: &str) -> Error {
    Error::new(
        Code::NoSuchIndex,
        format!("Index Not Found: index {name} not found"),
    )
}
