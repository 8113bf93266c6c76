//! The statements about indexes.

use super::execute::IndexExtractor;
use super::plan::IndexPlan;
use super::source::{Bucket, Source};
use super::syntax::ast::CreateIndex;
use super::value::Text;
use super::{Budget, Code, Error, Result};
use crate::model::Refusal;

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
    let extractor = Box::new(IndexExtractor(plan));
    match bucket.create_index(name, definition, extractor, || budget.check_clock()) {
        Err(error) if error.code == Code::IndexExists && create.if_not_exists => Ok(()),
        Err(error) if error.code == Code::IndexExists => Err(Error::new(
            error.code,
            format!("The index {name} already exists"),
        )),
        outcome => outcome,
    }
}

pub(super) fn remove(bucket: &mut Bucket, name: &str, if_exists: bool) -> Result<()> {
    match bucket.drop_index(name) {
        Err(Refusal::NoSuchIndex) if if_exists => Ok(()),
        Err(Refusal::NoSuchIndex) => Err(not_found(name)),
        outcome => Ok(outcome?),
    }
}

pub(super) fn check_all_exist(bucket: &Bucket, names: &[Text]) -> Result<()> {
    let indexes = bucket.indexes();
    let absent = names
        .iter()
        .find(|name| !indexes.iter().any(|index| index.name == **name));
    absent.map_or(Ok(()), |name| Err(not_found(name)))
}

fn not_found(name: &str) -> Error {
    Error::new(
        Code::NoSuchIndex,
        format!("Index Not Found: index {name} not found"),
    )
}
