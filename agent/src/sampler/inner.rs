//! The cgroup that crun adds inside a container's, with a second copy of the limits.
//!
//! A container may make one of the same name, with limits of its own. Those say nothing about its
//! size, so the two are told apart by what they hold.

use headroom_model::{Amount, Bytes, Limits, Millicores};

use crate::cgroup::{Cgroup, Settings};

#[derive(Debug)]
pub(super) struct Inner {
    pub id: u64,
    pub cgroup: Cgroup,
    /// Once true it stays so, because a resize reaches the two levels at different moments.
    has_been_a_copy: bool,
    is_the_runtimes: bool,
}

impl Inner {
    pub(super) fn new(id: u64, cgroup: Cgroup) -> Self {
        Self { id, cgroup, has_been_a_copy: false, is_the_runtimes: false }
    }

    /// Its settings as last read, if they count as the container's. They also do where the `outer`
    /// level has no limit to compare them with.
    pub(super) fn settings_within(&mut self, outer: Limits) -> Option<Settings> {
        let own = self.cgroup.settings().limits();
        let repeated = [repeats::<Millicores>(own, outer), repeats::<Bytes>(own, outer)];
        self.has_been_a_copy |= repeated.contains(&Some(true));
        self.is_the_runtimes = self.has_been_a_copy || repeated == [None, None];
        self.is_the_runtimes.then(|| self.cgroup.settings())
    }

    pub(super) fn of_the_runtime(&mut self) -> Option<&mut Cgroup> {
        self.is_the_runtimes.then_some(&mut self.cgroup)
    }
}

/// `None` if there is nothing to repeat. systemd rounds the outer quota up.
fn repeats<A: Amount>(inner: Limits, outer: Limits) -> Option<bool> {
    let amount = |limits| A::enforced(&limits)?.amount().map(A::get);
    let outer = amount(outer)?;
    Some(amount(inner).is_some_and(|inner| inner.abs_diff(outer) < A::LIMIT_STEP.get()))
}
