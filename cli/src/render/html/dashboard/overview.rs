//! The first page: sums, what needs attention, and the workloads.

use headroom_api::status::Savings;
use headroom_model::{Amount, Timestamp};
use maud::{Markup, html};

use super::{Page, Tab, ago, link, sentence, states};
use crate::{
    render::html::{bars, workloads::shift},
    view::{
        Loaded,
        nodes::Nodes,
        overview::{Concern, Order, Overview, PAGE, Query, Row, SortKey},
        report::amounts::{counted, grouped, money, rounded},
    },
};

const ATTENTION_SHOWN: usize = 5;

pub(crate) fn page(
    view: &Loaded<Overview<'_>>,
    nodes: &Loaded<Nodes>,
    query: &Query,
    now: Timestamp,
) -> Page {
    let body = states::panel(view, "the workloads", |overview| {
        html! {
            @if overview.namespaces.is_empty() {
                section #none data-live {
                    (states::empty("No workloads yet", "no policy covers a workload here. `kubectl headroom wizard` writes one that only recommends, and `-A` shows every namespace"))
                }
            } @else {
                header { h1 { "Overview" } (filters(overview, query)) }
                section #tiles .tiles data-live { (tiles(overview, nodes)) }
                section #attention data-live { (attention(overview, query, now)) }
                section #workloads data-live { (workloads(overview, query)) }
            }
        }
    });
    Page { title: "Overview".into(), tab: Some(Tab::Overview), body }
}

fn filters(overview: &Overview<'_>, query: &Query) -> Markup {
    // A choice from the URL stays in the list, even if nothing has it now.
    let select = |name: &str, label: &str, chosen: &str, all: Vec<&str>| {
        html! {
            select id=(name) name=(name) aria-label=(label) data-live {
                option value="" { "All " (name) "s" }
                @if !chosen.is_empty() && !all.contains(&chosen) { option selected { (chosen) } }
                @for one in all { option selected[one == chosen] { (one) } }
            }
        }
    };
    html! {
        form.filters role="search" {
            input #search type="search" name="search" value=(query.search) placeholder="Search ( / )" aria-label="Search workloads" autocomplete="off";
            (select("namespace", "Namespace", &query.namespace, overview.namespaces.iter().copied().collect()))
            (select("state", "State", &query.state, overview.states.iter().map(String::as_str).collect()))
            label { input type="checkbox" name="attention" value="true" checked[query.attention]; " Needs attention" }
        }
    }
}

fn tiles(overview: &Overview<'_>, nodes: &Loaded<Nodes>) -> Markup {
    let (all, used) = (overview.savings(), overview.used());
    let count = overview.rows.iter().filter(|row| row.savings.is_some()).count();
    html! {
        (resource("CPU", all.cpu_request_in_force, used.map(|it| it.cpu), all.reachable().cpu))
        (resource("Memory", all.memory_request_in_force, used.map(|it| it.memory), all.reachable().memory))
        div.card {
            h2 { "Savings a month" }
            p.figure { (money(all.estimated_monthly_savings)) }
            p { "From the sizes that you wrote to those that Auto reaches, in " (counted(count, "workload")) "." }
        }
        div.card {
            h2 { a href="nodes" { "Nodes that could go" } }
            @match (&nodes.value, &nodes.trouble) {
                (Some(Nodes { total, .. }), _) => {
                    p.figure { (total.could_go) small { " of " (total.nodes) } }
                    p { "In the whole cluster: " (total.by_repacking) " by repacking, and " (total.by_headroom) " by these sizes." }
                }
                (None, None) => { p.figure { "…" } p { "Counting." } }
                (None, Some(problem)) => { p.figure { "–" } p { (states::title(problem)) ". " a href="nodes" { "See why." } } }
            }
        }
    }
}

fn resource<A: Amount>(title: &str, requested: A, used: Option<A>, reachable: A) -> Markup {
    let used = used.map(|used| ("Used", "used", used));
    let all =
        [Some(("Requested", "request", requested)), used, Some(("Reachable", "wanted", reachable))];
    html! { div.card { h2 { (title) } (bars(&all.into_iter().flatten().collect::<Vec<_>>())) } }
}

