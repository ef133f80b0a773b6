//! Writes to users' own objects, where they have asked for that: HPAs' targets and pod templates.

use std::{fmt::Debug, time::Duration};

use foldhash::HashMap;
use headroom_api::{
    native::{self, ObjectKey, Workload, WorkloadObject},
    status::Right,
};
use headroom_model::Timestamp;
use headroom_sizing::{
    facts::{WorkloadId, WorkloadKind},
    outcome::WorkloadStatus,
    record::Change,
    settings::Mode,
};
use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    autoscaling::v2::HorizontalPodAutoscaler,
};
use kube::{Resource, api::Patch, core::NamespaceResourceScope};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tracing::{info, warn};

use super::{Writer, joined, patch_params, queue::WorkQueue};
use crate::{
    CallError,
    client::{call, clock::Clock},
    index::Index,
};

/// Also how slowly it answers a tool that keeps undoing its write.
const GATHER_FOR: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 4;

enum Edit {
    Autoscaler(ObjectKey, Value),
    /// For the workload as the index knows it. With no change, the user's sizes go back in.
    Template(Workload, Option<Change>),
}

pub(crate) struct Edits {
    writer: Writer,
    clock: Clock,
    /// Each workload's latest change, once it has passed and while no other is on trial.
    passed: HashMap<WorkloadId, Change>,
    queue: WorkQueue<WorkloadId>,
    running: JoinSet<(WorkloadId, Result<(), CallError>)>,
}

impl Edits {
    pub(crate) fn new(writer: Writer, clock: Clock) -> Self {
        Self {
            writer,
            clock,
            passed: HashMap::default(),
            queue: WorkQueue::new(),
            running: JoinSet::new(),
        }
    }

    pub(crate) fn review(&mut self, id: WorkloadId) {
        self.queue.request(id, self.clock.now() + GATHER_FOR);
    }

    pub(crate) fn observe(&mut self, WorkloadStatus { id, record, .. }: &WorkloadStatus) {
        match record.accepted.as_ref().filter(|_| record.trial.is_none()) {
            Some(change) => self.passed.insert(id.clone(), change.clone()),
            None => self.passed.remove(id),
        };
        self.review(id.clone());
    }

    /// Returns when a review is due, for [`Self::begin`]. Safe to cancel.
    pub(crate) async fn due(&mut self) {
        loop {
            let due = self.queue.next_due().filter(|_| self.running.len() < AT_ONCE);
            tokio::select! {
                Some(result) = self.running.join_next() => self.finish(joined(result)),
                () = self.clock.sleep_until(due) => return,
            }
        }
    }

    pub(crate) fn begin(&mut self, index: &Index) {
        let Some(id) = self.queue.begin() else { return };
        if index.policies.winner(&id).is_none() {
            self.passed.remove(&id);
        }
        let mut edits = tunings(&id, index);
        edits.extend(persistence(&id, self.passed.get(&id), index, self.clock.now()));
        edits.retain(|edit| !index.policies.withholds(edit.right()));
        // What an earlier install tuned cannot be put back without the permission.
        if edits.is_empty() || index.policies.recommend_only() {
            return self.finish((id, Ok(())));
        }
        let writer = self.writer.clone();
        self.running.spawn(async move {
            let mut result = Ok(());
            for edit in edits {
                result = result.and(edit.send(&id, &writer).await);
            }
            (id, result)
        });
    }

    fn finish(&mut self, (id, result): (WorkloadId, Result<(), CallError>)) {
        if let Some(error) = result.as_ref().err().filter(|error| !error.is_conflict()) {
            warn!(workload = %id, %error, "cannot edit its HPA or template");
        }
        self.queue.finish(id, result.is_ok(), self.clock.now());
    }
}

fn tunings(id: &WorkloadId, index: &Index) -> Vec<Edit> {
    // Its pods keep their sizes, so a target that was put back could scale them out.
    if index.policies.is_unresolved(id) {
        return Vec::new();
    }
    let resized = index.coverage(id).is_some_and(|it| it.resolved.settings.mode.changes_pods());
    let patches = index.autoscalers.tunable(id).filter_map(|(key, tunable)| {
        let patch = if !(resized && tunable.opted_in) {
            tunable.patch(None)
        } else if index.is_held(id) {
            None
        } else {
            tunable.patch(Some(&index.owners.originals(id)?))
        };
        Some(Edit::Autoscaler(key.clone(), patch?))
    });
    patches.collect()
}

