//! A sorted map for the one or two containers of a pod.

use std::{borrow::Borrow, collections::BTreeMap, fmt, iter, ops::Index, slice, sync::Arc};

/// A sorted map with no spare capacity, whose clones share storage until one is changed. A
/// `BTreeMap` allocates room for eleven entries even when it has one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SmallMap<K, V>(Arc<[(K, V)]>);

type Iter<'a, K, V> = iter::Map<slice::Iter<'a, (K, V)>, fn(&(K, V)) -> (&K, &V)>;

impl<K, V> SmallMap<K, V> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a clone uses the same storage.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn iter(&self) -> Iter<'_, K, V> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &K> + Clone {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> + Clone {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        Some(&self.0[self.position(key)?].1)
    }

    fn position<Q: Ord + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        self.0.binary_search_by(|(other, _)| other.borrow().cmp(key)).ok()
    }
}

impl<K: Clone + Ord, V: Clone> SmallMap<K, V> {
    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let position = self.position(key)?;
        Some(&mut Arc::make_mut(&mut self.0)[position].1)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        Arc::make_mut(&mut self.0).iter_mut().map(|(key, value)| (&*key, value))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.iter_mut().map(|(_, value)| value)
    }

    pub fn insert(&mut self, key: K, value: V) {
        *self = self.0.iter().cloned().chain([(key, value)]).collect();
    }

    pub fn retain(&mut self, keep: impl Fn(&K, &V) -> bool) {
        self.0 = self.0.iter().filter(|(key, value)| keep(key, value)).cloned().collect();
    }
}

impl<K, V> Default for SmallMap<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

/// Collects entries into a map. Of two entries with one key, the later one is kept.
impl<K: Ord, V> FromIterator<(K, V)> for SmallMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(BTreeMap::from_iter(entries).into_iter().collect())
    }
}

impl<K: Ord, V, const N: usize> From<[(K, V); N]> for SmallMap<K, V> {
    fn from(entries: [(K, V); N]) -> Self {
        entries.into_iter().collect()
    }
}

impl<'a, K, V> IntoIterator for &'a SmallMap<K, V> {
    type Item = (&'a K, &'a V);
    type IntoIter = Iter<'a, K, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<K: Borrow<Q>, Q: Ord + ?Sized, V> Index<&Q> for SmallMap<K, V> {
    type Output = V;

    fn index(&self, key: &Q) -> &V {
        self.get(key).expect("the map has no such key")
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for SmallMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_acts_as_a_btree_map_and_never_changes_a_clone(
            first in prop::collection::vec((0..8_u8, any::<u8>()), 0..8),
            (key, value, dropped, edited) in (0..8_u8, any::<u8>(), 0..8_u8, 0..8_u8),
        ) {
            let mut ours: SmallMap<_, _> = first.iter().copied().collect();
            let mut theirs: BTreeMap<_, _> = first.into_iter().collect();
            let clones = (ours.clone(), theirs.clone());
            prop_assert_eq!(
                ours.get_mut(&edited).map(std::mem::take),
                theirs.get_mut(&edited).map(std::mem::take)
            );
            ours.insert(key, value);
            theirs.insert(key, value);
            ours.retain(|&key, _| key != dropped);
            theirs.retain(|&key, _| key != dropped);
            prop_assert!(ours.iter().eq(&theirs));
            prop_assert!(clones.0.iter().eq(&clones.1));
        }
    }
}
