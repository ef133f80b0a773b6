//! The raises that a container's undo record permits ahead of need.

use headroom_model::{Allotment, Harm, Size};

use super::Container;
use crate::{
    settings::{Reaction, Settings},
    state::{Sizable, ceiling},
};

impl Container {
    /// Returns the most that the guard may give of each value that the container has.
    pub(super) fn permitted(&self, settings: &Settings) -> Size {
        // Without `managedFields`, nothing would tell such a raise from the user's own.
        if self.facts.own_values.is_none()
            || !self.facts.role.lasts()
            || !settings.mode.sizes_pods()
            || settings.container(&self.facts.name).excluded
        {
            return Size::default();
        }
        Size { cpu: self.permitted_of(settings), memory: self.permitted_of(settings) }
    }

    fn permitted_of<A: Sizable>(&self, settings: &Settings) -> Allotment<A> {
        let settings = settings.container(&self.facts.name);
        let grows = |harm: Harm| {
            harm.resource() == A::RESOURCE && settings.reaction(harm) == Reaction::Grow
        };
        if !Harm::ALL.into_iter().any(grows) {
            return Allotment::default();
        }
        let most = ceiling(A::of(&self.record.original), A::tuning(&settings.tuning));
        A::of(&self.facts.spec).merge(most, |_, most| most)
    }
}
