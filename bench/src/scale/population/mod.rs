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
    native::{account, namespace, node},
    service::{Container, Service},
};

pub(crate) const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 5;
const WORKLOADS_PER_NAMESPACE: usize = 30;
const DISTINCT_SERVICES: usize = 40;

pub(crate) struct Population {
    pub(crate) nodes: usize,
    now: Timestamp,
    services: Vec<Arc<Service>>,
}

/// A Deployment.
struct Workload {
    number: usize,
    id: WorkloadId,
    service: Arc<Service>,
}

#[derive(Clone)]
pub(crate) struct Pod {
    pub(crate) number: usize,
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
        (0..self.nodes * PODS_PER_NODE).map(|number| self.pod(number))
    }

    /// Shows `visit` the namespace and then all that is in it, with the number of each pod.
    pub(crate) fn visit_namespace(
        &self,
        number: usize,
        mut visit: impl FnMut(&Value, Option<usize>),
    ) -> Result<()> {
        let name = format!("team-{number:04}");
        visit(&namespace(&name), None);
        visit(&native::account(&name, "default"), None);
        let first = number * WORKLOADS_PER_NAMESPACE;
        let numbers = first..self.workloads().min(first + WORKLOADS_PER_NAMESPACE);
        let workloads: Vec<_> = numbers.map(|number| self.workload(&name, number)).collect();
        for workload in &workloads {
            for owner in native::owners(workload) {
                visit(&owner, None);
            }
            let mut object = native::pod(workload, stored::undo_record(workload, self.now));
            for number in (0..REPLICAS).map(|replica| workload.number * REPLICAS + replica) {
                native::identify(&mut object, workload, &self.pod(number));
                visit(&object, Some(number));
            }
        }
        for object in stored::sizings_and_policies(&name, &workloads, self.now)? {
            visit(&object, None);
        }
        Ok(())
    }

    fn workload(&self, namespace: &str, number: usize) -> Workload {
        let name = format!("service-{number:05}").into();
        let id = WorkloadId { namespace: namespace.into(), kind: WorkloadKind::Deployment, name };
        Workload { number, id, service: self.service_of(number) }
    }

    fn pod(&self, number: usize) -> Pod {
        let service = self.service_of(number / REPLICAS);
        Pod { number, node: number % self.nodes, uid: uid(0, number).into(), service }
    }

    fn service_of(&self, workload: usize) -> Arc<Service> {
        Arc::clone(&self.services[workload % DISTINCT_SERVICES])
    }
}

impl Pod {
    /// The one after its last container's is the pause container's.
    pub(crate) fn container_id(&self, index: usize) -> ContainerId {
        format!("{:060x}{index:04x}", self.number).into()
    }
}

pub(crate) fn node_name(number: usize) -> String {
    format!("node-{number:04}.eu-west-1.compute.internal")
}

fn uid(family: u16, number: usize) -> String {
    format!("{number:08x}-{family:04x}-4000-8000-000000000000")
}
