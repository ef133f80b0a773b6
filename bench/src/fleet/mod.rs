//! A week of a mixed fleet under several sizers, counted in nodes.
//!
//! `mix` makes the workloads from usage traces. `week` runs one of them under a [`Sizer`], which is
//! the real engine (`headroom`) or a model (`vpa`). The plugin's packer then counts the nodes.

mod headroom;
mod mix;
mod vpa;
mod week;

use std::{fmt, path::Path, thread};

use anyhow::Result;
use headroom_model::{Bytes, Capacity, Millicores};
use headroom_sizing::packing::{Amounts, Node, Packer, Pod};
use headroom_testkit::{Report, Samples, wait::in_parallel};
use serde_json::{Value, json};

use self::{
    headroom::Headroom,
    mix::{Class, INIT, Workload},
    vpa::Vpa,
    week::{AsWritten, SCORED_STEPS, STEPS_A_DAY, Sizer, Week},
};

const NODE: Capacity = Capacity { cpu: Millicores(16_000), memory: Bytes::gib(64) };
const PODS_PER_NODE: u64 = 110;

/// A way to size every workload.
type Contender = fn(&Workload) -> Result<Box<dyn Sizer + '_>>;

const VPA: Contender = |workload| Ok(Box::new(Vpa::new(workload)));
const DEFAULTS: Contender = |workload| Headroom::start(workload, &json!({}));

/// Each capability, the workloads that it is for, and how they are sized without it.
const CAPABILITIES: [(&str, Class, Contender); 6] = [
    ("tuning HPAs", Class::Autoscaled, DEFAULTS),
    ("shrinking Guaranteed pods", Class::Guaranteed, |workload| {
        let only = json!({"controlledValues": "RequestsOnly"});
        Headroom::start(workload, &json!({"cpu": only, "memory": only}))
    }),
    ("a size for each ordinal", Class::Stateful, |workload| {
        Headroom::start_as_deployment(workload, &every_opt_in())
    }),
    ("sizing init containers", Class::Initialised, |workload| {
        Headroom::start(workload, &json!({"excludedContainers": [INIT]}))
    }),
    ("adding missing requests", Class::BestEffort, DEFAULTS),
    ("the forecast, against VPA's, on plain pods", Class::Plain, VPA),
];

/// The traces tell neither cache from other memory nor how fast it grows, so the probe and the
/// brake are left out.
fn every_opt_in() -> Value {
    json!({"addMissingRequests": true, "hpaTuning": {"enabled": true}})
}

pub(crate) fn run(traces: &Path) -> Result<Report> {
    let fleet = mix::fleet(traces)?;
    let all = |contender| in_shares(&fleet, |it| week::run(it, contender));
    let (vpa, tuned) = (all(VPA)?, all(|workload| Headroom::start(workload, &every_opt_in()))?);
    let [of_vpa, of_tuned] = [Score::of(&vpa)?, Score::of(&tuned)?];

    let mut report = Report::default();
    let written = Score::of(&all(|workload| Ok(Box::new(AsWritten(workload))))?)?;
    let defaults = Score::of(&all(DEFAULTS)?)?;
    for (name, score) in [
        ("as written", &written),
        ("the VPA model", &of_vpa),
        ("Headroom with memory cuts allowed", &defaults),
        ("Headroom with every opt-in", &of_tuned),
    ] {
        report.row(name, &score.nodes);
        report.note(format_args!("{name}: {score}"));
    }
    for (capability, class, without) in CAPABILITIES {
        let pairs: Vec<_> = fleet.iter().zip(&tuned).collect();
        let weeks = in_shares(&pairs, |&(workload, week)| {
            if workload.class == class { week::run(workload, without) } else { Ok(week.clone()) }
        })?;
        let score = Score::of(&weeks)?;
        let freed = score.nodes.mean() - of_tuned.nodes.mean();
        report.note(format_args!("{capability} frees {freed:.1} nodes; without it: {score}"));
    }

    for (when, of) in
        [("on average", Samples::mean as fn(&_) -> _), ("at the peak", Samples::worst)]
    {
        let fewer = 100.0 * (1.0 - of(&of_tuned.nodes) / of(&of_vpa.nodes));
        let target = format!("25% fewer nodes than VPA {when}");
        report.target(target, fewer >= 25.0, format_args!("{fewer:.1}%"));
    }
    let (short, kills) = ((of_tuned.short, of_vpa.short), (of_tuned.kills, of_vpa.kills));
    let measured = format_args!("{:.2}% and {:.2}%", short.0, short.1);
    report.target("short of CPU no longer than VPA", short.0 <= short.1, measured);
    let measured = format_args!("{} and {}", kills.0, kills.1);
    report.target("no more kills than VPA", kills.0 <= kills.1, measured);
    Ok(report)
}

