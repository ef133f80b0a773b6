//! Each pool's nodes as a bar: those that stay, and those that repacking and Headroom free.

use maud::{Markup, html};

use crate::view::nodes::{Counts, Nodes};

const KEEPERS_SHOWN: usize = 10;

pub(super) fn section(nodes: &Nodes) -> Markup {
    let Counts { nodes: all, could_go, .. } = nodes.total;
    let largest = nodes.pools.iter().map(|pool| pool.counts.nodes).max().unwrap_or(1);
    html! {
        section #nodes {
            header {
                h2 { "Nodes: " (could_go) " of " (all) " could go" }
                p.facts {
                    span.key.original { "Stay" } " " span.key.used { "By repacking alone" } " "
                    span.key.wanted { "With Headroom's sizes" }
                }
            }
            div.card {
                table {
                    tr {
                        th { "Pool" } th {} th.number { "Nodes" } th.number { "By repacking" }
                        th.number { "By Headroom" } th { "What binds then" }
                    }
                    @for pool in &nodes.pools {
                        tr {
                            td { b { (pool.name) } } td.stack { (bar(pool.counts, largest)) }
                            td.number { (pool.counts.nodes) } td.number { (pool.counts.by_repacking) }
                            td.number { (pool.counts.by_headroom) }
                            td { (pool.binds.as_deref().unwrap_or("–")) }
                        }
                    }
                }
                @if !nodes.keepers.is_empty() {
                    table {
                        tr { th { "Keeps nodes alive" } th { "Pool" } th.number { "Nodes" } th { "Why" } }
                        @for keeper in nodes.keepers.iter().take(KEEPERS_SHOWN) {
                            tr {
                                td { small { (keeper.namespace) " " } b { (keeper.workload) } }
                                td { (keeper.pool) } td.number { (keeper.nodes) } td { (keeper.reason.message) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn bar(Counts { nodes, could_go, by_repacking, .. }: Counts, largest: i64) -> Markup {
    let repacked = by_repacking.min(could_go);
    let parts =
        [("original", nodes - could_go), ("used", repacked), ("wanted", could_go - repacked)];
    html! {
        @for (class, count) in parts {
            i class=(class) style={"width:" (format!("{:.1}", 100.0 * count as f64 / largest as f64)) "%"} {}
        }
    }
}
