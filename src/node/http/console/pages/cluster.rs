//! The cluster page.

use maud::{Markup, html};

use super::layout::Page;
use super::widgets::{compact, counted, live, number, size, tile};
use crate::cluster::{CopyStatus, GroupStatus, NodeStatus, Role, Status};
use crate::node::http::console::visit::Visit;

/// How a copy is drawn: its class, its mark, and what that means.
type Look = (&'static str, &'static str, &'static str);

const LEADER: Look = ("heat5", "★", "leader");
const FOLLOWER: Look = ("heat2", "●", "follower");
const ARRIVING: Look = ("moving", "+", "arriving");
const DEPARTING: Look = ("moving", "−", "departing");
const MISSING: Look = ("missing", "×", "missing");

pub fn cluster(visit: &Visit, status: &Status) -> Markup {
    let content = html! {
        div.heading {
            div {
                h1 { "Cluster" }
                p.quiet {
                    @if status.problem.is_none() { strong.good { "Serving" } " · " }
                    @if status.is_settled { (status.summary()) " · " }
                    "as " (status.this_node) " sees it"
                }
            }
            div.controls { (live(1, true, "Live")) }
        }
        @if status.problem.is_some() {
            p.notice.alarm #summary role="alert" { "Not serving: " (status.summary()) }
        } @else if !status.is_settled {
            p.notice #summary { "Not settled: " (status.summary()) }
        }
        // What a node knows of a cluster that it is not in is out of date.
        @if status.own_node().is_some() {
            (tiles(status))
            (copies(status))
            @if status.groups_moving() > 0 { (moves(&status.groups)) }
            (nodes(&status.nodes))
        }
    };
    Page {
        title: "Cluster",
        section: "/cluster",
        json: Some(visit.same("/api/cluster")),
        content,
    }
    .draw(visit)
}

fn tiles(status: &Status) -> Markup {
    let share = |part: usize, all: usize| format!("{part} of {all}");
    let all = status.groups.len();
    let (led, whole) = (
        all - status.groups_without_leader(),
        all - status.groups_short_of_copies(),
    );
    let lag = status.nodes.iter().filter_map(|node| node.lag).max();
    html! {
        dl.tiles #tiles {
            (tile("Nodes up", &share(status.nodes_up(), status.nodes.len()), html! {}))
            (tile("Groups with a leader", &share(led, all), html! { (all - 1) " hold keys, and one the catalog" }))
            (tile("Groups with three copies", &share(whole, all), html! { (status.groups_moving()) " moving" }))
            (tile("Largest lag", &number(lag.unwrap_or(0)), html! { "entries, each a batch of writes" }))
        }
    }
}

fn copies(status: &Status) -> Markup {
    html! {
        section.card #copies {
            div.bar {
                h2 { "Copies by node and group" }
                p.legend.marks {
                    @for (class, mark, meaning) in [LEADER, FOLLOWER, ARRIVING, DEPARTING, MISSING] {
                        span { b class=(class) { (mark) } " " (meaning) }
                    }
                    span.quiet { "A number is the lag" }
                }
            }
            div.scroll {
                table.heat.copies {
                    thead { tr { th { "Node" } @for group in &status.groups { th scope="col" { (group.name()) } } } }
                    tbody {
                        @for node in &status.nodes {
                            tr {
                                th.alarm[!node.is_up()] scope="row" { (node.address) }
                                @for group in &status.groups {
                                    @match group.copies.iter().find(|copy| copy.node_id == node.id) {
                                        Some(copy) => (cell(copy)),
                                        None => td.none {},
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn cell(copy: &CopyStatus) -> Markup {
    let (class, mark, meaning) = match copy.role {
        Role::Leader => LEADER,
        Role::Arriving => ARRIVING,
        _ if copy.received_bytes.is_some() => ARRIVING,
        _ if copy.lag.is_none() => MISSING,
        Role::Departing => DEPARTING,
        Role::Follower => FOLLOWER,
    };
    let title = match copy.received_bytes {
        Some(bytes) => format!("{meaning}, {} received", size(bytes as usize)),
        None => meaning.to_owned(),
    };
    html! {
        td class=(class) title=(title) {
            (mark) @if let Some(lag @ 1..) = copy.lag { " " (compact(lag)) }
        }
    }
}

fn moves(groups: &[GroupStatus]) -> Markup {
    let moves = Vec::from_iter(
        groups
            .iter()
            .filter_map(|it| Some((it.name(), it.describe_move()?))),
    );
    html! {
        section.card #moves {
            table.list.moves {
                thead { tr { th { "Group" } th { (counted(moves.len() as u64, "move")) " in progress" } } }
                tbody { @for (group, route) in moves { tr { th scope="row" { (group) } td { (route) } } } }
            }
        }
    }
}

fn nodes(nodes: &[NodeStatus]) -> Markup {
    html! {
        section.card #nodes {
            table.list.nodes {
                thead { tr {
                    th { "Node" } th { "State" } th.figure { "Copies" } th.figure { "Leads" } th.figure.roomy { "Lag" }
                } }
                tbody {
                    @for node in nodes {
                        tr {
                            th scope="row" { (node.address) }
                            td.alarm[!node.is_up() || node.trouble.is_some()] {
                                (node.condition()) @if let Some(trouble) = &node.trouble { ", but " (trouble) }
                            }
                            td.figure { (node.copies) }
                            td.figure { (node.leads) }
                            td.figure.roomy { (node.lag.map_or("–".into(), number)) }
                        }
                    }
                }
            }
        }
    }
}
