//! The undo record that is stored on each pod.

use headroom_model::{Allotment, Amount, ContainerName, Ratio, Size, SmallMap, Timestamp};

use super::{ChangeId, OwnValues};

/// The undo record. It is stored before any resize that it describes or permits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodRecord {
    pub containers: SmallMap<ContainerName, ContainerRecord>,
    /// The planned change that gave this pod its baseline, and when it did.
    pub change: Option<(ChangeId, Timestamp)>,
    /// The change that was taken back from this pod, and when, until it gets another.
    pub reverted: Option<(ChangeId, Timestamp)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContainerRecord {
    /// The size that the user gave the container. Only the user's own edit moves it.
    pub original: Size,
    /// The baseline before the latest planned change, to which a revert returns.
    pub last_good: Size,
    /// The planned size.
    pub baseline: Size,
    /// What the guard wants on top of the baseline. Values that it has not raised are not set.
    pub raise: Size,
    /// The spec before and after the write that stored this record.
    pub before: Size,
    pub after: Size,
    /// How far Headroom may raise each value from `after` with no new record. Any other spec is
    /// the user's edit.
    pub permitted: Size,
    /// Whether the user resized the container in place, so that planned changes leave it alone.
    pub pinned: bool,
    pub added: AddedRequests,
    pub health_before_change: Option<Health>,
}

/// How a container fared before a planned change, which is blamed only for what is worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Its restart count, with the restart that the change itself causes.
    pub restarts: u32,
    /// The worst shares of time that it had lately lost to each harm.
    pub throttled: Ratio,
    pub cpu_pressure: Ratio,
    pub memory_pressure: Ratio,
}

/// The requests in `original` that the pod lacked, and was given as it was created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AddedRequests {
    pub cpu: bool,
    pub memory: bool,
}

impl ContainerRecord {
    /// Returns the original without the requests that Headroom added.
    pub(crate) fn written(&self) -> Size {
        let mut size = self.original;
        size.cpu.request.take_if(|_| self.added.cpu);
        size.memory.request.take_if(|_| self.added.memory);
        size
    }

    /// Returns, for each resource, `before` if `spec` still has that, or else `after`.
    pub(crate) fn nearest_to(&self, spec: Size) -> Size {
        let Self { before, after, .. } = *self;
        Size {
            cpu: if spec.cpu == before.cpu { before.cpu } else { after.cpu },
            memory: if spec.memory == before.memory { before.memory } else { after.memory },
        }
    }

    /// Adds the permitted raises that `spec` shows Headroom to have made since this was stored.
    pub fn with_raises(self, spec: Size, own: Option<OwnValues>) -> Self {
        fn raised<A: Amount>(record: &ContainerRecord, own: &Size) -> Allotment<A> {
            let [own, after, most] = [own, &record.after, &record.permitted].map(A::of);
            let within = |own: Option<A>, after, most| own.filter(|_| after < own && own <= most);
            Allotment {
                request: within(own.request, after.request, most.request),
                limit: within(own.limit, after.limit, most.limit),
            }
        }
        // A spec like `before` shows that the record's own resize has yet to be sent.
        let Some(own) = own.filter(|_| spec != self.before) else { return self };
        let own = own.of(spec);
        let raise = Size { cpu: raised(&self, &own), memory: raised(&self, &own) };
        Self { after: self.after.at_least(raise), raise: self.raise.union(raise), ..self }
    }

    /// Whether both wish for the same, whatever their resizes and permitted raises.
    pub(crate) fn wishes_the_same(&self, other: &Self) -> bool {
        let Self { before, after, permitted, .. } = *other;
        Self { before, after, permitted, ..*self } == *other
    }

    pub fn untouched(size: Size) -> Self {
        Self {
            original: size,
            last_good: size,
            baseline: size,
            raise: Size::default(),
            before: size,
            after: size,
            permitted: Size::default(),
            pinned: false,
            added: AddedRequests::default(),
            health_before_change: None,
        }
    }
}
