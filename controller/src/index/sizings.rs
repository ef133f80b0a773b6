//! The `WorkloadSizing` objects, as the API server last showed them.

use foldhash::HashMap;
use headroom_api::{
    WorkloadSizing,
    native::{self, ObjectKey},
};
use headroom_model::{Namespace, Timestamp};
use headroom_sizing::{engine::Input, facts::WorkloadId};

use super::Update;

pub(crate) struct Sizing {
    pub(crate) object: WorkloadSizing,
    /// When anyone last changed it.
    pub(crate) written: Timestamp,
}

impl From<WorkloadSizing> for Sizing {
    fn from(mut object: WorkloadSizing) -> Self {
        let writers = object.metadata.managed_fields.take().into_iter().flatten();
        let created = object.metadata.creation_timestamp.clone();
        let times = writers.filter_map(|writer| writer.time).chain(created);
        Self { written: times.map(|time| time.0.into()).max().unwrap_or_default(), object }
    }
}

#[derive(Default)]
pub(crate) struct Sizings {
    objects: HashMap<ObjectKey, Box<Sizing>>,
    /// The latest end of a storm of reverts that any of them has named.
    storms: HashMap<Namespace, Timestamp>,
}

impl Sizings {
    pub(crate) fn key(id: &WorkloadId) -> ObjectKey {
        ObjectKey { namespace: id.namespace.clone(), name: WorkloadSizing::name_for(id).into() }
    }

    pub(crate) fn get(&self, id: &WorkloadId) -> Option<&Sizing> {
        self.objects.get(&Self::key(id)).map(AsRef::as_ref)
    }

    /// Lists the objects with their workloads, leaving out any whose name is not its workload's.
    pub(crate) fn workloads(&self) -> impl Iterator<Item = (WorkloadId, &Sizing)> {
        self.objects.values().filter_map(|sizing| Some((sizing.object.workload()?, &**sizing)))
    }

    pub(super) fn storms(&self) -> impl Iterator<Item = Input> {
        self.storms.iter().map(|(name, &until)| Input::RevertStorm(name.clone(), until))
    }

    /// Keeps the newest version, since both the watch and the answers to our own writes come here.
    pub(crate) fn set(&mut self, key: ObjectKey, new: Option<Box<Sizing>>) -> Vec<Update> {
        let Some(new) = new else {
            let gone = self.objects.remove(&key).and_then(|old| old.object.workload());
            return gone.into_iter().map(Update::SizingStatus).collect();
        };
        let old = self.objects.get(&key).map(|old| &old.object);
        let same = old.filter(|old| old.metadata.uid == new.object.metadata.uid);
        if same.is_some_and(|old| native::version(old) >= native::version(&new.object)) {
            return Vec::new();
        }
        let mut requests = new.object.requests(old);
        let until = new.object.status.as_ref().and_then(|status| status.record.storm_until());
        if let Some(until) = until.filter(|&until| Some(&until) > self.storms.get(&key.namespace)) {
            self.storms.insert(key.namespace.clone(), until);
            requests.push(Input::RevertStorm(key.namespace.clone(), until));
        }
        self.objects.insert(key, new);
        requests.into_iter().map(Update::Input).collect()
    }
}
