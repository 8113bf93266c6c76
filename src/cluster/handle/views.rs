//! A bucket's views. On a cluster each copy has the totals of its own items, and a read adds them up.

use std::collections::BTreeMap;
use std::ops::Range;

use super::audit::derived;
use super::database::Database;
use super::state::Handle;
use crate::cluster::catalog::{BucketSpec, SchemaChange, ViewSpec};
use crate::cluster::command::{Command, Outcome, Post, decode};
use crate::cluster::member::Errands;
use crate::cluster::net::Walk;
use crate::engine::{Stat, Summarizer, Views};
use crate::model::access::Right;
use crate::model::totals::{Groups, Rows};
use crate::model::{Attempt, Key, Refusal};

#[derive(Clone)]
pub struct ViewInfo {
    pub id: u64,
    pub bucket: String,
    pub name: String,
    pub definition: String,
    pub keeps_lapsed: bool,
    /// It is built, on every node that is up.
    pub is_ready: bool,
}

impl Database {
    /// Of every bucket that may be read, including any that are not yet built.
    pub fn views(&self) -> Vec<ViewInfo> {
        let mut views = self.all_views();
        views.retain(|view| self.actor.has_in(Right::Read, &view.bucket));
        views
    }

    /// By the view's name. On a cluster it is that of this node's copies together.
    pub fn view_memory_here(&self) -> BTreeMap<String, usize> {
        let mut memory = BTreeMap::new();
        for (_, view) in self.engine.views() {
            *memory.entry(view.name.clone()).or_default() += view.footprint();
        }
        memory
    }

    fn all_views(&self) -> Vec<ViewInfo> {
        let Some(member) = &self.cluster else {
            return Vec::from_iter(self.engine.views().into_iter().map(|(bucket, view)| {
                ViewInfo {
                    id: view.id,
                    bucket,
                    name: view.name.clone(),
                    definition: view.definition.clone(),
                    keeps_lapsed: view.keeps_lapsed(),
                    is_ready: view.is_ready(),
                }
            }));
        };
        let describe = |(bucket, view): (&BucketSpec, &ViewSpec)| ViewInfo {
            id: view.id,
            bucket: bucket.name.clone(),
            name: view.name.clone(),
            definition: view.definition.clone(),
            keeps_lapsed: view.keeps_lapsed,
            is_ready: member.is_built(view.defined_in),
        };
        member.catalog().schema.views().map(describe).collect()
    }
}

impl Handle {
    /// The bucket's, including any that are not yet built.
    pub fn views(&self) -> Vec<ViewInfo> {
        let mut views = self.database().views();
        views.retain(|view| view.bucket == self.bucket_name());
        views
    }

    /// Returns once it is built. If `may_go_on` fails first, it is dropped. Not for a network thread.
    pub fn create_view<E: From<Refusal>>(
        &mut self,
        (name, definition): (&str, &str),
        summarizer: Box<dyn Summarizer>,
        may_go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let news = derived(("view", name), self.bucket_name(), "created");
        let Some(bucket) = self.bucket_in_cluster()? else {
            let created = Views(&mut self.local).create((name, definition), summarizer, may_go_on);
            return created.inspect(|()| self.record(news));
        };
        let change = SchemaChange::CreateView {
            bucket,
            name: name.into(),
            definition: definition.into(),
            keeps_lapsed: summarizer.keeps_lapsed(),
        };
        self.blocking(|handle| handle.recorded(handle.change(change.clone()), &news))?;
        let find = |handle: &Handle| {
            handle
                .views()
                .into_iter()
                .find(|view| view.name == name)
                .ok_or(Refusal::NoSuchView)
        };
        let id = find(self)?.id;
        self.await_build(
            |handle| Ok(find(handle)?.is_ready),
            may_go_on,
            |handle| handle.drop_view(id),
        )
    }

    pub fn drop_view(&mut self, id: u64) -> Attempt<()> {
        let view = self.views().into_iter().find(|view| view.id == id);
        let name = view.map(|view| view.name).unwrap_or_default();
        let outcome = match &self.routing {
            None => Views(&mut self.local).drop(id),
            Some(routing) => self.change(SchemaChange::DropView(routing.bucket_id()?, id)),
        };
        self.recorded(
            outcome,
            derived(("view", &name), self.bucket_name(), "dropped"),
        )
    }

    /// As [`Views::read`].
    pub fn read_view(
        &mut self,
        id: u64,
        span: &Range<Vec<u8>>,
        rows: Rows,
    ) -> Attempt<Option<Groups>> {
        let groups = self.add_up_view(id, span, rows)?;
        if rows == Rows::All {
            self.note(match groups {
                Some(_) => Stat::ViewReads,
                None => Stat::ViewScans,
            });
        }
        Ok(groups)
    }

    fn add_up_view(
        &mut self,
        id: u64,
        span: &Range<Vec<u8>>,
        rows: Rows,
    ) -> Attempt<Option<Groups>> {
        let Some(pages) = self.walk(|| Walk::View {
            id,
            span: span.clone(),
            rows,
        })?
        else {
            return Views(&mut self.local).read(id, span, rows);
        };
        let mut sum = Some(Groups::default());
        pages.one_of_each(|page| {
            sum = (sum.take().zip(decode(page))).map(|(sum, part)| Groups::merged(vec![sum, part]))
        })?;
        Ok(sum)
    }

    /// As [`Views::keep`]. On a cluster any group will do, and `key` chooses one.
    pub fn keep(&mut self, key: Key, id: u64, groups: &[u8]) -> Attempt<()> {
        let Some(routing) = &self.routing else {
            return Views(&mut self.local).keep(id, groups);
        };
        let mut errands = Errands::new(&routing.member);
        errands.push(
            routing.bucket_id()?,
            key,
            Command::Post(Post::Keep { id, groups }),
        );
        match decode(&self.wait_for(errands.run(&routing.member))?[0]) {
            Outcome::Refused(refusal) => Err(refusal.into()),
            _ => Ok(()),
        }
    }
}
