//! A cluster in which Headroom has run in Auto for weeks: every pod is resized and has an undo
//! record, and every workload has a full history.

mod native;
mod service;
mod stored;

use std::{ops::Range, sync::Arc, time::SystemTime};

use anyhow::Result;
use headroom_model::{ContainerId, PodUid, Timestamp};
use headroom_sizing::facts::{WorkloadId, WorkloadKind};
use serde_json::Value;

pub(crate) use self::{
    native::{account, namespace, node, replica},
    service::{Container, Service},
};

pub(crate) const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 5;
const WORKLOADS_PER_NAMESPACE: usize = 30;
const DISTINCT_SERVICES: usize = 40;
/// One workload in this many has an HPA.
const SCALED_EVERY: usize = 5;

/// One step of a rolling deploy.
pub(crate) enum Rollout {
    Store(Value),
    /// The old pod and the new one, each with its object.
    Replace(Box<[(Pod, Value); 2]>),
}

pub(crate) struct Population {
    pub(crate) nodes: usize,
    now: Timestamp,
    services: Vec<Arc<Service>>,
}

/// A Deployment.
struct Workload {
    number: usize,
    /// How often it has been deployed since the benchmark began.
    deploys: u16,
    id: WorkloadId,
    service: Arc<Service>,
}

#[derive(Clone)]
pub(crate) struct Pod {
    pub(crate) number: usize,
    pub(crate) deploys: u16,
    pub(crate) node: usize,
    pub(crate) uid: PodUid,
    pub(crate) service: Arc<Service>,
}

impl Population {
    pub(crate) fn of(nodes: usize) -> Result<Self> {
        let now = Timestamp::from_unix_seconds(SystemTime::UNIX_EPOCH.elapsed()?.as_secs());
        let services = (0..DISTINCT_SERVICES).map(|number| Service::new(number, now).map(Arc::new));
        Ok(Self { nodes, now, services: services.collect::<Result<_>>()? })
    }

    pub(crate) const fn workloads(&self) -> usize {
        self.nodes * PODS_PER_NODE / REPLICAS
    }

    pub(crate) const fn namespaces(&self) -> Range<usize> {
        0..self.workloads().div_ceil(WORKLOADS_PER_NAMESPACE)
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = Pod> {
        (0..self.nodes * PODS_PER_NODE).map(|number| self.pod(number, 0))
    }

    /// Only the simulated API server gets these. A real one with no controllers would never count
    /// their usage, and would refuse every pod.
    pub(crate) fn quotas(&self) -> impl Iterator<Item = Value> {
        self.namespaces().map(|number| native::quota(&namespace_name(number), 0))
    }

    pub(crate) const fn autoscalers(&self) -> usize {
        self.workloads() / SCALED_EVERY
    }

    /// The HPA with a new reading in its status.
    pub(crate) fn autoscaler(&self, number: usize) -> Value {
        native::autoscaler(&self.workload(number * SCALED_EVERY + 1), fastrand::u32(50..70))
    }

    /// Gives a workload a new image, and replaces its pods one by one. The new ones have the size
    /// and the record that the webhook would give them.
    pub(crate) fn deploy(&self, number: usize) -> Vec<Rollout> {
        let versions = [0, 1].map(|deploys| Workload { deploys, ..self.workload(number) });
        let quota = |surge| Rollout::Store(native::quota(versions[0].id.namespace.as_str(), surge));
        let mut steps: Vec<_> = native::owners(&versions[1]).take(2).map(Rollout::Store).collect();
        for number in (0..REPLICAS).map(|replica| number * REPLICAS + replica) {
            let pods = versions.each_ref().map(|workload| {
                let pod = self.pod(number, workload.deploys);
                let mut object = native::pod(workload, stored::undo_record(workload, self.now));
                native::identify(&mut object, workload, &pod);
                (pod, object)
            });
            steps.extend([quota(1), Rollout::Replace(pods.into()), quota(0)]);
        }
        steps
    }

    /// Returns the stored history of every container of every workload.
    pub(crate) fn checkpoints(&self) -> impl Iterator<Item = &[u8]> {
        let services = self.services.iter().cycle().take(self.workloads());
        services.flat_map(|service| &service.containers).map(|container| &container.checkpoint[..])
    }

    /// Shows `visit` the namespace and then all that is in it, with the number of each pod.
    pub(crate) fn visit_namespace(
        &self,
        number: usize,
        mut visit: impl FnMut(&Value, Option<usize>),
    ) -> Result<()> {
        let name = namespace_name(number);
        visit(&namespace(&name), None);
        visit(&native::account(&name, "default"), None);
        let first = number * WORKLOADS_PER_NAMESPACE;
        let numbers = first..self.workloads().min(first + WORKLOADS_PER_NAMESPACE);
        let workloads: Vec<_> = numbers.map(|number| self.workload(number)).collect();
        for workload in &workloads {
            for owner in native::owners(workload) {
                visit(&owner, None);
            }
            if workload.number % SCALED_EVERY == 1 {
                visit(&self.autoscaler(workload.number / SCALED_EVERY), None);
            }
            let mut object = native::pod(workload, stored::undo_record(workload, self.now));
            for number in (0..REPLICAS).map(|replica| workload.number * REPLICAS + replica) {
                native::identify(&mut object, workload, &self.pod(number, 0));
                visit(&object, Some(number));
            }
        }
        for object in stored::sizings_and_policies(&name, &workloads, self.now)? {
            visit(&object, None);
        }
        Ok(())
    }

    fn workload(&self, number: usize) -> Workload {
        let namespace = namespace_name(number / WORKLOADS_PER_NAMESPACE);
        let name = format!("service-{number:05}").into();
        let id = WorkloadId { namespace: namespace.into(), kind: WorkloadKind::Deployment, name };
        Workload { number, deploys: 0, id, service: self.service_of(number) }
    }

    fn pod(&self, number: usize, deploys: u16) -> Pod {
        let service = self.service_of(number / REPLICAS);
        Pod {
            number,
            deploys,
            node: number % self.nodes,
            uid: uid(deploys << 8, number).into(),
            service,
        }
    }

    fn service_of(&self, workload: usize) -> Arc<Service> {
        Arc::clone(&self.services[workload % DISTINCT_SERVICES])
    }
}

impl Pod {
    /// The one after its last container's is the pause container's.
    pub(crate) fn container_id(&self, index: usize) -> ContainerId {
        format!("{:056x}{:04x}{index:04x}", self.number, self.deploys).into()
    }
}

fn namespace_name(number: usize) -> String {
    format!("team-{number:04}")
}

pub(crate) fn node_name(number: usize) -> String {
    format!("node-{number:04}.eu-west-1.compute.internal")
}

fn uid(family: u16, number: usize) -> String {
    format!("{number:08x}-{family:04x}-4000-8000-000000000000")
}
