//! Each node's agent, and what that says of its kernel.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use headroom_api::native::{OLDEST_MINOR, minor};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt, api::ListParams};

use super::{
    AT_ONCE,
    finding::{Check, Finding, Outcome, grouped},
    unseen,
};
use crate::{
    agent::{self, Link, LinkError, pages},
    cluster::{Cluster, RequestError},
};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Problem {
    NodeDown,
    OldKubelet(String),
    NoAgent,
    /// With its last words, or the kubelet's reason.
    Stopped(String),
    NotAsked(LinkError),
    NotConnected(String),
    KernelLacks(String),
    /// The pods that have a container which the agent does not find.
    Unseen(Vec<String>),
    PodsNotListed(String),
}

pub(super) async fn check(cluster: &Cluster, home: &Cluster) -> Vec<Finding> {
    let mut kernels = Check::new("kernels", &home.context);
    let agents =
        Check::run("agents", home, async |it| examine_all(it, &mut kernels, cluster, home).await)
            .await;
    if kernels.findings.is_empty() {
        kernels
            .unchecked("only a node's agent can tell of cgroup v2 and PSI", "see `agents` above");
    }
    [agents, kernels.findings].concat()
}

async fn examine_all(
    agents: &mut Check,
    kernels: &mut Check,
    cluster: &Cluster,
    home: &Cluster,
) -> Outcome {
    let mut nodes =
        home.list(&Api::<Node>::all(home.client.clone()), ListParams::default()).await?;
    nodes.retain(|node| node.labels().get("kubernetes.io/os").is_none_or(|os| os == "linux"));
    if nodes.is_empty() {
        agents.fault("the cluster has no Linux node", "add one; no other kind is sized");
        return Ok(());
    }
    let pods = agent::pods(home, None).await?;
    let pods: HashMap<_, _> =
        pods.iter().filter_map(|pod| Some((agent::node_of(pod)?, pod))).collect();
    let answers = stream::iter(&nodes).map(async |node| {
        let name = node.name_any();
        let problems = examine(cluster, home, node, pods.get(name.as_str()).copied()).await;
        problems.into_iter().map(|problem| (name.clone(), problem)).collect::<Vec<_>>()
    });
    let problems = answers.buffered(AT_ONCE).concat().await;

    let kubectl = format!("kubectl -n {}", home.namespace.as_deref().unwrap_or_default());
    let mut all_answered = true;
    for (nodes, problem) in grouped(problems) {
        all_answered &= matches!(
            problem,
            Problem::OldKubelet(_)
                | Problem::NotConnected(_)
                | Problem::KernelLacks(_)
                | Problem::Unseen(_)
                | Problem::PodsNotListed(_)
        );
        report(agents, kernels, &kubectl, &nodes, problem);
    }
    agents.otherwise(format_args!("{0} of {0} nodes report to the controller", nodes.len()));
    if all_answered {
        kernels.otherwise("every node has cgroup v2, its CPU and memory controllers, and PSI");
    }
    Ok(())
}

fn report(agents: &mut Check, kernels: &mut Check, kubectl: &str, nodes: &str, problem: Problem) {
    match problem {
        Problem::NodeDown => agents.unchecked(
            format_args!("{nodes}: the node is not Ready"),
            "see why with `kubectl describe node`; nothing shrinks there meanwhile",
        ),
        Problem::OldKubelet(version) => agents.fault(
            format_args!("{nodes}: kubelet {version} cannot resize pods in place"),
            format_args!("upgrade it to 1.{OLDEST_MINOR} or later"),
        ),
        Problem::NoAgent => agents.fault(
            format_args!("{nodes}: no agent is scheduled, so pods there are not guarded"),
            format_args!("see why with `{kubectl} describe daemonset headroom-agent`"),
        ),
        Problem::Stopped(words) if words.contains("cgroup v1") => kernels.fault(
            format_args!("{nodes}: the agent exits: {words}"),
            "boot the node with systemd.unified_cgroup_hierarchy=1, or use a newer node image",
        ),
        Problem::Stopped(words) => agents.fault(
            format_args!("{nodes}: the agent does not run: {words}"),
            format_args!("see more with `{kubectl} describe pods -l app.kubernetes.io/component=agent`"),
        ),
        Problem::NotAsked(error @ LinkError::Forbidden(_)) => {
            agents.unchecked(format_args!("{nodes}: {error}"), "ask for a Role that allows it");
        }
        Problem::NotAsked(error) => agents.unchecked(
            format_args!("{nodes}: {error}"),
            format_args!("check that `{kubectl} port-forward` to the agent's port 7080 works"),
        ),
        Problem::NotConnected(cause) => agents.fault(
            format_args!("{nodes}: the agent is not connected to the controller: {cause}"),
            "let it reach the Service headroom-feed on port 7443; after an install, allow two minutes",
        ),
        Problem::KernelLacks(effect) => {
            let (effect, fix) = effect.rsplit_once(". ").unwrap_or((&effect, "upgrade the kernel"));
            kernels.warning(format_args!("{nodes}: {effect}"), fix);
        }
        Problem::Unseen(pods) => agents.warning(
            format_args!("{nodes}: the agent cannot find containers of {}", pods.join(", ")),
            "they are not measured or guarded; run them outside a sandbox such as gVisor or Kata, \
             and give the kubelet and the runtime the same cgroup driver",
        ),
        Problem::PodsNotListed(error) => {
            let (cause, fix) = error.rsplit_once("; ").unwrap_or((&error, "run doctor again"));
            agents.unchecked(format_args!("{nodes}: are all containers found? {cause}"), fix);
        }
    }
}