fn persistence(
    id: &WorkloadId,
    passed: Option<&Change>,
    index: &Index,
    now: Timestamp,
) -> Option<Edit> {
    let (workload, coverage) = (index.owners.workload(id)?, index.coverage(id)?);
    let (top, settings) = (workload.top()?, &coverage.resolved.settings);
    // An operator would write its own template back.
    let may_roll = top.operator.is_none()
        && !top.facts.rolling_out
        && !index.is_held(id)
        && settings.schedule.as_ref().is_none_or(|schedule| schedule.is_open(now));
    let contested = !coverage.facts.scaling.is_empty() || coverage.facts.rival.is_some();
    let change = match settings.mode {
        _ if !may_roll => return None,
        Mode::Restore => top.persisted.as_ref().map(|_| None)?,
        Mode::Auto | Mode::Canary(_) if contested => top.persisted.as_ref().map(|_| None)?,
        // Once for each change: answering a GitOps tool that undoes it would roll pods for ever.
        Mode::Auto | Mode::Canary(_) if coverage.resolved.template_persistence => {
            Some(passed.filter(|change| top.persisted != Some(change.id.to_string()))?.clone())
        }
        _ => return None,
    };
    Some(Edit::Template(workload.clone(), change))
}

impl Edit {
    const fn right(&self) -> Right {
        match self {
            Self::Autoscaler(..) => Right::HpaTuning,
            Self::Template(..) => Right::TemplatePersistence,
        }
    }

    async fn send(self, id: &WorkloadId, writer: &Writer) -> Result<(), CallError> {
        match (self, &id.kind) {
            (Self::Autoscaler(key, patch), _) => {
                let all = writer.api::<HorizontalPodAutoscaler>(&key.namespace);
                let (params, patch) = (patch_params(), Patch::Merge(patch));
                writer.write("autoscaler", all.patch(&key.name, &params, &patch)).await?;
                info!(workload = %id, autoscaler = %key.name, "changed an HPA's targets");
                Ok(())
            }
            (Self::Template(known, change), WorkloadKind::Deployment) => {
                persist::<Deployment>(id, &known, change, writer).await
            }
            (Self::Template(known, change), WorkloadKind::StatefulSet) => {
                persist::<StatefulSet>(id, &known, change, writer).await
            }
            (Self::Template(..), _) => Ok(()),
        }
    }
}

async fn persist<K>(
    id: &WorkloadId,
    known: &Workload,
    change: Option<Change>,
    writer: &Writer,
) -> Result<(), CallError>
where
    K: WorkloadObject + Clone + Debug + DeserializeOwned,
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    let all = writer.api::<K>(&id.namespace);
    let object = call::with_deadline(all.get(&id.name)).await?;
    // If it has moved on, the watch is about to bring another review.
    let template = object.template().filter(|_| native::workload(&object) == *known);
    let Some(template) = template.and_then(|it| native::template_patch(it, change.as_ref())) else {
        return Ok(());
    };
    let patch = Patch::Strategic(json!({
        "metadata": {"resourceVersion": object.meta().resource_version},
        "spec": {"template": template},
    }));
    writer.write("template", all.patch(&id.name, &patch_params(), &patch)).await?;
    info!(workload = %id, restored = change.is_none(), "changed the sizes in a template");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        index::{AutoscalerKey, Change},
        tests::yaml,
    };

    #[test]
    fn a_tuned_hpa_is_put_back_with_no_policy_but_not_under_one_that_cannot_be_read() {
        let key = ObjectKey { namespace: "shop".into(), name: "api".into() };
        let id = key.clone().workload(WorkloadKind::Deployment);
        let deployment: Deployment = yaml("metadata: {name: api, namespace: shop}");
        let hpa = native::horizontal(&yaml(
            r#"
            metadata:
              namespace: shop
              annotations:
                headroom.dev/auto-tune: "true"
                headroom.dev/tuned: '[{"resource":"cpu","averageUtilization":50,"averageValue":"200m"}]'
            spec:
              scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}
              maxReplicas: 3
              metrics: [{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 200m}}}]
            "#,
        ));
        let mut index = Index::new(34);
        index.apply(Change::Workload(id.clone(), Some(native::workload(&deployment).into())));
        index.apply(Change::Autoscaler(AutoscalerKey::Horizontal(key.clone()), hpa));
        assert_eq!(tunings(&id, &index).len(), 1);

        let policy = "{metadata: {name: api, namespace: shop}, \
                      spec: {targetRef: {kind: Deployment, name: api}, cpu: {minAllowed: plenty}}}";
        index.apply(Change::Policy(key, Some(yaml(policy))));
        assert_eq!(tunings(&id, &index).len(), 0);
    }
}
