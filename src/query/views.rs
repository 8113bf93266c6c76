//! The statements about materialized views.

use super::execute::ViewSummarizer;
use super::indexes::MAX_DEFINITION_LEN;
use super::plan::ViewPlan;
use super::source::{Bucket, Source};
use super::syntax::ast::CreateView;
use super::{Budget, Code, Error, Result};
use crate::model::check_bucket_name;

pub(super) fn create(
    source: &Source,
    bucket: &mut Bucket,
    create: &CreateView,
    definition: &str,
    budget: &Budget,
) -> Result<()> {
    let name = create.name.as_str();
    check_bucket_name(name)
        .map_err(|cause| Error::semantic(format!("a view is named as a bucket is: {cause}")))?;
    if definition.len() > MAX_DEFINITION_LEN {
        return Err(Error::semantic(
            "CREATE MATERIALIZED VIEW can be at most 4 KiB long",
        ));
    }
    let plan = ViewPlan::new(source, create)?;
    plan.check_constants()?;
    match bucket.create_view((name, definition), Box::new(ViewSummarizer(plan)), || {
        budget.check_clock()
    }) {
        Err(error)
            if error.code == Code::IndexExists
                && create.if_not_exists
                && source.view(name).is_some() =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

pub(super) fn remove(source: &Source, name: &str, if_exists: bool) -> Result<()> {
    source.await_catalog()?;
    let found = match source.view(name) {
        Some(view) => source.bucket(&view.bucket)?.map(|bucket| (bucket, view.id)),
        None => None,
    };
    match found.map_or(Ok(false), |(mut bucket, id)| bucket.drop_view(id))? || if_exists {
        true => source.wait_until_safe(),
        false => Err(Error::new(
            Code::NoSuchKeyspace,
            format!("Keyspace not found: there is no view {name}"),
        )),
    }
}
