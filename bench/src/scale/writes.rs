//! The controller on a real API server: how soon it is ready, and what it writes when all is calm.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use headroom_api::names::{AGENT_ACCOUNT, FEED_AUDIENCE};
use headroom_model::PodUid;
use headroom_testkit::{
    Report,
    cluster::{TestNamespace, connect},
};
use headroom_tests::kubectl::text;

use serde_json::Value;
use tokio::time::sleep;

use super::{
    NAMESPACE, ROUND, TestEnv,
    agents::Agents,
    api::Api,
    ensure_one_term, peak_mib,
    population::{self, Pod, Population},
};

const FULL_SIZE_NODES: f64 = 5000.0;
const AT_ONCE: usize = 16;
/// The API server takes a moment to serve a new kind.
const CRDS_SERVED_AFTER: Duration = Duration::from_secs(3);
/// The writes that grow with the cluster. The others are the Lease's and the Services'.
const GROWING: [&str; 4] = ["workloadsizings", "sizingpolicies", "pods", "events"];

#[tokio::main]
pub(crate) async fn run(nodes: usize) -> Result<Report> {
    let kubeconfig =
        std::env::var_os("KUBECONFIG").context("set KUBECONFIG to an empty cluster's")?;
    let api = super::connect(kubeconfig.as_ref())?;
    let population = Population::of(nodes)?;
    eprintln!("filling the API server");
    let tokens = install(&api, nodes).await?;
    let agents = Agents::start(tokens, populate(&api, &population).await?)?;
    let mut env = TestEnv::new(kubeconfig.as_ref(), agents)?;
    let mut report = Report::default();

    let at_start = api.writes().await?;
    let (mut leader, listing) = env.controller("only").await?;
    let led = env.follow(&mut leader).await?;
    env.until_all_are_guarded(&mut leader).await?;
    report.note(format_args!(
        "ready after {listing:.1?}; every pod guarded {:.1?} after it led",
        led.elapsed()
    ));
    TestEnv::until_steady(&mut leader, led).await?;
    // Checkpoints that fell due while it caught up are written in this round, on top of its own.
    sleep(ROUND).await;
    let starting = api.writes().await?.since(&at_start);
    report.note(format_args!("writes in its first {:.0?}: {starting}", led.elapsed()));

    let before = sizings(&api).await?;
    let (_, writes) = env.quiet_round(&leader, &mut report).await?;
    ensure_one_term(&leader)?;
    let after = sizings(&api).await?;
    report.note(format_args!("it takes {} MiB", peak_mib(&leader)?));

    let growing: u64 = GROWING.map(|resource| writes.of(resource)).iter().sum();
    let at_full_size = growing as f64 * FULL_SIZE_NODES / nodes as f64;
    let rate = (at_full_size + (writes.total() - growing) as f64) / ROUND.as_secs_f64();
    report.target("15 writes a second at 5,000 nodes", rate <= 15.0, format_args!("{rate:.1}"));
    let changed = || after.iter().filter_map(|(uid, new)| Some((before.get(uid)?, new)));
    let changed = || changed().filter(|(old, new)| old != new);
    let needless = changed().filter(|(old, new)| old["checkpoints"] == new["checkpoints"]).count();
    let others = growing - writes.of("workloadsizings");
    report.target(
        "no write for a calm workload but its checkpoint",
        needless == 0 && others == 0,
        format_args!(
            "{} statuses changed, {needless} with no new checkpoint; {others} other writes",
            changed().count()
        ),
    );
    Ok(report)
}

/// Installs the CRDs, and makes the nodes and an agent's pod on each. Returns the agents' tokens.
async fn install(api: &Api, nodes: usize) -> Result<Vec<String>> {
    let home = &TestNamespace::existing(connect().await, NAMESPACE);
    sleep(CRDS_SERVED_AFTER).await;
    api.create(&population::namespace(NAMESPACE)).await?;
    api.create(&population::account(NAMESPACE, AGENT_ACCOUNT)).await?;

    let tokens = stream::iter(0..nodes).map(async |node| {
        api.create(&population::node(node)).await?;
        let pod = format!("agent-{node}");
        home.create_pod(&pod, &population::node_name(node), AGENT_ACCOUNT, None).await;
        Ok(home.token(AGENT_ACCOUNT, FEED_AUDIENCE, Some(&pod)).await)
    });
    tokens.buffered(AT_ONCE).try_collect().await
}

/// Returns the pods, with the UIDs that the server gave them.
async fn populate(api: &Api, population: &Population) -> Result<Vec<Pod>> {
    let namespaces = stream::iter(population.namespaces()).map(async |number| {
        let (mut objects, mut uids) = (Vec::new(), Vec::new());
        population.visit_namespace(number, |object, pod| objects.push((object.clone(), pod)))?;
        for (object, pod) in objects {
            let stored = api.create(&object).await?;
            uids.extend(pod.map(|_| PodUid::from(text(&stored["metadata"]["uid"]))));
        }
        anyhow::Ok(uids)
    });
    let uids = namespaces.buffered(AT_ONCE).try_concat().await?;
    Ok(population.pods().zip(uids).map(|(pod, uid)| Pod { uid, ..pod }).collect())
}

/// Each one's status, by UID.
async fn sizings(api: &Api) -> Result<HashMap<String, Value>> {
    let mut list = api.get("/apis/headroom.dev/v1alpha1/workloadsizings").await?;
    let items = list["items"].as_array_mut().context("the list has no items")?.iter_mut();
    Ok(items.map(|item| (text(&item["metadata"]["uid"]).into(), item["status"].take())).collect())
}
