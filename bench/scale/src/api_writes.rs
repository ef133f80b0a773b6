//! The controller on a real API server: how soon it is ready, and what it writes when all is calm.

use std::{collections::HashMap, env, path::Path, time::Duration};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use headroom_api::names::{AGENT_ACCOUNT, FEED_AUDIENCE};
use headroom_model::PodUid;
use headroom_tests::bench::Report;
use http::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    agents::Agents,
    api::{Api, text},
    population::{self, Pod, Population},
    rig::{self, NAMESPACE, ROUND, Rig},
};

const FULL_SIZE_NODES: f64 = 5000.0;
const AT_ONCE: usize = 16;
/// The API server takes a moment to serve a new kind.
const CRDS_SERVED_AFTER: Duration = Duration::from_secs(3);
/// The writes that grow with the cluster. The others are the Lease's and the Services'.
const GROWING: [&str; 4] = ["workloadsizings", "sizingpolicies", "pods", "events"];

pub(crate) async fn run(program: &Path, nodes: usize) -> Result<Report> {
    let kubeconfig = env::var_os("KUBECONFIG").context("set KUBECONFIG to an empty cluster's")?;
    let api = rig::connect(kubeconfig.as_ref())?;
    let population = Population::of(nodes)?;
    eprintln!("filling the API server");
    let tokens = install(&api, nodes).await?;
    let agents = Agents::start(tokens, populate(&api, &population).await?);
    let mut rig = Rig::new(program, kubeconfig.as_ref(), agents, nodes)?;
    let mut report = Report::default();

    let at_start = api.writes().await?;
    let (mut leader, listing) = rig.controller("only").await?;
    let led = rig.follow(&mut leader).await?;
    rig.until_all_are_guarded(&mut leader).await?;
    report.note(format_args!(
        "ready after {listing:.1?}; every pod guarded {:.1?} after it led",
        led.elapsed()
    ));
    Rig::until_steady(&mut leader, led).await?;
    // Checkpoints that fell due while it caught up are written in this round, on top of its own.
    sleep(ROUND).await;
    let starting = api.writes().await?.since(&at_start);
    report.note(format_args!("writes in its first {:.0?}: {starting}", led.elapsed()));

    let before = sizings(&api).await?;
    let (_, writes) = rig.quiet_round(&leader, &mut report).await?;
    leader.ensure_one_term()?;
    let after = sizings(&api).await?;
    report.note(format_args!("it takes {} MiB", leader.peak_mib()?));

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

/// Makes the CRDs, the nodes and an agent's pod on each. Returns the agents' tokens.
async fn install(api: &Api, nodes: usize) -> Result<Vec<String>> {
    for definition in headroom_api::crds() {
        api.create(&json!(definition)).await?;
    }
    sleep(CRDS_SERVED_AFTER).await;
    api.create(&population::namespace(NAMESPACE)).await?;
    api.create(&population::account(NAMESPACE, AGENT_ACCOUNT)).await?;
    let path = &format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{AGENT_ACCOUNT}/token");
    let tokens = stream::iter(0..nodes).map(async |node| {
        api.create(&population::node(node)).await?;
        let pod = api.create(&population::agent_pod(NAMESPACE, AGENT_ACCOUNT, node)).await?;
        let bound = json!({"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]});
        let request = json!({"spec": {"audiences": [FEED_AUDIENCE], "boundObjectRef": bound}});
        let issued = api.send(Method::POST, path, &request).await?;
        Ok(text(&issued["status"]["token"]).to_owned())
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
    Ok(items.map(|it| (text(&it["metadata"]["uid"]).into(), it["status"].take())).collect())
}
