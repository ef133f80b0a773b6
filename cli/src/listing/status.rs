//! `kubectl headroom status`.

use std::collections::HashMap;

use anyhow::Result;
use headroom_api::{
    SizingPolicy, WorkloadRef, WorkloadSizing,
    spec::UpdateType,
    status::{Conditions, Money, PodCounts, Summary},
};
use kube::ResourceExt;
use serde::Serialize;

use super::{Flags, Listing, Snapshot};
use crate::{
    output::{Cell, Output, Placed, Row, Tone},
    workload::{UNMANAGED, label},
};

/// The state of an object that has no status.
const PENDING: &str = "Pending";

/// Show what Headroom is doing with each workload
///
/// CPU and MEMORY are a pod's requests, as in force -> recommended. A policy that manages no
/// workload has a row of its own, which says why.
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Only the rows that have a problem
    #[arg(long)]
    problems: bool,
    #[command(flatten)]
    flags: Flags,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    super::show(options, &options.flags, out).await
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Standing {
    /// `None` for a policy that manages no workload.
    pub(crate) workload: Option<WorkloadRef>,
    pub(crate) policy: String,
    pub(crate) mode: Option<UpdateType>,
    pub(crate) state: String,
    pub(crate) message: String,
    change: Option<String>,
    pods: PodCounts,
    requests: Option<Summary>,
    estimated_monthly_savings: Option<Money>,
    pub(crate) problems: Vec<Problem>,
}

#[derive(Serialize)]
pub(crate) struct Problem {
    pub(crate) reason: String,
    pub(crate) message: String,
}

impl Listing for Options {
    type Row = Standing;
    const NEEDS_POLICIES: bool = true;

    fn nothing(&self) -> &'static str {
        if self.problems {
            "No problems {}."
        } else {
            "Headroom manages nothing {}. Try -A, or make a policy with `kubectl headroom wizard`."
        }
    }

    fn rows(&self, snapshot: &Snapshot<'_>) -> Vec<Placed<Standing>> {
        let policies = snapshot.policies.iter().map(|&it| ((it.namespace(), it.name_any()), it));
        let policies: HashMap<_, _> = policies.collect();
        let mut rows = snapshot.per_workload(|sizing| {
            let policy = policies.get(&(sizing.namespace(), sizing.spec.policy.clone()));
            [Standing::of_workload(sizing, policy.copied())]
        });

        let selection = &self.flags.selection;
        let selected = |policy: &&&SizingPolicy| {
            selection.workload.is_none()
                && selection.policy.as_ref().is_none_or(|name| *name == policy.name_any())
        };
        for policy in snapshot.policies.iter().filter(selected) {
            if policy.status.as_ref().is_none_or(|it| it.workloads.discovered == 0) {
                let namespace = policy.namespace().unwrap_or_default();
                rows.push(snapshot.cluster.placed(namespace, Standing::of_idle_policy(policy)));
            }
        }
        rows.sort_by(|one, other| one.namespace.cmp(&other.namespace));
        rows.retain(|row| !self.problems || !row.item.problems.is_empty());
        rows
    }
}

impl Standing {
    pub(crate) fn of_workload(sizing: &WorkloadSizing, policy: Option<&SizingPolicy>) -> Self {
        let blank = <_>::default();
        let status = sizing.status.as_ref().unwrap_or(&blank);
        // A workload that was released still names the policy that last covered it.
        let policy = policy.and_then(|it| it.status.as_ref()).filter(|_| status.state != UNMANAGED);
        let (state, message) = state(&status.conditions, &status.state);

        let of_policy = policy.into_iter().flat_map(|it| &it.conditions.0).filter(|it| {
            it.type_ == Conditions::MODE_ALLOWED
                || it.type_ == Conditions::READY
                    && matches!(&*it.reason, "Paused" | "InvalidConfig")
        });
        let own = status.conditions.0.iter().filter(|it| match it.type_.as_str() {
            Conditions::READY | Conditions::RESIZING | Conditions::RESIZE_BLOCKED => false,
            Conditions::DEGRADED => it.status == "True",
            _ => it.status == "False",
        });
        let faults = of_policy.chain(own).map(|it| (&it.reason, &it.message));
        let mut problems = Vec::<Problem>::new();
        for (reason, message) in
            faults.chain(status.held.iter().map(|it| (&it.reason, &it.message)))
        {
            if problems.iter().all(|known| known.reason != *reason) {
                problems.push(Problem { reason: reason.clone(), message: message.clone() });
            }
        }
        Self {
            workload: Some(sizing.spec.workload_ref.clone()),
            policy: sizing.spec.policy.clone(),
            mode: policy.and_then(|it| it.r#type),
            state,
            message,
            change: status.change.clone(),
            pods: status.pods,
            requests: status.summary.clone(),
            estimated_monthly_savings: status.savings.map(|it| it.estimated_monthly_savings),
            problems,
        }
    }

    fn of_idle_policy(policy: &SizingPolicy) -> Self {
        let status = policy.status.clone().unwrap_or_default();
        let ready = status.conditions.get(Conditions::READY);
        let (state, message) = state(&status.conditions, ready.map_or("", |it| &it.reason));
        Self {
            workload: None,
            policy: policy.name_any(),
            mode: status.r#type,
            problems: vec![Problem { reason: state.clone(), message: message.clone() }],
            state,
            message,
            change: None,
            pods: PodCounts::default(),
            requests: None,
            estimated_monthly_savings: None,
        }
    }
}

/// The state, with the message of the condition that it is the reason of.
fn state(conditions: &Conditions, state: &str) -> (String, String) {
    if state.is_empty() {
        let message =
            "the controller has said nothing yet; if that lasts, run `kubectl headroom doctor`";
        return (PENDING.into(), message.into());
    }
    let condition = conditions.0.iter().find(|it| it.reason == state);
    (state.into(), condition.map(|it| it.message.clone()).unwrap_or_default())
}

impl Row for Standing {
    const COLUMNS: &[&str] =
        &["WORKLOAD", "POLICY", "MODE", "STATE", "RESIZED", "CPU", "MEMORY", "PROBLEMS"];
    const WIDE: &[&str] = &["SAVINGS/MO", "CHANGE", "MESSAGE"];

    fn cells(&self) -> Vec<Cell> {
        let tone = match self.state.as_str() {
            "Monitoring" | "Recommending" | "Observing" => Tone::Good,
            UNMANAGED | "NoPods" => Tone::Faint,
            "AwaitingPromotion" => Tone::Warning,
            _ => Tone::Plain,
        };
        let reasons: Vec<_> = self.problems.iter().map(|it| it.reason.as_str()).collect();
        let message = self.problems.first().map_or(&self.message, |it| &it.message);
        vec![
            Cell::or_dash(self.workload.as_ref().map(label)),
            (&self.policy).into(),
            Cell::or_dash(self.mode.map(|it| format!("{it:?}"))),
            tone.on(&self.state),
            format!("{}/{}", self.pods.resized, self.pods.running).into(),
            Cell::or_dash(self.requests.as_ref().map(|it| &it.cpu)),
            Cell::or_dash(self.requests.as_ref().map(|it| &it.memory)),
            if reasons.is_empty() { "-".into() } else { Tone::Bad.on(reasons.join(",")) },
            Cell::or_dash(self.estimated_monthly_savings.map(String::from)),
            Cell::or_dash(self.change.as_ref()),
            message.into(),
        ]
    }
}
