//! What a workload's sizes would be under other settings. The engine works out both answers.
//!
//! A [`Subject`] is read once. Each [`WhatIf`] then edits its policy with `fields`, and needs no
//! further request.

mod fields;

use std::collections::BTreeMap;

use anyhow::Result;
use headroom_api::{
    Layer, PAUSE_ANNOTATION, Resolved, SizingPolicy, WorkloadSizing, WorkloadSizingStatus, resolve,
    spec::SizingPolicySpec,
    status::{Recommendation, Resources, Savings},
};
use headroom_model::{Amount, Millicores, Ratio, Timestamp};
use headroom_sizing::{profile::Profile, record::Slot, settings::Mode};
use itertools::Itertools;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::preview::Previewer;
use crate::{
    cluster::{Cluster, Key},
    manifest::schema,
    problem::{Problem, problem},
};

pub(crate) use fields::{Field, Widget};

/// The limits at which throttling is plotted.
const CURVE_POINTS: u32 = 120;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) struct Subject {
    pub(crate) sizing: WorkloadSizing,
    policy: SizingPolicy,
    previewer: Previewer,
    profiles: BTreeMap<Slot, Profile>,
    /// The end of the stored usage. The engine would call it stale if it were asked about now.
    at: Timestamp,
}

pub(crate) struct WhatIf {
    pub(crate) fields: Vec<Field>,
    /// An error says what is wrong with the fields.
    pub(crate) answer: Result<Answer, Problem>,
}

pub(crate) struct Answer {
    pub(crate) containers: Vec<Container>,
    /// Under the policy as it is, and as it would be.
    pub(crate) savings: [Savings; 2],
    pub(crate) yaml: String,
    pub(crate) notes: Vec<String>,
}

