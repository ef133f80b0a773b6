//! Workloads whose new pods start larger than their running ones, under Karpenter.
//!
//! It removes a node when that node's pods would fit elsewhere as they are now. If their successors
//! do not, it adds a node again, and so on for ever.

use headroom_api::{
    ClusterSizingDefaults, Defaults, SizingDefaults, WorkloadSizing, resolve,
    status::Recommendation,
};
use headroom_model::Size;
use headroom_sizing::settings::{Mode, Settings};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt, api::ListParams};

use super::{
    controller::Deployed,
    finding::{Check, Outcome, grouped},
    policies::full_name,
};
use crate::cluster::Cluster;

/// What is wrong, and its fix.
type Cause = (&'static str, &'static str);

pub(super) async fn check(
    check: &mut Check,
    cluster: &Cluster,
    deployed: Option<&Deployed>,
) -> Outcome {
    let of_karpenter = ListParams::default().labels("karpenter.sh/nodepool");
    if cluster.list(&Api::<Node>::all(cluster.client.clone()), of_karpenter).await?.is_empty() {
        check.pass("it manages no node");
        return Ok(());
    }
    let namespaced = cluster.list(&cluster.api::<SizingDefaults>(), ListParams::default()).await?;
    let global = Api::<ClusterSizingDefaults>::all(cluster.client.clone());
    let global = cluster.list(&global, ListParams::default()).await?;
    let (policies, sizings) = (cluster.policies().await?, cluster.sizings().await?);
    let has_webhook = deployed.is_none_or(Deployed::has_webhook);

    let cause = |sizing: &WorkloadSizing| {
        let namespace = sizing.namespace();
        let policy = policies
            .iter()
            .find(|it| it.namespace() == namespace && it.name_any() == sizing.spec.policy);
        let defaults =
            Defaults::choose(namespaced.iter().filter(|it| it.namespace() == namespace), &global);
        let resolved = policy.and_then(|policy| resolve(policy, defaults).ok());
        // An enrolled workload has no policy. Its sizes still show whether it has been cut.
        let settings = resolved.unwrap_or_default().settings;
        let mut containers = sizing.status.as_ref()?.recommendations.iter();
        Some((
            full_name(sizing),
            containers.find_map(|it| starts_larger(it, &settings, has_webhook))?,
        ))
    };
    for (names, (cause, fix)) in grouped(sizings.iter().filter_map(cause)) {
        check.warning(
            format_args!(
                "{names}: new pods start larger, since {cause}, so consolidation can loop"
            ),
            format_args!("{fix}, or use consolidationPolicy: WhenEmpty"),
        );
    }
    check.otherwise("new pods start no larger than the running ones");
    Ok(())
}

fn starts_larger(
    container: &Recommendation,
    settings: &Settings,
    has_webhook: bool,
) -> Option<Cause> {
    let [original, current] = [container.original, container.current].map(Size::from);
    let boost = settings.container(&container.container.as_str().into()).boost;
    if boost.is_some() && settings.mode.changes_pods() {
        return Some(("they get a startup boost", "remove cpu.startupBoost"));
    }
    let is_cpu_cut = current.cpu.request < original.cpu.request;
    if !is_cpu_cut && current.memory.request >= original.memory.request {
        return None;
    }
    let has_whole_cores = original.cpu.request == original.cpu.limit
        && original.memory.request == original.memory.limit
        && original.cpu.request.is_some_and(|it| it.0.is_multiple_of(1000));
    if !has_webhook || !settings.initial_sizing {
        Some(("the webhook does not size them", "switch on the webhook and initialSizing"))
    } else if settings.mode == Mode::OneShot {
        Some(("OneShot passes on no size", "use Auto or Canary"))
    } else {
        (is_cpu_cut && has_whole_cores)
            .then_some(("whole cores may be exclusive", "write the size into the template"))
    }
}
