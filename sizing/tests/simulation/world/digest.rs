//! A hash of every write, Event and status. A change that only moves or renames code keeps it.

use std::{
    env,
    hash::{DefaultHasher, Hash, Hasher},
};

use headroom_model::Timestamp;
use headroom_sizing::outcome::Effect;

/// Empty unless `HEADROOM_DIGEST` is set, since it slows a run.
pub(crate) struct Digest(Option<DefaultHasher>);

impl Default for Digest {
    fn default() -> Self {
        Self(env::var_os("HEADROOM_DIGEST").map(|_| DefaultHasher::new()))
    }
}

impl Digest {
    pub(super) fn add(&mut self, effect: &Effect, now: Timestamp) {
        let Some(hasher) = &mut self.0 else { return };
        let text = match effect {
            Effect::Write(write) => format!("{write:?}"),
            Effect::Evict(pod) => format!("{pod:?}"),
            Effect::Notify(notice) => format!("{} {} {notice}", notice.pod.name, notice.reason()),
            Effect::Publish(status) => format!("{status:?}"),
            _ => return,
        };
        (now.unix_millis(), text).hash(hasher);
    }

    pub(crate) fn value(&self) -> u64 {
        self.0.as_ref().map_or(0, Hasher::finish)
    }
}
