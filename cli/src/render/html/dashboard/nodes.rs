//! The nodes that could go, pool by pool, and what keeps the rest.

use maud::{Markup, html};

use super::{Page, Tab, states};
use crate::{
    render::html::nodes::section,
    view::{Loaded, nodes::Nodes, report::amounts::counted},
};

const STEPS_SHOWN: usize = 50;

pub(crate) fn page(nodes: &Loaded<Nodes>) -> Page {
    let body = states::panel(nodes, "every node and pod", |nodes| {
        html! {
            header { h1 { "Nodes" } p.facts { "The whole cluster, counted again every two minutes. Headroom removes no node." } }
            div #pools data-live {
                @if nodes.pools.is_empty() {
                    (states::empty("The cluster has no nodes", "they are counted once they have joined"))
                } @else {
                    (section(nodes))
                    (order(nodes))
                }
            }
        }
    });
    Page { title: "Nodes".into(), tab: Some(Tab::Nodes), body }
}

fn order(nodes: &Nodes) -> Markup {
    let removals =
        nodes.steps.iter().filter_map(|step| Some((step.remove.as_ref()?, step.moves.len())));
    html! {
        @if nodes.total.could_go > 0 {
            section {
                header { h2 { "In this order" } p.facts { code { "kubectl headroom nodes -o yaml" } " lists every move." } }
                ul.card.rows.short {
                    @for (node, moves) in removals.take(STEPS_SHOWN) {
                        li { b { (node) } small { "after moving " (counted(moves, "pod")) } }
                    }
                }
            }
        }
        @if nodes.unplaced_pods > 0 {
            p.facts.method { (counted(nodes.unplaced_pods, "pending pod")) " could not be placed, and count for nothing." }
        }
    }
}
