//! Classifies a cgroup by its name, going by what all drivers and runtimes have in common.

use headroom_model::{ContainerId, PodUid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Pods,
    /// Also containers outside pods, and systemd's services and scopes.
    Host,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// Of interest only for what may be below it.
    Branch,
    Pod(PodUid),
    Container(ContainerId),
    /// A pod's container that is not in the pod's cgroup. A runtime with the cgroupfs driver makes
    /// one below its own cgroup when the kubelet has the systemd driver.
    Stray(PodUid, ContainerId),
    /// A container outside any pod, or a systemd unit, which has no ID.
    Standalone(Option<ContainerId>),
    /// The level that crun adds inside a container's scope, with a second copy of the limits.
    Inner,
    /// A Kata virtual machine. The host cannot see the containers in it.
    Sandbox,
}

impl Role {
    /// The role of the directory `name` inside this one, or `None` if it is to be left alone.
    pub fn child(&self, own_name: &str, name: &str, scope: Scope) -> Option<Self> {
        match self {
            Self::Branch => Self::below_branch(name, scope),
            Self::Pod(_) if name.starts_with("kata_") => Some(Self::Sandbox),
            Self::Pod(_) => container_id(name).map(Self::Container),
            Self::Container(_) | Self::Standalone(Some(_)) => {
                // Under CRI-O an annotation can rename it.
                let renamed = own_name.starts_with("crio-") && !name.starts_with("exec");
                (name == "container" || renamed).then_some(Self::Inner)
            }
            Self::Standalone(None) => stray(name),
            Self::Stray(..) | Self::Inner | Self::Sandbox => None,
        }
    }

    fn below_branch(name: &str, scope: Scope) -> Option<Self> {
        if let Some(stray) = stray(name) {
            return Some(stray);
        }
        if let Some(uid) = pod_uid(name) {
            return Some(Self::Pod(uid));
        }
        if let Some(id) = container_id(name) {
            // Pods inside it would belong to another cluster.
            return (scope == Scope::Host).then_some(Self::Standalone(Some(id)));
        }
        let is_unit = matches!(name.rsplit_once('.'), Some((_, "service" | "scope")));
        let manages_units = name.starts_with("user@");
        match scope {
            _ if name.contains("conmon") => None,
            Scope::Host if is_unit && !manages_units => Some(Self::Standalone(None)),
            _ => Some(Self::Branch),
        }
    }
}

/// `…-podUID.slice:RUNTIME:ID`, which is meant for systemd and was taken for a directory's name.
fn stray(name: &str) -> Option<Role> {
    let (slice, rest) = name.split_once(':')?;
    let (runtime, id) = rest.split_once(':')?;
    let role = Role::Stray(pod_uid(slice)?, container_id(id)?);
    (!runtime.ends_with("conmon")).then_some(role)
}

/// `podUID` or `…-podUID.slice`, where systemd has underscores for the dashes.
fn pod_uid(name: &str) -> Option<PodUid> {
    let (prefix, uid) = name.strip_suffix(".slice").unwrap_or(name).rsplit_once("pod")?;
    let mut digits = uid.bytes().filter(|byte| !b"-_".contains(byte));
    let is_uid = digits.clone().count() == 32 && digits.all(|byte| byte.is_ascii_hexdigit());
    let starts_word = prefix.is_empty() || prefix.ends_with('-');
    (is_uid && uid.len() <= 36 && starts_word).then(|| uid.replace('_', "-").into())
}

/// `ID`, `RUNTIME-ID` or `RUNTIME-ID.scope`, but not the monitor that runs beside a container.
fn container_id(name: &str) -> Option<ContainerId> {
    let stem = name.strip_suffix(".scope").unwrap_or(name);
    let (runtime, id) = stem.rsplit_once('-').unwrap_or(("", stem));
    let is_id = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_id && !runtime.ends_with("conmon")).then(|| id.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_that_only_look_like_a_pods_are_not() {
        let hash = "ab".repeat(16);
        for name in ["kubepods", "kubepods.slice", "podruntime", "pod12", &format!("tripod{hash}")]
        {
            assert_eq!(pod_uid(name), None, "{name}");
        }
    }

    proptest! {
        #[test]
        fn whatever_is_taken_for_a_name_is_plain_text(
            name in "\\PC{0,3}(pod|-)[0-9a-f_é-]{30,66}(\\.slice|\\.scope)?"
        ) {
            let found = [pod_uid(&name).map(|uid| uid.to_string()), container_id(&name).map(|id| id.to_string())];
            for text in found.into_iter().flatten() {
                prop_assert!(text.chars().all(|letter| letter.is_ascii_hexdigit() || letter == '-'));
            }
        }
    }
}
