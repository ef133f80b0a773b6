//! The key of a profile and of a size.

use derive_more::Display;
use headroom_model::{ContainerName, Name};

/// One container of some of a workload's replicas: `app`, `app@m7g.large` or `app#0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{container}{replicas}")]
pub struct Slot {
    pub container: ContainerName,
    pub replicas: Replicas,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Replicas {
    #[display("")]
    All,
    /// A DaemonSet's pods on nodes of this class.
    #[display("@{_0}")]
    OnNodes(Name),
    /// One pod of a StatefulSet.
    #[display("#{_0}")]
    Ordinal(u16),
}

impl Slot {
    pub fn new(container: &str, node_class: Option<&str>, ordinal: Option<u16>) -> Self {
        let on_nodes = node_class.map(|class| Replicas::OnNodes(class.into()));
        let replicas = on_nodes.or(ordinal.map(Replicas::Ordinal)).unwrap_or(Replicas::All);
        Self { container: container.into(), replicas }
    }

    /// Returns the slot for the container in all replicas.
    pub fn all(container: impl Into<ContainerName>) -> Self {
        Self { container: container.into(), replicas: Replicas::All }
    }

    pub fn node_class(&self) -> Option<&str> {
        if let Replicas::OnNodes(class) = &self.replicas { Some(class) } else { None }
    }

    pub const fn ordinal(&self) -> Option<u16> {
        if let Replicas::Ordinal(ordinal) = self.replicas { Some(ordinal) } else { None }
    }

    /// Returns the slot that an ordinal shares with the others. Any other slot is shared already.
    pub(crate) fn shared(&self) -> Self {
        self.ordinal().map_or_else(|| self.clone(), |_| Self::all(self.container.clone()))
    }
}
