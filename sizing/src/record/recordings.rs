//! A workload's latest recordings: the minute before harm, and what was done about it.

use std::{sync::Arc, time::Duration};

use headroom_model::{ContainerName, Harm, Name, Resource, Samples, Size, Timestamp};

/// Kills have places of their own, so that lasting throttling does not push them out.
const KILLS_KEPT: usize = 3;
const OTHERS_KEPT: usize = 2;
const KEPT_FOR: Duration = Duration::from_hours(7 * 24);
/// A recording keeps its place for at least this long, which bounds the writes of a storm. For as
/// long, what is done to its container counts as the answer to it.
const OPEN_FOR: Duration = Duration::from_mins(10);
/// The same harm to the same container at the same size tells nothing new for this long.
const REPEAT_AFTER: Duration = Duration::from_hours(1);
/// In bytes. The API server's refusals can be long.
const LONGEST_MESSAGE: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recording {
    /// When the harm began, which is in the last of the samples.
    pub at: Timestamp,
    pub pod: Name,
    pub container: ContainerName,
    pub harm: Harm,
    /// What the agent measured, in words.
    pub evidence: Name,
    /// The container's size at the time.
    pub size: Size,
    pub samples: Samples,
    pub decision: Option<Decision>,
}

/// What was done about the harm, in the words of the Event that says so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub at: Timestamp,
    pub reason: Name,
    pub message: Name,
    pub phase: DecisionPhase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DecisionPhase {
    /// The size stays as it is.
    Declined,
    Requested,
    /// The kernel showed the new size then.
    Confirmed(Timestamp),
}

impl Decision {
    pub(crate) fn new(reason: &str, message: &str, phase: DecisionPhase, at: Timestamp) -> Self {
        let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].into();
        Self { at, reason: reason.into(), message, phase }
    }

    pub const fn confirmed_at(&self) -> Option<Timestamp> {
        if let DecisionPhase::Confirmed(at) = self.phase { Some(at) } else { None }
    }
}

impl Recording {
    pub(crate) fn phase(&self) -> Option<DecisionPhase> {
        self.decision.as_ref().map(|decision| decision.phase)
    }

    fn is_kill(&self) -> bool {
        self.harm == Harm::OomKill
    }

    fn repeats(&self, other: &Self) -> bool {
        let is_same_size = match self.harm.resource() {
            Resource::Cpu => self.size.cpu == other.size.cpu,
            Resource::Memory => self.size.memory == other.size.memory,
        };
        (&self.container, self.harm) == (&other.container, other.harm)
            && is_same_size
            && self.at.max(other.at).since(self.at.min(other.at)) < REPEAT_AFTER
    }
}

/// Oldest first. Clones share them.
#[derive(Clone, Debug, Default, PartialEq, Eq, derive_more::Deref)]
#[deref(forward)]
pub struct Recordings(Arc<[Recording]>);

impl Recordings {
    pub const MOST: usize = KILLS_KEPT + OTHERS_KEPT;

    /// Keeps a recording, unless it repeats one or all its places are newly taken.
    pub(crate) fn add(&mut self, new: Recording) {
        if self.iter().any(|kept| kept.repeats(&new)) {
            return;
        }
        let is_peer = |kept: &&Recording| kept.is_kill() == new.is_kill();
        let most = if new.is_kill() { KILLS_KEPT } else { OTHERS_KEPT };
        let oldest =
            self.iter().find(is_peer).filter(|_| self.iter().filter(is_peer).count() >= most);
        if oldest.is_none_or(|oldest| new.at.since(oldest.at) >= OPEN_FOR) {
            *self =
                self.iter().filter(|&kept| Some(kept) != oldest).cloned().chain([new]).collect();
        }
    }

    /// Takes another replica's recordings, and adds those of its own that they lack.
    pub(crate) fn merge(&mut self, stored: Self) {
        let own = std::mem::replace(self, stored);
        for own in own.iter() {
            self.edit(|kept| {
                let is_further =
                    kept.repeats(own) && kept.pod == own.pod && kept.phase() < own.phase();
                own.decision.clone().filter(|_| is_further)
            });
            self.add(own.clone());
        }
    }

    /// Gives this container's open recordings the decision that `decide` returns, if any.
    pub(crate) fn decide(
        &mut self,
        (pod, container): (&str, &ContainerName),
        now: Timestamp,
        decide: impl Fn(&Recording) -> Option<Decision>,
    ) {
        self.edit(|kept| {
            let is_open =
                kept.pod == pod && kept.container == *container && now.since(kept.at) < OPEN_FOR;
            is_open.then(|| decide(kept))?
        });
    }

    pub(crate) fn expire(&mut self, now: Timestamp) {
        if self.first().is_some_and(|oldest| now.since(oldest.at) >= KEPT_FOR) {
            *self = self.iter().filter(|kept| now.since(kept.at) < KEPT_FOR).cloned().collect();
        }
    }

    fn edit(&mut self, decide: impl Fn(&Recording) -> Option<Decision>) {
        for index in 0..self.len() {
            if let Some(decision) = decide(&self[index]) {
                Arc::make_mut(&mut self.0)[index].decision = Some(decision);
            }
        }
    }
}

/// Keeps the latest [`Recordings::MOST`].
impl FromIterator<Recording> for Recordings {
    fn from_iter<I: IntoIterator<Item = Recording>>(recordings: I) -> Self {
        let mut all = Vec::from_iter(recordings);
        all.sort_by_key(|recording| recording.at);
        Self(all.split_off(all.len().saturating_sub(Self::MOST)).into())
    }
}