pub(crate) struct Container {
    /// Under the edited policy.
    pub(crate) advice: Recommendation,
    /// In force, under the policy as it is, and under the edited one.
    pub(crate) sizes: [Outcome; 3],
    /// The time throttled by CPU limit. It is empty unless agents have measured the container.
    pub(crate) curve: Vec<(Millicores, Ratio)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Outcome {
    pub(crate) size: Resources,
    pub(crate) throttled: Throttled,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Throttled {
    NoLimit,
    Unknown,
    About(Ratio),
    /// Usage was measured under a limit that it reached, which hides any demand above that.
    AtLeast(Ratio),
}

impl Subject {
    pub(crate) async fn read(cluster: &Cluster, key: &Key) -> Result<Self> {
        let (cluster, sizing) = cluster.sizing_at(key).await?;
        let previewer = Previewer::new(&cluster, std::slice::from_ref(&sizing)).await?;
        let policy = previewer.layers.policy(&cluster, &sizing).await?;
        let policy = policy.ok_or_else(|| {
            problem!("no policy covers this workload", "`kubectl headroom wizard` writes one")
        })?;
        let checkpoints = sizing.stored().checkpoints.into_iter();
        let profiles =
            checkpoints.filter_map(|(slot, bytes)| Some((slot, Profile::restore(&bytes).ok()?)));
        let profiles: BTreeMap<_, _> = profiles.collect();
        let at = profiles.values().filter_map(Profile::last_seen).max();
        let at = at.ok_or_else(|| {
            problem!(
                "no usage of this workload is stored yet",
                "come back after its first checkpoint"
            )
        })?;
        Ok(Self { sizing, policy, previewer, profiles, at })
    }

    /// `asked` has values by their paths in a policy.
    pub(crate) fn what_if(&self, asked: &BTreeMap<String, String>) -> WhatIf {
        let as_it_is = match self.resolve(&self.policy) {
            Ok(resolved) => resolved,
            Err(problem) => return WhatIf { fields: Vec::new(), answer: Err(problem) },
        };
        let fields = fields::of(&as_it_is.origins, asked);
        let unknown = asked.keys().find(|&path| fields.iter().all(|field| field.path != path));
        let answer = match unknown {
            Some(path) => Err(problem!("{path} cannot be tried here", "remove it from the URL")),
            None => self.answer(&as_it_is, &fields),
        };
        WhatIf { fields, answer }
    }

    fn answer(&self, as_it_is: &Resolved, fields: &[Field]) -> Result<Answer, Problem> {
        let policy = self.edited(fields)?;
        let edited = self.resolve(&policy)?;
        let (before, after) = (self.advise(as_it_is), self.advise(&edited));
        let containers = after.recommendations.iter().map(|advice| {
            let earlier = before.recommendations.iter().find(|it| it.slot() == advice.slot());
            self.container(advice, earlier.unwrap_or(advice), &edited)
        });
        let document = json!({
            "apiVersion": SizingPolicy::api_version(&()),
            "kind": SizingPolicy::kind(&()),
            "metadata": policy.metadata,
            "spec": policy.spec.0.raw(),
        });
        Ok(Answer {
            containers: containers.collect(),
            savings: [&before, &after].map(|status| status.savings.unwrap_or_default()),
            yaml: serde_saphyr::to_string(&document).map_err(Problem::without_fix)?,
            notes: self.notes(&edited, fields, &after),
        })
    }

    /// The policy with the changed fields, checked as the API server would check it.
    fn edited(&self, fields: &[Field]) -> Result<SizingPolicy, Problem> {
        let (mut name, mut spec) = (self.policy.name_any(), self.policy.spec.0.raw().clone());
        if self.policy.is_implicit() {
            name = self.sizing.name_any();
            spec["targetRef"] = json!(self.sizing.spec.workload_ref);
            spec.as_object_mut().and_then(|spec| spec.remove("weight"));
        }
        fields::write(fields, &mut spec);
        let refused = schema::fit(&SizingPolicy::kind(&()), &mut spec).map_err(Problem::behind)?;
        let is_ours = |dropped: &schema::Dropped| {
            dropped.path.starts_with("spec.cpu") || dropped.path.starts_with("spec.memory")
        };
        if let Some(schema::Dropped { path, cause, .. }) = refused.into_iter().find(is_ours) {
            return Err(Problem::without_fix(format!("{path}: {cause}")));
        }
        let mut policy = SizingPolicy::new(&name, SizingPolicySpec(Value::into(spec)));
        policy.metadata.namespace = self.sizing.namespace();
        // `kubectl apply` would remove those that the YAML lacks. A pause belongs in no file.
        let mut annotations = self.policy.annotations().clone();
        annotations.retain(|key, _| ![LAST_APPLIED, PAUSE_ANNOTATION].contains(&key.as_str()));
        policy.metadata.annotations = Some(annotations).filter(|all| !all.is_empty());
        policy.metadata.labels.clone_from(&self.policy.metadata.labels);
        Ok(policy)
    }

    fn resolve(&self, policy: &SizingPolicy) -> Result<Resolved, Problem> {
        resolve(policy, self.previewer.layers.defaults(&self.sizing)).map_err(Problem::without_fix)
    }

    fn advise(&self, resolved: &Resolved) -> WorkloadSizingStatus {
        let mut settings = (*resolved.settings).clone();
        if settings.mode == Mode::Observe {
            settings.mode = Mode::Recommend;
        }
        self.previewer.advise(&self.sizing, settings.into(), self.at).unwrap_or_default()
    }

    fn container(
        &self,
        advice: &Recommendation,
        earlier: &Recommendation,
        edited: &Resolved,
    ) -> Container {
        let (profile, window) =
            (self.profiles.get(&advice.slot()), edited.settings.containers.tuning.history.window);
        let at_limit = |limit| profile?.throttled_at(limit, window, self.at);
        let in_force = advice.in_force.unwrap_or(advice.current);
        let clipped_at =
            in_force.limits.cpu.filter(|&limit| at_limit(limit) >= Some(Ratio::percent(1)));
        let outcome = |size: Resources| {
            let throttled =
                size.limits.cpu.map_or(Throttled::NoLimit, |limit| match at_limit(limit) {
                    Some(share) if clipped_at.is_some_and(|it| it < limit) => {
                        Throttled::AtLeast(share)
                    }
                    share => share.map_or(Throttled::Unknown, Throttled::About),
                });
            Outcome { size, throttled }
        };
        let reached = |advice: &Recommendation| advice.reachable.unwrap_or(advice.current);
        let sizes = [in_force, reached(earlier), reached(advice)];
        let amounts = sizes
            .iter()
            .flat_map(|size| [size.limits.cpu, size.requests.cpu.map(|it| it.scale(2.0))]);
        let highest = amounts.flatten().max().unwrap_or_default().scale(1.15);
        let limits =
            (1..=CURVE_POINTS).map(|step| highest.scale(f64::from(step) / f64::from(CURVE_POINTS)));
        let curve = limits
            .dedup()
            .filter(|limit| limit.0 > 0)
            .filter_map(|limit| Some((limit, at_limit(limit)?)));
        Container { advice: advice.clone(), sizes: sizes.map(outcome), curve: curve.collect() }
    }

    fn notes(
        &self,
        edited: &Resolved,
        fields: &[Field],
        status: &WorkloadSizingStatus,
    ) -> Vec<String> {
        let covered = self.policy.status.as_ref().map_or(0, |status| status.workloads.discovered);
        let shared = (covered > 1).then(|| {
            format!("This policy covers {covered} workloads. The figures are for this one, and the YAML changes all.")
        });
        let enrolled = self.policy.is_implicit().then(|| {
            "Its namespace is enrolled, so the YAML is a new policy for this workload alone.".into()
        });
        let is_changed = |path: &str| {
            fields.iter().any(|field| field.is_changed() && path.ends_with(field.path))
        };
        let overrides = edited
            .origins
            .iter()
            .filter(|&(path, layer, _)| layer == Layer::Container && is_changed(path));
        let overrides =
            overrides.map(|(path, ..)| format!("The policy's {path} wins for that container."));
        let early = status.recommendations.iter().all(|advice| advice.grade == "-").then(|| {
            "Too little usage is known for Auto to act, so these sizes are provisional.".into()
        });
        shared.into_iter().chain(enrolled).chain(overrides).chain(early).collect()
    }
}
