//! `kubectl headroom scan` over a week of 1,000 workloads, in a real Prometheus behind a real API
//! server's proxy.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use headroom_model::{Bytes, Millicores, Ratio, Timestamp};
use headroom_testkit::{
    Report, Samples,
    made_up::{self, Workload},
    process::{Process, program},
    prometheus::Prometheus,
};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::time::sleep;

use super::{AT_ONCE, api::Api, own_lab, population};
use crate::Options;

const WORKLOADS: usize = 1000;
const NAMESPACES: usize = 20;
const NODES: usize = 200;
const WEEK: Duration = Duration::from_hours(7 * 24);
const PROXY: &str = "/api/v1/namespaces/monitoring/services/prometheus:9090/proxy";

#[tokio::main]
pub(crate) async fn run(options: &Options) -> Result<Report> {
    let (kubeconfig, api) = own_lab()?;
    let workloads: Vec<_> = (0..WORKLOADS).map(workload).collect();
    let series: Vec<_> = workloads.iter().flat_map(Workload::series).collect();
    eprintln!("filling Prometheus with {} series", series.len());
    let prometheus = Prometheus::holding(&Prometheus::host_beside(&kubeconfig), series, WEEK).await;
    fill(&api, &workloads, &prometheus).await?;
    eprintln!("waiting for it to compact its blocks");
    while prometheus.process.cpu_over(Duration::from_secs(65)).await.mean() > 5.0 {}

    let (mut plain, mut runs) = (Vec::new(), Vec::new());
    for _ in 0..options.tries(3) {
        plain.push(ask_plainly(&api, &workloads).await?.as_secs_f64());
        runs.push(scan(&prometheus).await?);
    }
    let column = |unit, index: usize| Samples::new(unit, runs.iter().map(|run| run[index]));
    let (time, memory, mut report) = (column("s", 0), column("MiB", 3), Report::default());
    report.row("only each workload's CPU and working set, unparsed", &Samples::new("s", plain));
    report.row("kubectl headroom scan -A", &time);
    report.row("its own CPU time", &column("s", 1));
    report.row("Prometheus's CPU time", &column("s", 2));
    report.row("its peak memory", &memory);
    report.target("a minute", time.median() <= 60.0, time.show(time.median()));
    report.target("256 MiB", memory.worst() <= 256.0, memory.show(memory.worst()));
    Ok(report)
}

/// One in ten is throttled, and one in twenty was killed.
fn workload(number: usize) -> Workload {
    let weight = 1 + number as u64 % 40;
    let killed = Timestamp::from(jiff::Timestamp::now()) - WEEK / 2;
    Workload {
        cpu: Millicores(20 * weight),
        memory: Bytes::mib(16 * weight),
        throttled: Ratio::percent(if number.is_multiple_of(10) { 30 } else { 0 }),
        killed: number.is_multiple_of(20).then_some(killed),
        ..Workload::new(&format!("team-{}", number % NAMESPACES), &format!("service-{number}"))
    }
}

async fn fill(api: &Api, workloads: &[Workload], prometheus: &Prometheus) -> Result<()> {
    for name in workloads[..NAMESPACES].iter().map(|it| &*it.namespace).chain(["monitoring"]) {
        api.create(&population::namespace(name)).await?;
        api.create(&population::account(name, "default")).await?;
    }
    let node = |number: usize| format!("node-{}", number % NODES);
    let nodes = (0..NODES).map(|number| made_up::node(&node(number), "general", 16, 64));
    for object in nodes.chain(prometheus.service("monitoring", "prometheus")) {
        api.create(&object).await?;
    }
    let each = stream::iter(workloads.iter().enumerate()).map(async |(number, workload)| {
        let deployment = api.create(&workload.deployment()).await?;
        for replica in 0..workload.replicas {
            api.create(&workload.pod(replica, &deployment, &node(number + replica), workload.size))
                .await?;
        }
        Ok(())
    });
    each.buffer_unordered(AT_ONCE).try_collect().await
}

/// The least that any recommender must ask, at the scan's own pace of four workloads at once.
async fn ask_plainly(api: &Api, workloads: &[Workload]) -> Result<Duration> {
    let (began, end) = (Instant::now(), jiff::Timestamp::now().as_second().unsigned_abs());
    let each = stream::iter(workloads).map(async |Workload { namespace, name, .. }| {
        let pods = format!(r#"{{namespace="{namespace}",pod=~"{name}-.*"}}[5m]"#);
        for query in [
            "rate(container_cpu_usage_seconds_total",
            "max_over_time(container_memory_working_set_bytes",
        ] {
            let mut parameters = form_urlencoded::Serializer::new(format!(
                "start={}&end={end}&step=300",
                end - WEEK.as_secs()
            ));
            let parameters =
                parameters.append_pair("query", &format!("max({query}{pods}))")).finish();
            let answer = api.text(&format!("{PROXY}/api/v1/query_range?{parameters}")).await?;
            ensure!(answer.len() > 10_000, "Prometheus says {answer}");
        }
        Ok(())
    });
    each.buffer_unordered(4).try_collect::<()>().await?;
    Ok(began.elapsed())
}

/// Returns its time, its CPU time and Prometheus's in seconds, and its peak memory in MiB.
async fn scan(prometheus: &Prometheus) -> Result<[f64; 4]> {
    let output = NamedTempFile::new()?;
    let served = || prometheus.process.cpu_time().context("Prometheus has ended");
    let (began, before) = (Instant::now(), served()?);
    let mut command = Command::new(program("kubectl-headroom"));
    let mut plugin =
        Process::spawn(command.args(["scan", "-A", "-o=json"]).stdout(output.reopen()?));
    let (mut cpu, mut peak) = (None, None);
    while !plugin.has_exited() {
        (cpu, peak) = (plugin.cpu_time().or(cpu), plugin.peak_mib().or(peak));
        sleep(Duration::from_millis(5)).await;
    }
    let times = [began.elapsed(), cpu.unwrap_or_default(), served()?.saturating_sub(before)];
    ensure!(plugin.child.wait()?.success(), "{}", plugin.log_tail());

    let found: Value = serde_json::from_slice(&fs::read(output)?)?;
    let workloads = found["workloads"].as_array().into_iter().flatten();
    let kills: Vec<_> =
        workloads.filter_map(|it| it["containers"][0]["oomKills"].as_u64()).collect();
    let counts =
        (kills.len(), kills.iter().sum::<u64>() as usize, &found["nodes"]["total"]["nodes"]);
    ensure!(counts == (WORKLOADS, WORKLOADS / 10, &NODES.into()), "it counts {counts:?}");
    let [time, own, theirs] = times.map(|time| time.as_secs_f64());
    Ok([time, own, theirs, peak.context("it ended at once")?])
}
