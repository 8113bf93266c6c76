//! A cluster that does what the planner asks, at its own random pace, and refuses what is unsafe.

use tallyd::cluster::planner::{
    COPIES, Group, MAX_RECEIVING, MAX_SENDING, Move, Node, Presence, deal, plan,
};

const MAX_STEPS: usize = 5_000;

pub struct Cluster {
    pub nodes: Vec<Node>,
    /// The last is the catalog's.
    pub groups: Vec<Group>,
    pub rng: fastrand::Rng,
    seed: u64,
    next_id: u64,
    copies_sent: usize,
    hand_overs: usize,
}

pub fn node(id: u64, presence: Presence) -> Node {
    Node {
        id,
        presence,
        can_lead: true,
        has_room: true,
    }
}

fn newcomers(group: &Group) -> impl Iterator<Item = u64> {
    let nodes = group.moving_to.iter().flatten().copied();
    nodes.filter(|id| !group.voters.contains(id))
}

impl Cluster {
    pub fn dealt(seed: u64, nodes: u64, groups: usize) -> Cluster {
        let ids: Vec<u64> = (1..=nodes).collect();
        let voters = deal(&ids, groups).into_iter().chain([vec![1, 2, 3]]);
        let group = |(index, voters): (usize, Vec<u64>)| Group {
            leader: Some(voters[0]),
            voters,
            moving_to: None,
            preferred: None,
            holds_data: index < groups,
        };
        Cluster {
            nodes: ids.iter().map(|&id| node(id, Presence::Up)).collect(),
            groups: voters.enumerate().map(group).collect(),
            rng: fastrand::Rng::with_seed(seed),
            seed,
            next_id: nodes + 1,
            copies_sent: 0,
            hand_overs: 0,
        }
    }

    pub fn founded(seed: u64, nodes: u64, groups: usize) -> Cluster {
        let mut cluster = Cluster::dealt(seed, nodes, groups);
        cluster.settle();
        cluster
    }

    pub fn random(seed: u64) -> Cluster {
        let mut rng = fastrand::Rng::with_seed(seed);
        let most_nodes = [5, 10, 100][rng.usize(..3)];
        let most_groups = [12, 12, 48, 256][rng.usize(..4)];
        Cluster::founded(seed, rng.u64(3..=most_nodes), rng.usize(1..=most_groups))
    }

    pub fn join(&mut self) {
        self.nodes.push(node(self.next_id, Presence::Up));
        self.next_id += 1;
    }

    pub fn plan(&self) -> Vec<Move> {
        plan(&self.nodes, &self.groups)
    }

    /// Runs until nothing more can happen. Returns the copies sent and the hand-overs made.
    pub fn settle(&mut self) -> (usize, usize) {
        (self.copies_sent, self.hand_overs) = (0, 0);
        for _ in 0..MAX_STEPS {
            self.step();
            let is_busy = |group: &Group| group.moving_to.is_some() && group.leader.is_some();
            if !self.groups.iter().any(is_busy) && self.plan().is_empty() {
                return (self.copies_sent, self.hand_overs);
            }
        }
        panic!("seed {}: it never settles", self.seed);
    }

    pub fn step(&mut self) {
        (0..self.groups.len()).for_each(|index| self.elect(index));
        let (mut places, mut leads) = (Vec::new(), Vec::new());
        for step in self.plan() {
            match step {
                Move::Place { group, nodes } => places.push((group, nodes)),
                Move::Lead { group, node } => leads.push((group, node)),
            }
        }
        let places = places.into_iter();
        let started: Vec<usize> = places.filter_map(|(g, to)| self.place(g, to)).collect();
        started
            .into_iter()
            .for_each(|index| self.check_limits(index));
        leads.into_iter().for_each(|(g, node)| self.lead(g, node));
        for group in &self.groups {
            assert!(
                newcomers(group).all(|id| self.is_up(id)),
                "seed {}",
                self.seed
            );
        }
        for group in self.groups.iter_mut().filter(|g| g.leader.is_some()) {
            if group.moving_to.is_some() && self.rng.u8(..3) > 0 {
                self.copies_sent += usize::from(group.holds_data) * newcomers(group).count();
                group.voters = group.moving_to.take().unwrap();
            }
        }
        (0..self.groups.len()).for_each(|index| self.elect(index));
    }

    fn elect(&mut self, index: usize) {
        let group = &self.groups[index];
        let answers = |id: &u64| {
            let presence = self.node(*id).presence;
            matches!(presence, Presence::Up | Presence::Leaving { is_up: true })
        };
        let live: Vec<u64> = group.voters.iter().copied().filter(answers).collect();
        let has_majority = 2 * live.len() > group.voters.len();
        let is_live = |id: &u64| live.contains(id);
        let leader = (group.preferred.filter(is_live)).or(group.leader.filter(is_live));
        let leader = leader.or_else(|| self.rng.choice(live));
        self.groups[index].leader = leader.filter(|_| has_majority);
    }

