//! The controller on a real API server: how soon it is ready, and what it writes when all is calm
//! and in a storm of kills.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use headroom_api::{
    names::{AGENT_ACCOUNT, FEED_AUDIENCE},
    status::Resources,
};
use headroom_model::{PodUid, Size};
use headroom_testkit::{
    Report,
    cluster::{TestNamespace, connect},
};
use headroom_tests::kubectl::text;

use serde_json::Value;
use tokio::time::sleep;

use super::{
    AT_ONCE, CRDS_SERVED_AFTER, HARMED_ONE_IN, NAMESPACE, ROUND, TestEnv,
    agents::Agents,
    api::{Api, Writes},
    ensure_one_term, peak_mib,
    population::{self, Pod, Population},
};

const FULL_SIZE_NODES: f64 = 5000.0;
/// About what a kubelet takes.
const RESIZE_TAKES: Duration = Duration::from_secs(1);
/// The writes that grow with the cluster. The others are the Lease's and the Services'.
const GROWING: [&str; 4] = ["workloadsizings", "sizingpolicies", "pods", "events"];

#[tokio::main]
pub(crate) async fn run(nodes: usize) -> Result<Report> {
    let (kubeconfig, api) = super::own_lab()?;
    let population = Population::of(nodes)?;
    eprintln!("filling the API server");
    let tokens = install(&api, nodes).await?;
    let mut pods = populate(&api, &population).await?;
    let agents = Agents::start(tokens, pods.iter().map(|(pod, _)| pod.clone()))?;
    let mut env = TestEnv::new(&kubeconfig, agents)?;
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

    fastrand::shuffle(&mut pods);
    let mut storms = pods.chunks(pods.len() / HARMED_ONE_IN);
    let (plain, recorded) = (storms.next().unwrap_or_default(), storms.next().unwrap_or_default());
    for (victims, is_recorded) in [(plain, false), (recorded, true)] {
        let writes = storm(&env, victims, is_recorded).await?;
        let rate = GROWING.map(|it| writes.of(it)).iter().sum::<u64>() as f64 * FULL_SIZE_NODES
            / nodes as f64
            / ROUND.as_secs_f64();
        let kills = format!(
            "{} kills {} recordings",
            victims.len(),
            if is_recorded { "with" } else { "without" }
        );
        report.target(
            format_args!("the same 15, with {kills}"),
            rate <= 15.0,
            format_args!("{rate:.1}: {writes}"),
        );
    }
    let kept =
        sizings(&api).await?.values().filter(|status| status.get("recordings").is_some()).count();
    ensure!(kept * 10 > recorded.len() * 8, "only {kept} workloads have a recording");
    ensure_one_term(&leader)?;
    Ok(report)
}

/// Kills these pods over a minute, and has the kernel take each one's new size.
async fn storm(env: &TestEnv, victims: &[(Pod, String)], is_recorded: bool) -> Result<Writes> {
    eprintln!("measuring a minute of kills");
    let before = env.api.writes().await?;
    let each = victims.iter().enumerate().map(async |(turn, (pod, path))| {
        sleep(ROUND.mul_f64(0.9 * turn as f64 / victims.len() as f64)).await;
        env.agents.kill(pod, is_recorded);
        sleep(RESIZE_TAKES).await;
        let mut object = env.api.get(path).await?;
        let resources: Resources =
            serde_json::from_value(object["spec"]["containers"][0]["resources"].take())?;
        ensure!(Size::from(resources) != pod.service.containers[0].size, "{path} was not raised");
        env.agents.resize(pod, resources.into());
        Ok(())
    });
    tokio::join!(try_join_all(each), sleep(ROUND)).0?;
    Ok(env.api.writes().await?.since(&before))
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

/// Returns the pods, with the UIDs that the server gave them, and their paths.
async fn populate(api: &Api, population: &Population) -> Result<Vec<(Pod, String)>> {
    let namespaces = stream::iter(population.namespaces()).map(async |number| {
        let (mut objects, mut uids) = (Vec::new(), Vec::new());
        population.visit_namespace(number, |object, pod| objects.push((object.clone(), pod)))?;
        for (object, pod) in objects {
            let stored = api.create(&object).await?;
            let [uid, namespace, name] =
                ["uid", "namespace", "name"].map(|it| text(&stored["metadata"][it]));
            uids.extend(pod.map(|_| {
                (PodUid::from(uid), format!("/api/v1/namespaces/{namespace}/pods/{name}"))
            }));
        }
        anyhow::Ok(uids)
    });
    let uids = namespaces.buffered(AT_ONCE).try_concat().await?;
    Ok(population.pods().zip(uids).map(|(pod, (uid, path))| (Pod { uid, ..pod }, path)).collect())
}

/// Each one's status, by UID.
async fn sizings(api: &Api) -> Result<HashMap<String, Value>> {
    let mut list = api.get("/apis/headroom.dev/v1alpha1/workloadsizings").await?;
    let items = list["items"].as_array_mut().context("the list has no items")?.iter_mut();
    Ok(items.map(|item| (text(&item["metadata"]["uid"]).into(), item["status"].take())).collect())
}