struct Score {
    nodes: Samples,
    /// The percentage of samples in which a pod wanted more CPU than it requested.
    short: f64,
    kills: usize,
    resizes_a_day: f64,
}

impl Score {
    fn of(weeks: &[Week]) -> Result<Self> {
        let steps: Vec<_> = (0..SCORED_STEPS).collect();
        let nodes = in_shares(&steps, |&step| {
            nodes_for(weeks.iter().flat_map(|week| &week.requests[step])).map(|it| it as f64)
        })?;
        let sum = |of: fn(&Week) -> usize| weeks.iter().map(of).sum::<usize>();
        let pod_days = sum(|week| week.requests.iter().map(Vec::len).sum()) / STEPS_A_DAY;
        Ok(Self {
            nodes: Samples::new("nodes", nodes),
            short: 100.0 * sum(|week| week.short) as f64 / sum(|week| week.requesting) as f64,
            kills: sum(|week| week.kills),
            resizes_a_day: sum(|week| week.resizes) as f64 / pod_days as f64,
        })
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nodes, short, kills, resizes_a_day } = self;
        write!(f, "{:.0} nodes at the peak and {:.1} on average, ", nodes.worst(), nodes.mean())?;
        write!(f, "short of CPU {short:.2}% of the time, {kills} kills, ")?;
        write!(f, "{resizes_a_day:.1} resizes of a pod a day")
    }
}

/// Packs the pods onto empty nodes, and counts those that it uses.
fn nodes_for<'a>(pods: impl Iterator<Item = &'a Capacity>) -> Result<usize> {
    // The engine's node is endless, where a real one would have bounded the request.
    let bounded = |pod: &Capacity| Capacity {
        cpu: pod.cpu.min(NODE.cpu),
        memory: pod.memory.min(NODE.memory),
    };
    let requests: Vec<_> = pods.map(|pod| Amounts::new(bounded(pod), 1, 0, 0)).collect();
    let allocatable = Amounts::new(NODE, PODS_PER_NODE, 0, 0);
    let shares = requests.iter().map(|pod| pod.largest_share_of(allocatable).1);
    // No packing leaves two nodes half empty.
    let enough = (2.0 * shares.sum::<f64>()) as usize + 1;
    let nodes = vec![Node { allocatable, ..Node::default() }; enough];
    let packing = Packer::new(&nodes, &vec![Pod::default(); requests.len()]).pack(&requests);
    anyhow::ensure!(packing.unplaced.is_empty(), "some pods found no node");
    Ok(packing.pools.values().map(|pool| pool.nodes - pool.removed).sum())
}

/// Maps the items in order, on every core.
fn in_shares<T: Sync, U: Send>(
    items: &[T],
    map: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let shares = items.chunks(items.len().div_ceil(thread::available_parallelism()?.get()));
    let mapped = in_parallel(shares, |share| share.iter().map(&map).collect::<Result<Vec<_>>>())?;
    Ok(mapped.into_iter().flatten().collect())
}
