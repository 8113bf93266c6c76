//! Waiting for a cluster to settle, and comparing its copies.

use std::collections::BTreeMap;
use std::fmt::Write;

use tallyd::cluster::catalog::GroupId;
use tallyd::cluster::raft::Group;
use tallyd::engine::{Handle, Replica, Scan, Scanned};
use tallyd::model::{Key, Selection};

use super::machine::Node;
use super::world::{MACHINES, PATIENCE, World, millis};

impl World {
    /// The running nodes, but for those that the latest catalog does not list.
    pub fn members(&self) -> Vec<Node> {
        let catalogs = self.nodes().map(|node| node.member.catalog());
        let latest = catalogs.max_by_key(|it| it.version).unwrap_or_default();
        let is_listed = |node: &Node| latest.nodes.contains_key(&node.member.id);
        self.nodes().filter(is_listed).collect()
    }

    pub fn is_settled(&self) -> bool {
        let members = self.members();
        let is_removed = |node: &Node| {
            let lease = node.look(|member| member.check_lease());
            lease.is_err_and(|refusal| refusal.to_string().contains("removed"))
        };
        let on = (0..MACHINES).filter(|&at| self.is_on(at)).count();
        on == members.len() + self.nodes().filter(is_removed).count()
            && !members.is_empty()
            && members.iter().all(|node| {
                let status = node.look(|member| member.status());
                status.is_settled
                    && status.nodes.len() == members.len()
                    && status.nodes.iter().all(|it| it.trouble.is_none())
            })
    }

    #[track_caller]
    pub fn settle(&mut self) {
        let end = self.now() + PATIENCE;
        while !self.is_settled() {
            assert!(self.now() < end, "it does not settle\n{}", self.describe());
            self.pass(millis(100));
        }
    }

    pub fn describe(&self) -> String {
        let mut text = String::new();
        for at in 0..MACHINES {
            let Some(node) = self.running(at) else {
                writeln!(text, "n{at} is off: {:?}", self.fault(at)).unwrap();
                continue;
            };
            let (status, catalog) = node.look(|member| (member.status(), member.catalog()));
            let (id, problem, version) = (node.member.id, status.problem, catalog.version);
            writeln!(text, "n{at} is {id}, with catalog {version}: {problem:?}").unwrap();
            (status.nodes.iter()).for_each(|it| writeln!(text, "  {it:?}").unwrap());
            for (number, placement) in catalog.placements() {
                let standing = node.look(|member| Some(member.group(number)?.standing()));
                writeln!(text, "  group {number}: {placement:?}\n    {standing:?}").unwrap();
            }
        }
        text
    }

    /// Waits for the copies of each group to have applied as much, and checks that they are alike.
    #[track_caller]
    pub fn compare_copies(&mut self) {
        let copies = |world: &World, group: GroupId| {
            let copy = |node: Node| Some((node.member.group(group)?, node));
            Vec::from_iter(world.members().into_iter().filter_map(copy))
        };
        for group in 0..=self.setup.groups {
            let are_level = |world: &World| {
                let standings = copies(world, group).into_iter();
                let standings = standings.map(|(copy, node)| node.look(|_| copy.standing()));
                let ends = Vec::from_iter(standings.flat_map(|it| [it.applied, it.appended]));
                ends.len() == 6 && ends.iter().all(|&end| end == ends[0])
            };
            let are_level = self.within(PATIENCE, are_level);
            assert!(are_level, "group {group} stays uneven\n{}", self.describe());
            let digest = |(copy, node): &(_, Node)| (node.machine.name.clone(), digest(node, copy));
            let digests = Vec::from_iter(copies(self, group).iter().map(digest));
            for [(a, ours), (b, theirs)] in
                [[0, 1], [1, 0], [0, 2], [2, 0]].map(|it| it.map(|n| &digests[n]))
            {
                for (name, fact) in ours {
                    let other = theirs.get(name);
                    assert_eq!(
                        Some(fact),
                        other,
                        "{a} and {b} differ on {name} of group {group}"
                    );
                }
            }
        }
    }
}

/// All that a client could learn from the copy, by name.
fn digest(node: &Node, copy: &std::sync::Arc<Group>) -> BTreeMap<String, String> {
    let (published, mut handle) = (&copy.published, Handle::new(node.service.engine.clone()));
    let progress = (published.now(), published.stamp(), published.schema());
    let mut facts = BTreeMap::from([
        ("the progress".to_owned(), format!("{progress:?}")),
        (
            "the catalog".to_owned(),
            format!("{:?}", published.catalog.borrow().clone()),
        ),
    ]);
    for (bucket, keyspace) in published.keyspaces() {
        facts.insert(
            format!("the flush of {bucket}"),
            format!("{:?}", keyspace.flush_time()),
        );
        Replica(&mut handle).enter(&keyspace, published.now());
        let (mut scan, mut items) = (Scan::items(Selection::All), Vec::new());
        let mut add = |Scanned { item, .. }: Scanned| {
            let value = (item.value.len(), crc32fast::hash(item.value));
            items.push((item.key.to_vec(), value, item.attributes));
        };
        while !scan.is_done() {
            handle.blocking(|it| scan.step(it, &mut add)).unwrap();
        }
        for (key, value, attributes) in items {
            let marks = handle.blocking(|handle| {
                handle.inspect(Key::new(&key).unwrap(), |item, cas| (cas, item.is_leased()))
            });
            facts.insert(
                format!("{} in {bucket}", String::from_utf8_lossy(&key)),
                format!(
                    "{value:?} {attributes:?}, shown CAS and lease {:?}",
                    marks.unwrap()
                ),
            );
        }
    }
    facts
}
