//! Shares claims among nodes as evenly as their candidates allow, taking the fewest from home.
//!
//! This is a minimum-cost flow. A claim that changes node makes room for another, so load travels
//! along the cheapest chain of claims from a busy node to an idle one, until no chain helps.

pub struct Claim {
    pub candidates: Vec<usize>,
    /// As many different candidates as it wants, or all of them.
    pub chosen: Vec<usize>,
    wants: usize,
    /// The candidate that has it now.
    home: Option<usize>,
}

impl Claim {
    pub fn new(candidates: Vec<usize>, wants: usize, home: Option<usize>) -> Claim {
        Claim {
            candidates,
            chosen: home.into_iter().collect(),
            wants,
            home,
        }
    }

    /// Chooses the idlest candidates, and adds to their loads.
    pub fn fill(&mut self, loads: &mut [usize]) {
        while self.chosen.len() < self.wants {
            let Some(node) = self.others().min_by_key(|&node| loads[node]) else {
                return;
            };
            self.chosen.push(node);
            loads[node] += 1;
        }
    }

    fn others(&self) -> impl Iterator<Item = usize> {
        let candidates = self.candidates.iter().copied();
        candidates.filter(|node| !self.chosen.contains(node))
    }

    fn cost(&self, node: usize) -> i32 {
        i32::from(self.home != Some(node))
    }
}

/// Makes each claim's choice. `loads` comes with what each node bears already, and gains the claims.
pub fn spread(claims: &mut [Claim], loads: &mut [usize]) {
    for &node in claims.iter().flat_map(|claim| &claim.chosen) {
        loads[node] += 1;
    }
    claims.iter_mut().for_each(|claim| claim.fill(loads));
    while improve(claims, loads) {}
}

/// The cheapest known way to pass one claim's worth of load to a node.
#[derive(Clone, Copy)]
struct Route {
    cost: i32,
    /// The claim that comes to the node, and the node that it leaves. None where a chain starts.
    last_step: Option<(usize, usize)>,
}

/// Shifts claims along one chain that evens the loads, or that keeps them as even for less.
fn improve(claims: &mut [Claim], loads: &mut [usize]) -> bool {
    let mut levels = loads.to_vec();
    levels.sort_unstable();
    levels.dedup();
    for &level in levels.iter().skip(1).rev() {
        let routes = routes_from(level, claims, loads);
        let reached = (0..loads.len()).filter_map(|n| Some((loads[n], routes[n]?.cost, n)));
        let helps = |&(load, cost, _): &_| load + 1 < level || (load + 1 == level && cost < 0);
        let Some((_, _, mut node)) = reached.filter(helps).min() else {
            continue;
        };
        loads[node] += 1;
        while let Some((claim, from)) = routes[node].and_then(|route| route.last_step) {
            claims[claim].chosen.retain(|&chosen| chosen != from);
            claims[claim].chosen.push(node);
            node = from;
        }
        loads[node] -= 1;
        return true;
    }
    false
}

/// Bellman-Ford from all nodes whose load is `level`. Shifting only along cheapest chains never
/// leaves a cycle of negative cost, so it ends.
fn routes_from(level: usize, claims: &[Claim], loads: &[usize]) -> Vec<Option<Route>> {
    let start = Route {
        cost: 0,
        last_step: None,
    };
    let starts = loads.iter().map(|&load| (load == level).then_some(start));
    let mut routes: Vec<Option<Route>> = starts.collect();
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (index, claim) in claims.iter().enumerate() {
            let leave = |&from: &usize| Some((routes[from]?.cost - claim.cost(from), from));
            let Some((so_far, from)) = claim.chosen.iter().filter_map(leave).min() else {
                continue;
            };
            for to in claim.others() {
                let cost = so_far + claim.cost(to);
                if routes[to].is_none_or(|route| cost < route.cost) {
                    let last_step = Some((index, from));
                    routes[to] = Some(Route { cost, last_step });
                    has_changed = true;
                }
            }
        }
    }
    routes
}
