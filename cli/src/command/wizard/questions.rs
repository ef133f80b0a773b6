//! What the wizard asks. The order never depends on the cluster, so that answers can be piped.

use anyhow::{Context, Result, bail, ensure};
use headroom_api::WorkloadRef;
use serde_json::{Value, json};

use super::prompt::{self, Choice};
use crate::{
    cluster::{WorkloadName, label},
    command::flags::object_name,
    manifest::schema,
    render::note,
};

const KINDS: [&str; 7] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "CronJob",
    "Job",
    "ReplicaSet",
    "ReplicationController",
];

const MODES: [Choice; 5] = [
    ("Recommend", "give advice, and change nothing"),
    ("Canary", "resize some pods, and the rest once you promote the change"),
    ("Auto", "resize all pods, and revert what harms them"),
    ("OneShot", "resize one pod per cooldown"),
    ("Observe", "only gather history"),
];

const RUNTIMES: [Choice; 4] = [
    ("generic", "Go, Rust, C or anything else"),
    ("java", "memory gets a wider margin, and is not lowered"),
    ("nodejs", "memory is not lowered"),
    ("python", "memory is not lowered"),
];

pub(super) fn workload(known: &[WorkloadRef]) -> Result<WorkloadRef> {
    for (number, workload) in (1..).zip(known) {
        note(format!("  {number}) {}", label(workload)));
    }
    let how = if known.is_empty() { "KIND/NAME" } else { "a number, or KIND/NAME" };
    let chosen = prompt::ask(&format!("Which workload? ({how})"), "", |answer| {
        prompt::numbered(known, answer).cloned().map_or_else(|| named(answer, known), Ok)
    })?;
    if !known.is_empty() && !known.contains(&chosen) {
        note(format!("  {} is not in the list; the policy will wait for it.", label(&chosen)));
    }
    Ok(chosen)
}

fn named(answer: &str, known: &[WorkloadRef]) -> Result<WorkloadRef> {
    const FIX: &str = "write KIND/NAME, such as deployment/api";
    let pattern: WorkloadName = answer.parse().ok().context(FIX)?;
    if let [only] =
        known.iter().filter(|workload| pattern.matches(workload)).collect::<Vec<_>>()[..]
    {
        return Ok(only.clone());
    }
    let (kind, name) = answer.split_once('/').context(FIX)?;
    object_name(name).map_err(anyhow::Error::msg)?;
    let of_kind = |kind: &str| WorkloadRef { kind: kind.into(), name: name.into() };
    let built_in = KINDS.into_iter().map(of_kind).find(|workload| pattern.matches(workload));
    let workload = built_in.unwrap_or_else(|| of_kind(kind));
    accepted(json!({"targetRef": workload}))?;
    Ok(workload)
}

/// Asks for a policy's spec.
///
/// A default answer writes no field, so that the namespace's and the cluster's defaults still count.
/// The mode is always written: nobody who answered Recommend should inherit Auto.
pub(super) fn spec(target: &WorkloadRef) -> Result<Value> {
    let mode = prompt::choose("What may Headroom do?", &MODES)?;
    let mut spec = json!({"targetRef": target, "updateStrategy": {"type": mode}});
    if mode == "Canary" {
        spec = prompt::ask("What percentage of pods goes first?", "10", |answer| {
            let percentage: i64 =
                answer.trim_end_matches('%').parse().ok().context("write a whole number")?;
            let mut spec = spec.clone();
            spec["updateStrategy"]["canary"] = json!({"percentage": percentage});
            accepted(spec)
        })?;
    }
    match prompt::choose("What does it run?", &RUNTIMES)? {
        "generic" => {
            if prompt::confirm("May memory be lowered? Too little cannot be undone by a revert.")? {
                spec["memory"]["allowDecrease"] = true.into();
            }
        }
        runtime => spec["runtimeProfile"] = runtime.into(),
    }
    if prompt::confirm("Size limits as well as requests? A Guaranteed pod needs that.")? {
        for resource in ["cpu", "memory"] {
            spec[resource]["controlledValues"] = "RequestsAndLimits".into();
        }
    }
    for (resource, question) in [
        ("cpu", "The most CPU for one container, such as 2 or 500m"),
        ("memory", "The most memory for one container, such as 2Gi"),
    ] {
        spec = prompt::ask(question, "none", |answer| {
            let mut spec = spec.clone();
            if answer != "none" {
                let is_positive = answer.contains(|digit| ('1'..='9').contains(&digit));
                ensure!(is_positive, "write an amount above zero, or none");
                spec[resource]["maxAllowed"] = answer.into();
            }
            accepted(spec)
        })?;
    }
    Ok(spec)
}

fn accepted(mut spec: Value) -> Result<Value> {
    match schema::fit("SizingPolicy", &mut spec)?.pop() {
        Some(dropped) => bail!(dropped.cause),
        None => Ok(spec),
    }
}
