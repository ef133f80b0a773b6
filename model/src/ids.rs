//! Names, each with its own type so that one cannot be passed for another.

use std::{
    borrow::Borrow,
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
};

use serde::{Deserialize, Serialize};
use weak_table::WeakHashSet;

/// Returns the one copy of a name that many objects repeat.
pub fn intern(name: &str) -> Arc<str> {
    static NAMES: LazyLock<Mutex<WeakHashSet<Weak<str>>>> = LazyLock::new(Mutex::default);
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names.get(name).unwrap_or_else(|| {
        let name = Arc::from(name);
        names.insert(Arc::clone(&name));
        name
    })
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $keep:path) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, derive_more::Display)]
        #[serde(from = "String")]
        pub struct $name(Arc<str>);

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self($keep(name))
            }
        }

        impl From<String> for $name {
            fn from(name: String) -> Self {
                name.as_str().into()
            }
        }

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
    PodUid, Arc::from
}
name! {
    /// The runtime's ID for one run of a container, without `containerd://`. A restart changes it.
    ContainerId, Arc::from
}
name! {
    /// A container's name in the pod's spec, which outlives restarts.
    ContainerName, intern
}
name!(Namespace, intern);
name!(NodeName, intern);
