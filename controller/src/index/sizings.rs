//! The `WorkloadSizing` objects, as the API server last showed them.
//!
//! They are the largest objects, and are seldom needed whole. So each is kept as compressed JSON,
//! and without its checkpoints while the engine has that history.

use std::{collections::BTreeMap, hash::BuildHasher, io::Read};

use flate2::{
    Compression,
    bufread::{DeflateDecoder, DeflateEncoder},
};
use foldhash::{HashMap, fast::FixedState};
use headroom_api::{
    Requests, WorkloadSizing,
    native::{self, ObjectKey},
    status::PolicyShare,
};
use headroom_model::Timestamp;
use headroom_sizing::{
    engine::Input,
    facts::{Version, WorkloadId},
    record::Slot,
};

use super::Update;

pub(crate) struct Sizing {
    /// `None` for a copy under another name.
    workload: Option<WorkloadId>,
    uid: Option<String>,
    version: Version,
    /// When anyone last changed it.
    pub(crate) written: Timestamp,
    pub(crate) digest: Option<Digest>,
    pub(crate) requests: Requests,
    pub(crate) share: Option<PolicyShare>,
    pub(crate) may_be_exported: bool,
    storm_until: Option<Timestamp>,
    checkpoints: BTreeMap<Slot, Vec<u8>>,
    rest: Box<[u8]>,
}

/// Tells one stored state from another: a record with its checkpoints and recordings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Digest(u64);

impl Digest {
    pub(crate) fn of(object: &WorkloadSizing) -> Option<Self> {
        let status = object.status.as_ref()?;
        let json =
            serde_json::to_vec(&(&status.record, &status.checkpoints, &status.recordings)).ok()?;
        Some(Self(FixedState::default().hash_one(json)))
    }
}

impl From<WorkloadSizing> for Sizing {
    fn from(mut object: WorkloadSizing) -> Self {
        let writers = object.metadata.managed_fields.take().into_iter().flatten();
        let created = object.metadata.creation_timestamp.clone();
        let times = writers.filter_map(|writer| writer.time).chain(created);
        let digest = Digest::of(&object);
        let checkpoints = object.status.as_mut().map(|status| status.checkpoints.take());
        let status = object.status.as_ref();
        Self {
            workload: object.workload(),
            uid: object.metadata.uid.clone(),
            version: native::version(&object),
            written: times.map(|time| time.0.into()).max().unwrap_or_default(),
            digest,
            requests: object.requests(),
            share: status.map(Into::into),
            may_be_exported: object.may_be_exported(),
            storm_until: status.and_then(|status| status.record.storm_until()),
            checkpoints: checkpoints.unwrap_or_default(),
            rest: pack(&object).unwrap_or_default(),
        }
    }
}

fn pack(object: &WorkloadSizing) -> std::io::Result<Box<[u8]>> {
    let (json, mut packed) = (serde_json::to_vec(object)?, Vec::new());
    DeflateEncoder::new(json.as_slice(), Compression::new(2)).read_to_end(&mut packed)?;
    // A copy, since shrinking in place would leave a hole beside each one.
    Ok(packed.as_slice().into())
}

impl Sizing {
    /// The object, without the checkpoints that the engine has taken. It is `None` only after a bug.
    pub(crate) fn object(&self) -> Option<WorkloadSizing> {
        let mut json = Vec::new();
        DeflateDecoder::new(&*self.rest).read_to_end(&mut json).ok()?;
        let mut object: WorkloadSizing = serde_json::from_slice(&json).ok()?;
        object.status.iter_mut().for_each(|status| status.checkpoints.add(&self.checkpoints));
        Some(object)
    }
}

#[derive(Default)]
pub(crate) struct Sizings(HashMap<ObjectKey, Box<Sizing>>);

impl Sizings {
    pub(crate) fn key(id: &WorkloadId) -> ObjectKey {
        ObjectKey { namespace: id.namespace.clone(), name: WorkloadSizing::name_for(id).into() }
    }

    pub(crate) fn get(&self, id: &WorkloadId) -> Option<&Sizing> {
        self.0.get(&Self::key(id)).map(AsRef::as_ref)
    }

    /// Lists the objects with their workloads, leaving out any whose name is not its workload's.
    pub(crate) fn workloads(&self) -> impl Iterator<Item = (&WorkloadId, &Sizing)> {
        self.0.values().filter_map(|sizing| Some((sizing.workload.as_ref()?, &**sizing)))
    }

    /// Keeps these checkpoints for a workload: none once the engine has its history, and the
    /// engine's once that lets go of it.
    pub(crate) fn keep_checkpoints(&mut self, id: &WorkloadId, all: BTreeMap<Slot, Vec<u8>>) {
        if let Some(sizing) = self.0.get_mut(&Self::key(id)) {
            sizing.checkpoints = all;
        }
    }

    /// Keeps the newest version, since both the watch and the answers to our own writes come here.
    pub(crate) fn set(&mut self, key: ObjectKey, new: Option<Box<Sizing>>) -> Vec<Update> {
        let Some(new) = new else {
            let gone = self.0.remove(&key).and_then(|old| old.workload);
            return gone.into_iter().map(Update::SizingStatus).collect();
        };
        let old = self.0.get(&key);
        if old.is_some_and(|old| old.uid == new.uid && old.version >= new.version) {
            return Vec::new();
        }
        let storm = new.storm_until.map(|until| Input::RevertStorm(key.namespace.clone(), until));
        let mut updates = Vec::from_iter(storm.map(Update::Input));
        if let Some(id) = &new.workload {
            let state = new.digest.filter(|&new| Some(new) != old.and_then(|old| old.digest));
            updates.push(Update::Stored(id.clone(), state));
            let requests = new.requests.since(old.map(|old| old.requests).unwrap_or_default());
            updates.extend(requests.inputs(id).map(Update::Input));
        }
        self.0.insert(key, new);
        updates
    }
}