async fn examine(
    cluster: &Cluster,
    home: &Cluster,
    node: &Node,
    agent: Option<&Pod>,
) -> Vec<Problem> {
    let status = node.status.as_ref();
    let mut conditions = status.iter().flat_map(|it| &it.conditions).flatten();
    let is_up = conditions.any(|it| it.type_ == "Ready" && it.status == "True");
    let mut problems = match agent {
        _ if !is_up => vec![Problem::NodeDown],
        None => vec![Problem::NoAgent],
        Some(pod) if !agent::is_running(pod) => vec![Problem::Stopped(last_words(pod))],
        Some(pod) => {
            ask(cluster, home, pod).await.unwrap_or_else(|error| vec![Problem::NotAsked(error)])
        }
    };
    let kubelet = status.and_then(|it| it.node_info.as_ref()).map(|it| &it.kubelet_version);
    let old = kubelet.filter(|it| minor(it).is_some_and(|minor| minor < OLDEST_MINOR));
    problems.extend(old.cloned().map(Problem::OldKubelet));
    problems
}

async fn ask(cluster: &Cluster, home: &Cluster, agent: &Pod) -> Result<Vec<Problem>, LinkError> {
    let mut link = Link::open(home, agent).await?;
    let feed: pages::Feed = link.page("/feed").await?;
    let kernel: pages::Kernel = link.page("/kernel").await?;
    let cause = feed.last_error.unwrap_or_else(|| "it is still trying".into());
    let lacks = kernel.lacks.into_iter().map(|it| Problem::KernelLacks(it.effect));
    let unseen =
        look_for_pods(cluster, agent::node_of(agent).unwrap_or_default(), &mut link).await?;
    Ok(lacks
        .chain((!feed.connected).then_some(Problem::NotConnected(cause)))
        .chain(unseen)
        .collect())
}

/// Containers come and go, so one counts only if it runs both before and after the agent is asked.
async fn look_for_pods(
    cluster: &Cluster,
    node: &str,
    link: &mut Link,
) -> Result<Option<Problem>, LinkError> {
    let not_listed = |error: RequestError| Some(Problem::PodsNotListed(error.to_string()));
    let before = match unseen::pods_on(cluster, node).await {
        Ok(pods) => pods,
        Err(error) => return Ok(not_listed(error)),
    };
    let missing = unseen::missing(&before, &link.page::<Vec<_>>("/containers").await?);
    if missing.is_empty() {
        return Ok(None);
    }
    Ok(unseen::pods_on(cluster, node).await.map_or_else(not_listed, |after| {
        let pods = unseen::owners(&after, &missing);
        (!pods.is_empty()).then_some(Problem::Unseen(pods))
    }))
}

/// The chart has the kubelet keep the end of the log as the termination message.
fn last_words(pod: &Pod) -> String {
    let container = pod.status.iter().flat_map(|it| &it.container_statuses).flatten().next();
    let states = container.into_iter().flat_map(|it| [&it.state, &it.last_state]).flatten();
    let mut logs = states.clone().filter_map(|it| it.terminated.as_ref()?.message.as_ref());
    let said = logs.find_map(|log| log.trim().lines().next_back());
    let reason = states.into_iter().find_map(|it| it.waiting.as_ref()?.reason.as_deref());
    said.or(reason).unwrap_or("its pod is pending").into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::Verdict, *};

    #[test]
    fn a_node_with_cgroup_v1_or_without_psi_is_put_down_to_its_kernel() {
        let crashed = json!({"status": {"containerStatuses": [{
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"message": "starting\n/host/cgroup is cgroup v1\n"}},
        }]}});
        let stopped = Problem::Stopped(last_words(&serde_json::from_value(crashed).unwrap()));
        let lacks = Problem::KernelLacks("PSI is off. Boot the kernel with psi=1".into());
        let (mut agents, mut kernels) = (Check::new("agents", ""), Check::new("kernels", ""));
        for problem in [stopped, lacks] {
            report(&mut agents, &mut kernels, "kubectl", "n1", problem);
        }
        let [v1, psi] = &kernels.findings[..] else { panic!("{:?}", agents.findings) };
        assert_eq!(
            (v1.verdict, &*v1.message),
            (Verdict::Fault, "n1: the agent exits: /host/cgroup is cgroup v1")
        );
        assert_eq!(
            (psi.verdict, psi.fix.as_deref()),
            (Verdict::Warning, Some("Boot the kernel with psi=1"))
        );
    }
}
