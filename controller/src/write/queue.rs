//! When to write what: requests coalesce, one object has one write at a time, and failures back off.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use headroom_model::Timestamp;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_mins(1);

pub(super) struct WorkQueue<K> {
    items: BTreeMap<K, Item>,
    /// Those that are due at some time and are not being written.
    waiting: BTreeSet<(Timestamp, K)>,
}

#[derive(Default)]
struct Item {
    due: Option<Timestamp>,
    writing: bool,
    failures: u32,
}

impl<K: Clone + Ord> WorkQueue<K> {
    pub(super) const fn new() -> Self {
        Self { items: BTreeMap::new(), waiting: BTreeSet::new() }
    }

    /// Asks for a write at `at`. The earliest request wins, but none cuts a back-off short.
    pub(super) fn request(&mut self, key: K, at: Timestamp) {
        let item = self.items.entry(key.clone()).or_default();
        if item.due.is_some_and(|due| due <= at || item.failures > 0) {
            return;
        }
        if let Some(later) = item.due.replace(at) {
            self.waiting.remove(&(later, key.clone()));
        }
        if !item.writing {
            self.waiting.insert((at, key));
        }
    }

    pub(super) fn is_failing(&self, key: &K) -> bool {
        self.items.get(key).is_some_and(|item| item.failures > 0)
    }

    pub(super) fn next_due(&self) -> Option<Timestamp> {
        self.waiting.first().map(|&(due, _)| due)
    }

    /// Takes the first that is waiting, due or not. It must be answered with [`Self::finish`].
    pub(super) fn begin(&mut self) -> Option<K> {
        let (_, key) = self.waiting.pop_first()?;
        let item = self.items.entry(key.clone()).or_default();
        (item.due, item.writing) = (None, true);
        Some(key)
    }

    /// Ends a write, and returns whether nothing is left to write for this key.
    pub(super) fn finish(&mut self, key: K, succeeded: bool, now: Timestamp) -> bool {
        let Some(mut item) = self.items.remove(&key) else { return true };
        if succeeded {
            item.failures = 0;
        } else {
            item.due = Some(now + LONGEST_RETRY.min(FIRST_RETRY * (1 << item.failures.min(16))));
            item.failures += 1;
        }
        let Some(due) = item.due else { return true };
        self.waiting.insert((due, key.clone()));
        self.items.insert(key, Item { writing: false, ..item });
        false
    }

    /// Makes everything due at `now`, back-off or not.
    pub(super) fn hurry(&mut self, now: Timestamp) {
        let hurried = |due: Timestamp| due.min(now);
        self.items.values_mut().for_each(|item| item.due = item.due.map(hurried));
        let waiting = std::mem::take(&mut self.waiting).into_iter();
        self.waiting = waiting.map(|(due, key)| (hurried(due), key)).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn at(seconds: u64) -> Timestamp {
        Timestamp::from_unix_seconds(seconds)
    }

    #[test]
    fn many_requests_make_one_write_at_the_earliest_time() {
        let mut queue = WorkQueue::new();
        for (key, seconds) in [("a", 9), ("b", 5), ("a", 3), ("a", 7)] {
            queue.request(key, at(seconds));
        }
        assert_eq!(queue.next_due(), Some(at(3)));
        assert_eq!([(); 3].map(|()| queue.begin()), [Some("a"), Some("b"), None]);
    }

    #[test]
    fn a_request_during_a_write_makes_another_write_after_it() {
        let mut queue = WorkQueue::new();
        queue.request("a", at(1));
        queue.begin();
        queue.request("a", at(2));
        assert_eq!(queue.begin(), None);
        assert!(!queue.finish("a", true, at(3)));
        assert_eq!(queue.begin(), Some("a"));
        assert!(queue.finish("a", true, at(4)));
        assert!(queue.items.is_empty());
    }

    #[test]
    fn a_failing_write_is_retried_ever_more_slowly_however_often_it_is_requested() {
        let mut queue = WorkQueue::new();
        queue.request("a", at(0));
        let waits = [(); 40].map(|()| {
            queue.begin().unwrap();
            queue.finish("a", false, at(100));
            queue.request("a", at(0));
            queue.next_due().unwrap().since(at(100))
        });
        assert_eq!(waits[..3], [250, 500, 1000].map(Duration::from_millis));
        assert_eq!(waits[39], LONGEST_RETRY);
        queue.hurry(at(100));
        assert_eq!(queue.next_due(), Some(at(100)));
    }
}
