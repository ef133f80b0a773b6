//! Lets a workload's pods share their undo records, which are large and nearly always alike.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use super::Pod;
use crate::facts::StoredRecord;

/// A value that is copied when it is changed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shared<T>(Arc<T>);

impl<T: PartialEq> Shared<T> {
    pub(super) fn new(value: T) -> Self {
        Self(Arc::new(value))
    }

    /// Gives up its own copy if the other is equal.
    pub(super) fn share(&mut self, other: &Self) {
        if self.0 == other.0 {
            self.0 = Arc::clone(&other.0);
        }
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

impl Pod {
    pub(crate) fn shares_its_records(&self) -> bool {
        self.containers.iter().all(|container| Arc::strong_count(&container.record.0) > 1)
            && self.facts.record.found().is_none_or(|stored| stored.containers.is_shared())
    }

    pub(crate) fn share_records(&mut self, sibling: &Self) {
        for (own, other) in self.containers.iter_mut().zip(&sibling.containers) {
            own.record.share(&other.record);
            if let (Some(own), Some(other)) = (&mut own.untrusted, &other.untrusted) {
                own.share(other);
            }
        }
        if let (StoredRecord::Found(own), Some(other)) =
            (&mut self.facts.record, sibling.facts.record.found())
            && own.containers == other.containers
        {
            own.containers = other.containers.clone();
        }
    }
}
