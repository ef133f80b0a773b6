//! Names, each with its own type so that one cannot be passed for another.

use std::{
    borrow::Borrow,
    collections::HashSet,
    sync::{LazyLock, Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};

/// Shared text that takes one word, where an `Arc<str>` takes two. A controller holds millions.
pub type Name = arcstr::ArcStr;

/// Returns the one copy of a name that many objects repeat.
pub fn intern(name: &str) -> Name {
    static NAMES: LazyLock<Mutex<Names>> = LazyLock::new(Mutex::default);
    NAMES.lock().unwrap_or_else(PoisonError::into_inner).get(name)
}

#[derive(Default)]
struct Names(HashSet<Name>);

impl Names {
    fn get(&mut self, name: &str) -> Name {
        if let Some(known) = self.0.get(name) {
            return known.clone();
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|name| Name::strong_count(name) > Some(1));
            // So that as many new names pay for the next pass.
            self.0.reserve(self.0.len());
        }
        let name = Name::from(name);
        self.0.insert(name.clone());
        name
    }
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $keep:path) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, derive_more::Display)]
        #[serde(from = "String")]
        pub struct $name(Name);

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
    PodUid, Name::from
}
name! {
    /// The runtime's ID for one run of a container, without `containerd://`. A restart changes it.
    ContainerId, Name::from
}
name! {
    /// A container's name in the pod's spec, which outlives restarts.
    ContainerName, intern
}
name!(Namespace, intern);
name!(NodeName, intern);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_shared_while_it_is_used_and_forgotten_afterwards() {
        let mut names = Names::default();
        let kept = names.get("kept");
        (0..10_000).for_each(|number| drop(names.get(&number.to_string())));
        assert!(Name::ptr_eq(&kept, &names.get("kept")));
        assert!(names.0.capacity() < 16);
    }
}
