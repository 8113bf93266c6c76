//! Restoring the rows that views have kept, so that each lapsed item counts once.
//!
//! The views exist before the items are loaded, so the server keeps whatever it is sent. That leaves
//! two corrections. An item that has lapsed since the dump is not sent, and is added here. One that
//! lapsed while it was being dumped is in the dump's kept rows too, and is taken off if it is sent.

use std::collections::BTreeMap;
use std::mem;

use super::catalog::Catalog;
use super::error::Error;
use super::indexes::IndexReport;
use super::item::Item;
use super::spool::Spool;
use crate::client::{BinaryClient, ConnectOptions};
use crate::engine::{Shares, Summarizer};
use crate::model::totals::{GroupKey, Groups, Since, Totals};
use crate::model::{Expiry, Retention};
use crate::protocol::kept::{KeptPage, MAX_ADDED_BYTES};

/// Of one bucket's views that keep what lapses.
pub struct KeptRestorer {
    options: ConnectOptions,
    views: Vec<KeptView>,
    /// Those that have kept rows of their own, which may be the same ones.
    pub left_alone: Vec<String>,
    retention: Retention,
    /// Each with the place of its view.
    pages: Spool<(usize, Groups)>,
    /// Those that may need a correction, and whether each was sent.
    lapsed: Spool<(Item, bool)>,
}

struct KeptView {
    name: String,
    summarizer: Box<dyn Summarizer>,
    /// The last group of each of the dump's pages, and what had lapsed when that was read.
    pages: Vec<(GroupKey, Since)>,
    unsent: BTreeMap<GroupKey, Totals>,
    unsent_bytes: usize,
}

impl KeptRestorer {
    /// `options` name the bucket that the dump's `source` goes into, whose views `report` is of.
    pub fn new(
        options: ConnectOptions,
        (dumped, source): (&Catalog, &str),
        report: &IndexReport,
    ) -> Result<Option<KeptRestorer>, Error> {
        let (mut views, mut left_alone) = (Vec::new(), Vec::new());
        for view in dumped.views(source) {
            let name = view.name().to_owned();
            let is_there = !report.missing.iter().any(|missing| missing.name == name);
            let Some(summarizer) = view
                .summarizer()
                .ok()
                .filter(|it| is_there && it.keeps_lapsed())
            else {
                continue;
            };
            match BinaryClient::connect(&options)?
                .read_kept(&name, b"")?
                .groups
                .totals
                .is_empty()
            {
                true => views.push(KeptView {
                    name,
                    summarizer,
                    pages: Vec::new(),
                    unsent: BTreeMap::new(),
                    unsent_bytes: 0,
                }),
                false => left_alone.push(name),
            }
        }
        if views.is_empty() && left_alone.is_empty() {
            return Ok(None);
        }
        let retention = Retention {
            period: dumped.retention(source),
            horizon: 0,
        };
        Ok(Some(KeptRestorer {
            options,
            views,
            left_alone,
            retention,
            pages: Spool::new()?,
            lapsed: Spool::new()?,
        }))
    }

    pub(super) fn note_item(&mut self, item: &Item, is_sent: bool, now: u32) -> Result<(), Error> {
        match !is_sent || self.retention.as_of(now).has_removed(&item.key) {
            true => self.lapsed.push(&(item.clone(), is_sent)),
            false => Ok(()),
        }
    }

    pub(super) fn note_page(&mut self, view: &str, page: KeptPage) -> Result<(), Error> {
        let Some(place) = self.views.iter().position(|it| it.name == view) else {
            return Ok(());
        };
        let last = page
            .groups
            .totals
            .last()
            .map(|last| (last.0.clone(), page.as_of));
        self.views[place].pages.extend(last);
        self.pages.push(&(place, page.groups))
    }

    /// Only once the dump has proved whole, as a second try would leave these views alone.
    pub(super) fn finish(mut self) -> Result<(), Error> {
        let client = &mut BinaryClient::connect(&self.options)?;
        for page in self.pages.into_values()? {
            let (place, groups) = page?;
            (groups.totals.iter())
                .try_for_each(|(key, totals)| self.views[place].add(key, totals, client))?;
        }
        for lapsed in self.lapsed.into_values()? {
            let (item, was_sent) = lapsed?;
            self.views
                .iter_mut()
                .try_for_each(|view| view.correct(&item, was_sent, client))?;
        }
        self.views.iter_mut().try_for_each(|view| view.send(client))
    }
}

impl KeptView {
    fn correct(
        &mut self,
        item: &Item,
        was_sent: bool,
        client: &mut BinaryClient,
    ) -> Result<(), Error> {
        let mut shares = Shares::new();
        if !self
            .summarizer
            .summarize(&item.key, &item.value, &mut shares)
        {
            return Ok(());
        }
        for mut share in shares {
            let page = self
                .pages
                .get(self.pages.partition_point(|page| *page.0 < *share.group));
            let expiry = item.expires.map_or(Expiry::NEVER, Expiry);
            let is_in_dumped_rows = page.is_some_and(|page| page.1.had_lapsed(&item.key, expiry));
            let missing = 1 - i128::from(was_sent) - i128::from(is_in_dumped_rows);
            if missing != 0 {
                share.sums.iter_mut().for_each(|sum| sum.1 *= missing);
                self.add(&share.group, &Totals::of(&share), client)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, key: &[u8], totals: &Totals, client: &mut BinaryClient) -> Result<(), Error> {
        // They take less room when they are encoded.
        let bytes = key.len() + totals.footprint();
        if self.unsent_bytes + bytes > MAX_ADDED_BYTES {
            self.send(client)?;
        }
        self.unsent_bytes += bytes;
        self.unsent.entry(key.into()).or_default().absorb(totals);
        Ok(())
    }

    fn send(&mut self, client: &mut BinaryClient) -> Result<(), Error> {
        self.unsent_bytes = 0;
        Ok(client.add_kept(
            &self.name,
            &Groups::of(mem::take(&mut self.unsent)).encode(),
        )?)
    }
}
