//! The kubelet: admits a resize, applies it a second later, and reports it a second after that.

use headroom_model::{Allotment, Amount, Capacity, Size};
use headroom_sizing::facts::{ContainerFacts, PodFacts, ResizeCondition, Role};

use super::{
    Pod, World,
    namespace::{specs, total},
};

impl World {
    pub(super) fn sync_pod(&mut self, index: usize) {
        let pod = &self.pods[index];
        let is_enforced = pod.containers().all(|(container, run)| container.spec == run.enforced)
            && (!pod.has_pod_level() || pod.cgroup == pod_cgroup(&pod.facts));
        let is_shown = pod.facts.containers.iter().all(|facts| facts.actual == Some(facts.spec));
        if is_enforced {
            if pod.facts.resize.is_some() || !is_shown {
                self.change_pod(index, |pod| {
                    pod.resize = None;
                    pod.containers.iter_mut().for_each(|facts| facts.actual = Some(facts.spec));
                });
            }
            return;
        }
        let condition = self.condition(index);
        if pod.facts.resize != Some(condition.clone()) {
            // The status shows what is in force, even while a later resize waits.
            let enforced: Vec<_> = pod.runs.iter().map(|run| run.enforced).collect();
            return self.change_pod(index, |pod| {
                pod.resize = Some(condition);
                for (container, size) in pod.containers.iter_mut().zip(enforced) {
                    container.actual = Some(size);
                }
            });
        }
        if condition == ResizeCondition::InProgress {
            let pod = &mut self.pods[index];
            let (mut resizes_a_running_one, mut restarted) = (false, Vec::new());
            for (at, (facts, run)) in pod.facts.containers.iter().zip(&mut pod.runs).enumerate() {
                let is_running = facts.running_since.is_some();
                resizes_a_running_one |= is_running && facts.spec != run.enforced;
                if is_running && restarts(facts, run.enforced, facts.spec) {
                    restarted.push(at);
                }
                run.former.push(std::mem::replace(&mut run.enforced, facts.spec));
            }
            if resizes_a_running_one || !self.nodes[pod.node].forgetful {
                pod.cgroup = pod_cgroup(&pod.facts);
            }
            for at in restarted {
                self.stop_container(index, at, false);
            }
            self.report_limits(index);
        }
    }

    pub(super) fn pods_on(&self, node: usize) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(move |pod| pod.node == node && !pod.deleted)
    }

    /// What the scheduler may still give out.
    pub(crate) fn free(&self, node: usize) -> Capacity {
        let taken = requests(self.pods_on(node).map(|pod| total(&pod.facts, &specs(&pod.facts))));
        let Capacity { cpu, memory } = self.nodes[node].facts.allocatable;
        Capacity { cpu: cpu - taken.cpu, memory: memory - taken.memory }
    }

    /// The most that any one pod requests of each resource.
    pub(crate) fn largest_pod(&self) -> Capacity {
        let totals = self.pods.iter().map(|pod| total(&pod.facts, &specs(&pod.facts)));
        requests(totals.reduce(Size::union).into_iter())
    }

    fn condition(&self, index: usize) -> ResizeCondition {
        let pod = &self.pods[index];
        let node = &self.nodes[pod.node];
        let enforced = |pod: &Pod| {
            total(&pod.facts, &pod.runs.iter().map(|run| run.enforced).collect::<Vec<_>>())
        };
        let asked = requests([total(&pod.facts, &specs(&pod.facts))].into_iter());
        let has = requests([enforced(pod)].into_iter());
        let taken = requests(self.pods_on(pod.node).map(enforced));
        let room = node.facts.allocatable;
        let lowers_below_use = pod.containers().any(|(container, run)| {
            let limit = container.spec.memory.limit;
            limit < run.enforced.memory.limit && limit <= Some(run.memory_wanted + run.cache())
        });

        let is_unsupported = pod.containers().any(|(container, run)| {
            (node.has_swap && container.spec.memory.request != run.enforced.memory.request)
                || (node.pins_cores && container.spec.cpu != run.enforced.cpu)
        });

        if is_unsupported {
            ResizeCondition::Infeasible("not supported on this node".into())
        } else if asked.cpu > room.cpu - node.hidden.cpu
            || asked.memory > room.memory - node.hidden.memory
        {
            ResizeCondition::Infeasible("larger than the node".into())
        } else if asked.cpu - has.cpu > room.cpu - node.hidden.cpu - taken.cpu
            || asked.memory - has.memory > room.memory - node.hidden.memory - taken.memory
        {
            ResizeCondition::Deferred("no room now".into())
        } else if node.broken || lowers_below_use {
            ResizeCondition::Error("the runtime refused".into())
        } else {
            ResizeCondition::InProgress
        }
    }
}

pub(super) fn requests(sizes: impl Iterator<Item = Size>) -> Capacity {
    sizes.fold(Capacity::default(), |sum, size| Capacity {
        cpu: sum.cpu + size.cpu.request.unwrap_or_default(),
        memory: sum.memory + size.memory.request.unwrap_or_default(),
    })
}

pub(super) fn pod_cgroup(pod: &PodFacts) -> Size {
    fn sum<A: Amount>(pod: &PodFacts) -> Allotment<A> {
        let limits = |of: fn(Role) -> bool| {
            let containers = pod.containers.iter().filter(move |container| of(container.role));
            containers.map(|container| A::of(&container.spec).limit)
        };
        let own = limits(|role| role == Role::Pod).next().flatten();
        Allotment { request: None, limit: own.or_else(|| limits(Role::lasts).sum()) }
    }
    Size { cpu: sum(pod), memory: sum(pod) }
}

pub(super) fn restarts(container: &ContainerFacts, from: Size, to: Size) -> bool {
    (container.restart_on_cpu_resize && from.cpu != to.cpu)
        || (container.restart_on_memory_resize && from.memory != to.memory)
}
