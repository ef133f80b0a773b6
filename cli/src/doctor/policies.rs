//! What the controller has found wrong with policies, their workloads and their sources of history.
//!
//! Prometheus is judged by the controller's own latest query: its network and its token count,
//! and not the user's.

use headroom_api::{SizingPolicy, status::Conditions};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;

use super::finding::{Check, Outcome, grouped};
use crate::cluster::Cluster;

pub(super) async fn settings(check: &mut Check, cluster: &Cluster) -> Outcome {
    let policies = cluster.policies().await?;
    let unseen = policies.iter().filter(|it| it.status.is_none());
    for (names, ()) in grouped(unseen.map(|it| (full_name(it), ()))) {
        check.warning(
            format_args!("{names}: no controller has looked at it yet"),
            "see `controller` above",
        );
    }
    let unready = policies.iter().filter_map(|policy| {
        let Condition { reason, message, .. } = unmet(policy, Conditions::READY)?;
        Some((full_name(policy), (reason, message)))
    });
    for (names, (reason, message)) in grouped(unready) {
        let (cause, fix) =
            message.rsplit_once("; ").unwrap_or((message, "correct the policy or its defaults"));
        match reason.as_str() {
            "InvalidConfig" => check.fault(format_args!("{names}: {cause}"), fix),
            "NoWorkloadsFound" => check.warning(format_args!("{names}: {cause}"), fix),
            "Paused" => check.warning(
                format_args!("{names}: paused"),
                "`kubectl headroom resume policy NAME`, or unset spec.paused",
            ),
            _ => {}
        }
    }
    let hindered = policies.iter().filter_map(|policy| {
        Some((full_name(policy), unmet(policy, Conditions::PERMITTED)?.message.rsplit_once("; ")?))
    });
    for (names, (cause, fix)) in grouped(hindered) {
        check.fault(format_args!("{names}: {cause}"), fix);
    }
    let unguarded = policies.iter().filter(|it| unmet(it, Conditions::AGENTS_REPORTING).is_some());
    for (names, ()) in grouped(unguarded.map(|it| (full_name(it), ()))) {
        check.fault(
            format_args!("{names}: no agent watches some of its pods"),
            "see `agents` above",
        );
    }
    check.otherwise(format_args!(
        "{} {}, and none is invalid",
        policies.len(),
        cluster.whereabouts()
    ));
    Ok(())
}

pub(super) async fn workloads(check: &mut Check, cluster: &Cluster) -> Outcome {
    let sizings = cluster.sizings().await?;
    let looping = sizings.iter().filter_map(|sizing| {
        let degraded =
            sizing.status.as_ref()?.conditions.with_status(Conditions::DEGRADED, true)?;
        (degraded.reason == Conditions::CRASH_LOOP).then(|| (full_name(sizing), &degraded.message))
    });
    for (names, message) in grouped(looping) {
        let (cause, fix) = message.rsplit_once("; ").unwrap_or((message, "look at its logs"));
        check.fault(format_args!("{names}: {cause}"), fix);
    }
    check.otherwise(format_args!("no container {} keeps exiting", cluster.whereabouts()));
    Ok(())
}

pub(super) async fn sources(check: &mut Check, cluster: &Cluster) -> Outcome {
    let sizings = cluster.sizings().await?;
    let (mut read, mut failed) = (0, Vec::new());
    for sizing in &sizings {
        let Some(conditions) = sizing.status.as_ref().map(|it| &it.conditions) else { continue };
        read += usize::from(conditions.with_status(Conditions::SOURCE_AVAILABLE, true).is_some());
        let guardrail =
            conditions.get(Conditions::RESIZING).filter(|it| it.reason == "GuardrailNoData");
        let faults = conditions
            .with_status(Conditions::SOURCE_AVAILABLE, false)
            .into_iter()
            .chain(guardrail);
        failed.extend(faults.map(|it| (full_name(sizing), &it.message)));
    }
    for (names, message) in grouped(failed) {
        let usual = "check the address in metricsSource.prometheus, and the query";
        let (cause, fix) = message.rsplit_once("; ").unwrap_or((message, usual));
        check.fault(format_args!("{names}: {cause}"), fix);
    }
    match read {
        0 => check
            .otherwise(format_args!("no workload {} reads history from it", cluster.whereabouts())),
        _ => check.otherwise(format_args!(
            "the controller reads the source of each workload that has one ({read})"
        )),
    }
    Ok(())
}

fn unmet<'a>(policy: &'a SizingPolicy, kind: &str) -> Option<&'a Condition> {
    policy.status.as_ref()?.conditions.with_status(kind, false)
}

pub(super) fn full_name(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}
