//! Keeping the copies that the catalog gives this node, and no others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::state::Member;
use crate::cluster::catalog::{CATALOG_GROUP, Catalog, CopyId, GroupId, Placement};
use crate::cluster::copy::{Founder, Machine, Shelf};
use crate::cluster::raft::{Group, Surroundings, first_position, refound};
use crate::model::Refusal;
use crate::storage::twin_file::USERS_FILE;

/// The copies that are stored but not running.
type Idle = BTreeMap<GroupId, Arc<Mutex<Machine>>>;

impl Member {
    pub(super) async fn keep_copies(self: Arc<Member>) -> Result<(), String> {
        let (mut kept, mut stock) = (0, None);
        while !self.is_stopping.load(Relaxed) {
            let catalog = self.catalog();
            if catalog.version > kept && self.store(catalog.clone()).await.is_ok() {
                let (around, idle) = match &mut stock {
                    Some(stock) => stock,
                    None => stock.insert(self.take_stock(catalog.clone()).await?),
                };
                for (number, placement) in catalog.placements() {
                    let kept = self
                        .keep_copy(number, placement, &catalog, idle, around)
                        .await;
                    kept.map_err(|error| {
                        format!("cannot start the copy of group {number}: {error}")
                    })?;
                }
                if self.is_removed() {
                    tracing::warn!(
                        "this node has been removed from the cluster, and can be stopped"
                    );
                }
                kept = catalog.version;
                self.report_wanted.notify_one();
            }
            if let Some((number, cause)) = self
                .groups()
                .iter()
                .find_map(|it| Some((it.number, it.failure()?)))
            {
                return Err(format!("the copy of group {number} has failed: {cause}"));
            }
            self.pulse.notified().await;
        }
        Ok(())
    }

    async fn take_stock(
        self: &Arc<Member>,
        catalog: Arc<Catalog>,
    ) -> Result<(Surroundings, Idle), String> {
        let member = self.clone();
        let loaded = self
            .on
            .host
            .blocking(move || member.load_copies(&catalog))
            .await;
        let (shelf, idle) =
            loaded.map_err(|cause| format!("cannot open this node's copies: {cause}"))?;
        let (journal, host, courier) = (
            self.on.journal.clone(),
            self.on.host.clone(),
            self.peers.clone(),
        );
        Ok((
            self.around
                .get_or_init(|| Surroundings {
                    shelf,
                    journal,
                    courier,
                    host,
                })
                .clone(),
            idle,
        ))
    }

    fn load_copies(&self, catalog: &Catalog) -> Result<(Arc<Shelf>, Idle), Refusal> {
        let (shelf, stock) = Shelf::open(self.on.engine.clone())?;
        let mut copies = BTreeMap::new();
        for (group, (set, notes)) in stock {
            let mut machine = Machine::empty(&shelf, group, CopyId::default());
            machine.load(set, notes)?;
            copies.insert(group, machine);
        }
        if self.has_data {
            let mut founder = Founder::new(&self.on.engine);
            // The catalog's group starts only after this, so until then its version is the first.
            let groups = (catalog.placements().skip(1)).filter(|_| catalog.version == 1);
            let seeds = groups.filter_map(|(group, it)| {
                Some((group, it.copy_on(self.id)?, first_position(&it.voters)))
            });
            founder.deal(&shelf, catalog, seeds.collect(), &mut copies)?;
            founder.clear()?;
            (USERS_FILE.erase(&*self.on.disk)).map_err(|_| Refusal::DiskFailed)?;
        }
        let idle = (copies.into_iter()).map(|(group, machine)| (group, Arc::new(machine.into())));
        Ok((shelf, idle.collect()))
    }

    async fn keep_copy(
        self: &Arc<Member>,
        number: GroupId,
        placement: &Placement,
        catalog: &Catalog,
        idle: &mut Idle,
        around: &Surroundings,
    ) -> std::io::Result<()> {
        let listed = placement.copy_on(self.id);
        match self.group(number) {
            Some(running) if Some(running.id) == listed => return Ok(()),
            Some(unlisted) => {
                self.groups.write().remove(&number);
                unlisted.stop().await;
                idle.insert(number, unlisted.machine.clone());
            }
            None => {}
        }
        // What a node holds that is not a member may be all that is left of something.
        if !catalog.nodes.contains_key(&self.id) || self.is_stopping.load(Relaxed) {
            return Ok(());
        }
        let seed = listed.filter(|&copy| placement.seed == Some(copy));
        let mut stored = idle.remove(&number);
        let is_stale = |machine: &mut Arc<Mutex<Machine>>| {
            let owner = machine.lock().progress().owner;
            Some(owner) != listed && (seed.is_none() || owner.node != self.id)
        };
        if let Some(stale) = stored.take_if(is_stale) {
            tracing::info!("deleting this node's copy of group {number}, which has moved");
            stale.lock().delete();
        }
        let machine = listed.map(|copy| {
            stored.unwrap_or_else(|| Arc::new(Machine::empty(&around.shelf, number, copy).into()))
        });
        if let Some((seed, machine)) = seed.zip(machine.as_ref()) {
            let progress = machine.lock().progress().clone();
            if progress.owner != seed || progress.position.is_empty() {
                let catalog = (number == CATALOG_GROUP).then(|| catalog.clone());
                refound(number, machine, (seed, &placement.voters), catalog, around).await?;
            }
        }
        for stream in self.on.journal.streams() {
            if stream.0 == number && listed.is_none_or(|copy| copy.born != stream.1) {
                self.on.journal.remove(stream);
            }
        }
        if let Some(machine) = machine {
            self.run_copy(Group::start(number, machine, around).await?.into());
        }
        Ok(())
    }

    fn run_copy(self: &Arc<Member>, group: Arc<Group>) {
        self.groups.write().insert(group.number, group.clone());
        let member = self.clone();
        self.spawn(group.watch_leader(move || member.report_wanted.notify_one()));
        if group.number == CATALOG_GROUP {
            let (member, mut catalogs) = (self.clone(), group.published.catalog.subscribe());
            self.spawn(async move {
                while catalogs.changed().await.is_ok() {
                    let catalog = catalogs.borrow_and_update().clone();
                    member.adopt(&catalog);
                }
            });
        }
        self.spawn(self.clone().steer(group));
    }
}
