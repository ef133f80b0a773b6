//! Names, each with its own type so that one cannot be passed for another.

use std::{borrow::Borrow, sync::Arc};

use serde::{Deserialize, Serialize};

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, derive_more::Display, derive_more::From)]
        #[from(&str, String)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }
    };
}

name! {
    /// A pod's UID as the API writes it, with dashes. A static pod's cgroup has a bare hash.
    PodUid
}
name! {
    /// The runtime's ID for one run of a container, without `containerd://`. A restart changes it.
    ContainerId
}
name! {
    /// A container's name in the pod's spec, which outlives restarts.
    ContainerName
}
name!(Namespace);
name!(NodeName);