fn attention(overview: &Overview<'_>, query: &Query, now: Timestamp) -> Markup {
    let all = overview.attention();
    let whole = Query {
        attention: true,
        sort: SortKey::Attention,
        order: Order::Descending,
        skip: 0,
        ..query.clone()
    };
    let shown = if query.attention { PAGE } else { ATTENTION_SHOWN };
    html! {
        header {
            h2 { "Needs attention " small { (grouped(all.len() as u64)) } }
            @if all.len() > shown && !query.attention { a href=(link("./", &whole)) { "Show all" } }
        }
        ul.card.rows {
            @for (row, finding) in all.iter().take(shown) {
                li {
                    span { (concern(finding.concern)) }
                    span { (name(row)) }
                    span { (sentence(&finding.message)) }
                    small { @if let Some(at) = finding.at { (ago(at, now)) } @else { "now" } }
                }
            }
            @if all.is_empty() { li.blank { "Nothing is held, and nothing was harmed in the last day." } }
        }
    }
}

fn concern(concern: Concern) -> Markup {
    let ink = match concern {
        Concern::CrashLoop | Concern::Killed => "limit",
        Concern::Reverted | Concern::Unguarded | Concern::Harmed => "look",
        Concern::Held => "early",
        Concern::Promotion => "auto",
    };
    html! { span class={"verdict " (ink)} { (concern) } }
}

fn name(row: &Row<'_>) -> Markup {
    html! {
        @if row.status.workload.is_some() { a href=(link("workload", row.key)) { b { (row.name()) } } } @else { b { (row.name()) } }
        " " small { (row.key.namespace) @if row.kind() != "Deployment" { " · " (row.kind()) } }
    }
}

fn workloads(overview: &Overview<'_>, query: &Query) -> Markup {
    let count = overview.rows.len();
    let skip = query.skip.min(count.saturating_sub(1) / PAGE * PAGE);
    let heading = |key: SortKey, name: &str, class: &str| {
        let order = if query.order == Order::Ascending { "ascending" } else { "descending" };
        html! {
            th class=(class) aria-sort=[(query.sort == key).then_some(order)] {
                a id=(format!("sort-{key:?}")) href=(link("./", &query.sorted_by(key))) data-stay { (name) }
            }
        }
    };
    let turn = |name: &str, skip| html! { a id=(name) href=(link("./", &Query { skip, ..query.clone() })) data-stay { (name) } };
    html! {
        header {
            h2 { "Workloads " small { (grouped(count as u64)) } }
            @if count > PAGE {
                nav.pages aria-label="Rows" {
                    small { (skip + 1) " to " (count.min(skip + PAGE)) }
                    @if skip > 0 { (turn("Previous", skip.saturating_sub(PAGE))) }
                    @if skip + PAGE < count { (turn("Next", skip + PAGE)) }
                }
            }
        }
        @if count == 0 {
            (states::empty("Nothing matches", "search for less, or choose all namespaces and states"))
        } @else {
            div.card { table {
                thead { tr {
                    (heading(SortKey::Name, "Workload", "")) (heading(SortKey::State, "State", "wide"))
                    (heading(SortKey::Attention, "Attention", "wide")) (heading(SortKey::Pods, "Pods", "number wide"))
                    (heading(SortKey::Cpu, "CPU requests", "")) th.wide { "Used" }
                    (heading(SortKey::Memory, "Memory requests", "wide")) th.wide { "Used" }
                    th.wide { "Grade" } (heading(SortKey::Savings, "Saves a month", "number"))
                } }
                tbody { @for one in overview.rows.iter().skip(skip).take(PAGE) { (row(one)) } }
            } }
        }
        p.facts.method {
            "Requests are summed over replicas, from those in force to those that Auto would reach. Used is the busiest \
             replica's peak in an average hour, times the replicas. For memory it leaves out page cache."
        }
    }
}

fn row(row: &Row<'_>) -> Markup {
    let sum = row.savings.unwrap_or_default();
    let Savings { cpu_request_in_force: cpu, memory_request_in_force: memory, .. } = sum;
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "–".into());
    html! {
        tr {
            td { (name(row)) }
            td.wide title=(row.status.message) { (row.status.state) }
            td.wide { @if let Some(finding) = &row.finding { (concern(finding.concern)) } }
            td.number.wide { (row.status.pods.running) }
            td.when { (shift(cpu, sum.reachable().cpu)) }
            td.when.wide { (or_dash(row.used.map(|it| rounded(it.cpu)))) }
            td.when.wide { (shift(memory, sum.reachable().memory)) }
            td.when.wide { (or_dash(row.used.map(|it| rounded(it.memory)))) }
            td.wide { @if let Some(grade) = row.grade { b.grade data-grade=(grade) { (grade) } } @else { "–" } }
            td.number { (or_dash(row.savings.map(|it| money(it.estimated_monthly_savings)))) }
        }
    }
}
