//! The part that a container plays in its pod, and so in the pod's total size.

use headroom_model::{Allotment, Amount, Capacity, Size};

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

/// Returns the requests that a node reserves for a pod with these containers, less its overhead.
pub fn reserved(containers: &[(Role, Size)]) -> Capacity {
    fn request<A: Amount>(containers: &[(Role, Size)]) -> A {
        let shared = containers.iter().find(|(role, _)| *role == Role::Pod);
        let roles = containers.iter().map(|&(role, _)| role);
        let total = containers_total::<A>(&roles, |index| containers[index].1).request;
        total.max(shared.and_then(|(_, size)| A::of(size).request)).unwrap_or_default()
    }
    Capacity { cpu: request(containers), memory: request(containers) }
}

/// Returns the sum of a pod's containers and sidecars or, if larger, any init container plus the
/// sidecars that run beside it. `size_of` takes an index into `roles`.
pub(crate) fn containers_total<A: Amount>(
    roles: &(impl Iterator<Item = Role> + Clone),
    size_of: impl Fn(usize) -> Size,
) -> Allotment<A> {
    let roles = || roles.clone().enumerate();
    let add = |sum, (index, _)| combine(sum, A::of(&size_of(index)), A::add);
    let inits = roles().filter_map(|(index, role)| {
        let Role::Init { after_sidecars } = role else { return None };
        let sidecars = roles().filter(|&(_, role)| role == Role::Sidecar);
        Some(sidecars.take(after_sidecars.into()).fold(A::of(&size_of(index)), add))
    });
    let lasting = roles().filter(|(_, role)| role.lasts()).fold(Allotment::default(), add);
    inits.fold(lasting, |most, init| combine(most, init, A::max))
}

/// Combines each value with `by`. A value that only one side sets is kept.
fn combine<A: Amount>(one: Allotment<A>, other: Allotment<A>, by: fn(A, A) -> A) -> Allotment<A> {
    let value = |one: Option<A>, other| one.into_iter().chain(other).reduce(by);
    Allotment { request: value(one.request, other.request), limit: value(one.limit, other.limit) }
}