    /// Returns the group if this starts to send a copy.
    fn place(&mut self, index: usize, to: Vec<u64>) -> Option<usize> {
        let group = &self.groups[index];
        let context = format!("seed {}: {group:?} to {to:?}", self.seed);
        let is_new = |id: &&u64| !group.voters.contains(id) && !newcomers(group).any(|n| n == **id);
        let added: Vec<u64> = to.iter().filter(is_new).copied().collect();
        let removed: Vec<_> = group.voters.iter().filter(|id| !to.contains(id)).collect();
        assert!(
            (group.voters.len()..=COPIES).contains(&to.len()),
            "{context}"
        );
        assert!(
            (1..to.len()).all(|i| !to[..i].contains(&to[i])),
            "{context}"
        );
        assert!(added.len() <= 1 || group.voters.len() == 1, "{context}");
        assert!(added.is_empty() || group.leader.is_some(), "{context}");
        assert!(added.iter().all(|&id| self.node(id).has_room), "{context}");
        if let Some(&&from) = removed.first() {
            assert_eq!((removed.len(), to.len()), (1, COPIES), "{context}");
            if !matches!(self.node(from).presence, Presence::Leaving { .. }) {
                assert!(group.holds_data, "{context}");
                assert!(group.voters.iter().all(|&id| self.is_up(id)), "{context}");
                assert!(
                    self.nodes.iter().all(|n| n.presence != Presence::Down),
                    "{context}"
                );
            }
        }
        self.groups[index].moving_to = Some(to);
        (!added.is_empty()).then_some(index)
    }

    fn check_limits(&self, index: usize) {
        let group = &self.groups[index];
        let led = self.groups.iter().filter(|g| g.leader == group.leader);
        assert!(
            led.flat_map(newcomers).count() <= MAX_SENDING,
            "seed {}",
            self.seed
        );
        for id in newcomers(group) {
            let sent = self
                .groups
                .iter()
                .flat_map(newcomers)
                .filter(|&to| to == id);
            assert!(sent.count() <= MAX_RECEIVING, "seed {}", self.seed);
        }
    }

    fn lead(&mut self, index: usize, id: u64) {
        let is_fit = self.is_up(id) && self.node(id).can_lead;
        let group = &mut self.groups[index];
        let stays = group.moving_to.as_ref().is_none_or(|to| to.contains(&id));
        let is_safe = is_fit && stays && group.voters.contains(&id) && group.leader.is_some();
        assert!(is_safe, "seed {}: {id} to lead {group:?}", self.seed);
        self.hand_overs += usize::from(group.holds_data && group.leader != Some(id));
        (group.preferred, group.leader) = (Some(id), Some(id));
    }

    fn node(&self, id: u64) -> &Node {
        self.nodes.iter().find(|node| node.id == id).unwrap()
    }

    fn is_up(&self, id: u64) -> bool {
        self.node(id).presence == Presence::Up
    }

    /// For each node that is up, the number of groups of data that pass `test`.
    fn count(&self, test: impl Fn(&Group, u64) -> bool) -> Vec<usize> {
        let data = || self.groups.iter().filter(|group| group.holds_data);
        let up = self.nodes.iter().filter(|n| n.presence == Presence::Up);
        up.map(|n| data().filter(|g| test(g, n.id)).count())
            .collect()
    }

    pub fn copies(&self) -> Vec<usize> {
        self.count(|group, id| group.voters.contains(&id))
    }

    pub fn leaders(&self) -> Vec<usize> {
        self.count(|group, id| group.leader == Some(id))
    }

    /// What the nodes lack of their shares, if the larger shares go to those that hold most.
    pub fn least_moves(&self) -> usize {
        let mut copies = self.copies();
        copies.sort_by(|a, b| b.cmp(a));
        let (total, count) = (COPIES * (self.groups.len() - 1), copies.len());
        let share = |rank: usize| total / count + usize::from(rank < total % count);
        (0..count)
            .map(|rank| share(rank).saturating_sub(copies[rank]))
            .sum()
    }

    pub fn assert_balanced(&self) {
        for counts in [self.copies(), self.leaders()] {
            let range = counts.iter().max().unwrap() - counts.iter().min().unwrap();
            assert!(range <= 1, "seed {}: {counts:?}", self.seed);
        }
        for group in &self.groups {
            let up = group.voters.iter().filter(|&&id| self.is_up(id));
            assert_eq!(up.count(), COPIES, "seed {}: {group:?}", self.seed);
        }
    }
}
