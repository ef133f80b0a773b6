//! `kubectl headroom nodes` on the largest cluster that Kubernetes supports.

use std::{hint::black_box, io::Write, process::Command, time::Instant};

use anyhow::{Result, ensure};
use headroom_api::native::{self, placement};
use headroom_model::Timestamp;
use headroom_sizing::{
    facts::reserved,
    packing::{self, Packer},
};
use headroom_testkit::{Report, Run, Samples, cluster, process::program};
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::{Value, from_value};
use tempfile::NamedTempFile;

use super::{
    connect,
    population::{Population, node},
    simulated,
};
use crate::Options;

const NODES: usize = 5000;
/// The lists that make up nearly all that the plugin reads.
const LISTS: [&str; 4] = [
    "/api/v1/nodes",
    "/api/v1/pods",
    "/apis/apps/v1/replicasets",
    "/apis/headroom.dev/v1alpha1/workloadsizings",
];

#[tokio::main]
pub(crate) async fn run(options: &Options) -> Result<Report> {
    let population = Population::of(NODES)?;
    let (server, _) = simulated::serve(&population).await?;
    let mut kubeconfig = NamedTempFile::new()?;
    kubeconfig.write_all(cluster::kubeconfig(server.address).as_bytes())?;
    let api = connect(kubeconfig.path())?;
    let mut plugin = Command::new(program("kubectl-headroom"));
    plugin.args(["nodes", "--output=json"]).env("KUBECONFIG", kubeconfig.path());

    let (mut fetches, mut runs, mut report) = (Vec::new(), Vec::new(), Report::default());
    for attempt in 0..options.tries(5) {
        let began = Instant::now();
        let bytes = api.fetch(&LISTS).await?;
        fetches.push(began.elapsed().as_secs_f64());
        let began = Instant::now();
        let printed = plugin.read()?;
        runs.push(began.elapsed().as_secs_f64());
        let total = serde_json::from_str::<Value>(&printed)?["total"].take();
        ensure!(total["nodes"] == NODES, "it counts {total}");
        if attempt == 0 {
            report
                .note(format_args!("the lists come to {} MiB, and it finds {total}", bytes >> 20));
        }
    }
    let runs = Samples::new("s", runs);
    report.row("fetching the lists, unparsed", &Samples::new("s", fetches));
    report.row("kubectl headroom nodes", &runs);
    let packings = time_packing(&population, options.tries(5))?;
    report.row("its two packings alone", &packings);
    for (what, times) in [("the whole command", runs), ("the packings", packings)] {
        report.target(format!("{what} in 10 s"), times.median() < 10.0, times.show(times.median()));
    }
    Ok(report)
}

/// Times what the plugin does once it has read the cluster.
fn time_packing(population: &Population, tries: usize) -> Result<Samples> {
    let read = |number| Ok(placement::node(&from_value(node(number))?, None, None));
    let nodes = (0..NODES).map(read).collect::<Result<Vec<_>>>()?;
    let read = |object: &Value, number: usize| {
        let pod = Pod::deserialize(object).ok()?;
        let facts = native::any_pod(&pod)?;
        let (placed, rest) = placement::pod(&pod, &facts, &[], Timestamp::default())?;
        let sizes: Vec<_> = facts.containers.iter().map(|it| (it.role, it.spec)).collect();
        Some((packing::Pod { node: Some(number % NODES), ..placed }, rest.with(reserved(&sizes))))
    };
    let mut all = (Vec::new(), Vec::new());
    for namespace in population.namespaces() {
        population
            .visit_namespace(namespace, |it, pod| all.extend(pod.and_then(|pod| read(it, pod))))?;
    }
    let (pods, requests) = all;
    ensure!(pods.len() == population.pods().count(), "only {} pods were read", pods.len());
    let time = |_| {
        let (began, packer) = (Instant::now(), Packer::new(&nodes, &pods));
        black_box([packer.pack(&requests), packer.pack(&requests)]);
        began.elapsed().as_secs_f64()
    };
    Ok(Samples::new("s", (0..tries).map(time)))
}
