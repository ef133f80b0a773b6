//! The part that a container plays in its pod.

/// The name under which a pod's own resources count as one more container. No container can have it.
pub const POD_LEVEL: &str = "_pod";

/// Pods list their containers in this order of roles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    #[default]
    App,
    /// A native sidecar, which is listed under `initContainers`.
    Sidecar,
    /// Any other init container. The node reserves its requests for the pod's whole life.
    Init {
        /// How many native sidecars are listed before it, and so run beside it.
        after_sidecars: u8,
    },
    /// No container, but the pod-level resources that all of them share.
    Pod,
}

impl Role {
    /// Whether it is a container that runs for as long as its pod.
    pub const fn lasts(self) -> bool {
        matches!(self, Self::App | Self::Sidecar)
    }

    pub const fn is_init(self) -> bool {
        matches!(self, Self::Init { .. })
    }

    /// The list in a pod's spec that has such containers.
    pub const fn list(self) -> Option<&'static str> {
        match self {
            Self::App => Some("containers"),
            Self::Sidecar | Self::Init { .. } => Some("initContainers"),
            Self::Pod => None,
        }
    }
}
