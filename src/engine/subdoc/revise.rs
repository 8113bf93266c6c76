//! Working out what a patch makes of a whole item: its value, and its extended attributes.

use std::borrow::Cow;

use super::fault::Fault;
use super::mutate::{Draft, Edited, Failure, Spec, mutate};
use super::patch::{Patch, XattrSpec};
use super::virtuals::Macro;
use crate::model::{ItemView, Stamp, xattrs};

pub struct Revised {
    pub value: Edited,
    pub xattrs: Vec<u8>,
    /// The index and the new value of each counter.
    pub counters: Vec<(usize, i64)>,
}

/// The bytes that a [`Revision`] works on.
pub fn revision_size(old: Option<ItemView>, patch: &Patch) -> usize {
    let growth =
        |it: &XattrSpec| Draft::size(None, &[it.spec]) + usize::from(it.is_macro) * Macro::MAX_LEN;
    Draft::size(old.map(|old| old.value), patch.specs)
        + old.map_or(0, |old| old.xattrs.len())
        + patch.xattr_specs.iter().map(growth).sum::<usize>()
}

/// A copy of an item, which can be worked on once its partition is unlocked.
pub struct Revision<'a> {
    value: Draft<'a>,
    xattrs: Vec<u8>,
    xattr_specs: &'a [XattrSpec<'a>],
    /// For each of those, what a macro that looks at the old item stands for.
    old_facts: Vec<Option<Result<Vec<u8>, Fault>>>,
    is_tombstone: bool,
}

impl<'a> Revision<'a> {
    /// `old` is `None` if the item is to be created.
    pub fn new(old: Option<ItemView>, patch: &Patch<'a>) -> Revision<'a> {
        let is_tombstone = patch.leaves_tombstone(old);
        let value = old.map(|old| old.value).or(is_tombstone.then_some(b""));
        let old = old.unwrap_or_default();
        let fact = |spec: &XattrSpec| match spec.as_macro()? {
            fact @ Macro::Before(_) => Some(fact.expand(old, b"", Stamp::default())),
            _ => None,
        };
        Revision {
            value: Draft::new(value, patch.specs),
            xattrs: old.xattrs.to_vec(),
            xattr_specs: patch.xattr_specs,
            old_facts: patch.xattr_specs.iter().map(fact).collect(),
            is_tombstone,
        }
    }

    /// `stamp` is that of the change, if [`Patch::names_its_stamp`].
    pub fn finish(self, stamp: Stamp) -> Result<Revised, Failure> {
        // The attributes' specs are numbered first, but a macro among them needs the new value.
        let (mutated, first) = (self.value.finish(), self.xattr_specs.len());
        let value = match mutated.as_ref().map(|it| &it.document) {
            Ok(Edited::To(value)) => &value[..],
            _ => b"",
        };
        let (xattrs, mut counters) = match self.xattr_specs {
            [] => (self.xattrs, Vec::new()),
            specs => {
                let expand = |(index, (spec, fact)): (usize, (&XattrSpec<'a>, Option<_>))| {
                    let expand = |it: Macro| it.expand(ItemView::default(), value, stamp);
                    match fact.or_else(|| spec.as_macro().map(expand)) {
                        None => Ok(Cow::Borrowed(spec.spec.value)),
                        Some(text) => text
                            .map(Cow::Owned)
                            .map_err(|fault| Failure { index, fault }),
                    }
                };
                let values = specs.iter().zip(self.old_facts).enumerate().map(expand);
                edit_block(&self.xattrs, specs, &values.collect::<Result<Vec<_>, _>>()?)?
            }
        };
        if self.is_tombstone && !value.is_empty() {
            let (index, fault) = (first, Fault::ValueOnTombstone);
            return Err(Failure { index, fault });
        }
        let mutated = mutated.map_err(|Failure { index, fault }| Failure {
            index: first + index,
            fault,
        })?;
        counters.extend((mutated.counters.iter()).map(|&(index, number)| (first + index, number)));
        Ok(Revised {
            value: mutated.document,
            xattrs,
            counters,
        })
    }
}

type EditedBlock = (Vec<u8>, Vec<(usize, i64)>);

/// Applies `specs`, each with its value among `values`. Also returns the counters.
fn edit_block(
    block: &[u8],
    specs: &[XattrSpec],
    values: &[Cow<[u8]>],
) -> Result<EditedBlock, Failure> {
    let specs = specs.iter().zip(values);
    let specs = Vec::from_iter(specs.map(|(it, value)| Spec { value, ..it.spec }));
    let mutated = mutate(Some(xattrs::as_object(block)), &specs)?;
    let block = match mutated.document {
        Edited::To(object) => xattrs::from_object(object),
        Edited::Removed => Vec::new(),
    };
    Ok((block, mutated.counters))
}
