//! Sizes a pod as it is created, through the same planner as a resize.

use headroom_model::Timestamp;

use super::Cluster;
use crate::{
    ContainerResize, Hold,
    facts::PodFacts,
    node::Node,
    plan::{Permit, Planner},
    pod::Pod,
    record::PodRecord,
    settings::Mode,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    pub resize: Vec<ContainerResize>,
    pub record: PodRecord,
}

impl Cluster {
    /// The sizes that a new pod should start with, if they differ from its own. It changes nothing,
    /// since the pod may never be created.
    pub fn admit(&self, draft: PodFacts, now: Timestamp) -> Option<Admission> {
        let workload = self.workloads.get(draft.workload.as_ref()?).filter(|_| self.synced)?;
        let (settings, permit) = (&workload.settings, self.permit(workload, now));
        let unplaced = Node::default();
        let node = self.nodes.get(&draft.node).unwrap_or(&unplaced);
        let mut pod = Pod::new(draft, now);
        pod.check_hearsay(workload);
        let sizes_pods = settings.initial_sizing && settings.mode.sizes_pods();
        if !sizes_pods || permit.growth.is_some() || pod.off_limits().is_some() {
            return None;
        }
        // Keeping the size that the workload has is no change, so a rollout or a schedule is no bar.
        let reduction = self.breaker.tripped_until(now).map(|until| Hold::RevertStorm { until });
        let permit = Permit { reduction, ..permit.for_new_pod(&pod) };

        workload.pass_on_raises(&mut pod, node, None, now);
        if let Some(accepted) =
            workload.record.accepted.as_ref().filter(|_| settings.mode != Mode::OneShot)
        {
            let wanted = workload.baselines_for(&pod, node, &accepted.sizes);
            let granted = Planner::new(&pod, None, workload, &permit, now).plan(&wanted).sizes;
            for ((container, wanted), granted) in pod.containers.iter_mut().zip(wanted).zip(granted)
            {
                container.set_baseline(wanted, granted);
            }
            pod.change = (pod.baselines() != pod.specs()).then_some((accepted.id, now));
        }
        for container in &mut pod.containers {
            container.boosted = workload.is_boost_due(container, now);
        }

        let sizes = Planner::new(&pod, None, workload, &permit, now).plan(&pod.baselines()).sizes;
        let resize = pod.resizes(&sizes);
        let mut record = pod.record(&sizes);
        // The pod never has the template's size, so a spec like it would be the user's edit.
        record.containers.values_mut().for_each(|container| container.before = container.after);
        (!resize.is_empty()).then_some(Admission { resize, record })
    }
}
