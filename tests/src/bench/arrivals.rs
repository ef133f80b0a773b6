//! The events that have reached the controller, from its log, and so by the node's clock.

use std::time::SystemTime;

use anyhow::Result;
use headroom_model::Harm;
use serde::Deserialize;

use super::{Bench, cast::Actor};
use crate::install;

#[derive(Deserialize)]
pub(super) struct Arrival {
    timestamp: jiff::Timestamp,
    pod_uid: String,
    harm: String,
    pub container_id: Option<String>,
}

impl Arrival {
    pub(super) fn at(&self) -> SystemTime {
        self.timestamp.into()
    }

    pub(super) fn is_about(&self, actor: &Actor) -> bool {
        self.pod_uid == actor.uid
    }

    pub(super) fn is(&self, harm: Harm) -> bool {
        self.harm == harm.name()
    }
}

impl Bench {
    /// Oldest first.
    pub(super) fn arrivals(&self) -> Result<Vec<Arrival>> {
        let log = install::leaders_log(&self.kubectl)?;
        Ok(log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }
}
