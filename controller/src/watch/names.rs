//! The names of one kind's objects, so that a new list shows what was deleted meanwhile, and a
//! census shows whether the watch is behind.

use foldhash::HashSet;
use headroom_api::native::{self, ObjectKey};
use headroom_sizing::facts::Version;
use kube::{Resource, runtime::watcher::Event};

use super::census::Census;
use crate::index::Change;

#[derive(Default)]
pub(super) struct KnownNames {
    known: HashSet<ObjectKey>,
    /// Known, and not yet seen in the list that is being read.
    missing: HashSet<ObjectKey>,
    newest: Version,
    pub(super) is_listing: bool,
    round: Option<Round>,
}

/// What the watch has yet to show, to be current as of the round's start.
#[derive(Default)]
struct Round {
    number: u64,
    /// `None` until the census is in.
    newest: Option<Version>,
    /// Known at the start, and not in the census.
    deleted: HashSet<ObjectKey>,
}

impl KnownNames {
    pub(super) fn before_the_first_list() -> Self {
        let round = Round { newest: Some(Version::default()), ..Round::default() };
        Self { is_listing: true, round: Some(round), ..Self::default() }
    }

    pub(super) fn begin_round(&mut self, number: u64) {
        let deleted = self.known.union(&self.missing).cloned().collect();
        self.round = Some(Round { number, newest: None, deleted });
    }

    pub(super) fn compare_with(&mut self, census: &Census) {
        if let Some(round) = &mut self.round {
            round.deleted.retain(|key| !census.keys.contains(key));
            round.newest = Some(census.newest);
        }
    }

    /// Returns the round's number, once. A watch is in order, so its newest version vouches for
    /// all older ones.
    pub(super) fn end_round(&mut self) -> Option<u64> {
        let is_over = |round: &mut Round| {
            !self.is_listing
                && round.deleted.is_empty()
                && round.newest.is_some_and(|newest| newest <= self.newest)
        };
        self.round.take_if(is_over).map(|round| round.number)
    }

    pub(super) fn apply<K: Resource>(
        &mut self,
        event: Event<K>,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change,
    ) -> Vec<Change> {
        self.is_listing = matches!(event, Event::Init | Event::InitApply(_));
        let gone = match event {
            Event::Init => {
                self.missing.extend(self.known.drain());
                return Vec::new();
            }
            Event::Apply(object) | Event::InitApply(object) => {
                let key = ObjectKey::of(&object);
                self.newest = self.newest.max(native::version(&object));
                self.missing.remove(&key);
                self.known.insert(key.clone());
                return vec![reduce(key, Some(object))];
            }
            Event::Delete(object) => {
                self.newest = self.newest.max(native::version(&object));
                let key = ObjectKey::of(&object);
                self.known.remove(&key);
                vec![key]
            }
            Event::InitDone => {
                // The census's newest object may be gone by now, and no watch would show it. And
                // one that was made again under its name shows no deletion.
                if let Some(round) = self.round.as_mut().filter(|round| round.newest.is_some()) {
                    (round.newest, round.deleted) = (Some(self.newest), HashSet::default());
                }
                std::mem::take(&mut self.missing).into_iter().collect()
            }
        };
        let forget = |key| {
            self.round.iter_mut().for_each(|round| _ = round.deleted.remove(&key));
            reduce(key, None)
        };
        gone.into_iter().map(forget).collect()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;
    use kube::api::ObjectMeta;

    use super::*;

    fn node(name: &str, version: u64) -> Node {
        let (name, resource_version) = (Some(name.into()), Some(version.to_string()));
        Node {
            metadata: ObjectMeta { name, resource_version, ..<_>::default() },
            ..Node::default()
        }
    }

    fn listed(name: &str) -> Event<Node> {
        Event::InitApply(node(name, 1))
    }

    fn story(names: &mut KnownNames, events: impl IntoIterator<Item = Event<Node>>) -> Vec<String> {
        let reduce = |key: ObjectKey, node: Option<Node>| {
            Change::Node(key.name.as_str().into(), node.as_ref().map(native::node))
        };
        let mut told = Vec::new();
        for event in events {
            told.extend(names.apply(event, reduce).into_iter().map(|change| match change {
                Change::Node(name, Some(_)) => format!("+{name}"),
                Change::Node(name, None) => format!("-{name}"),
                _ => panic!("only nodes are watched"),
            }));
            told.extend(names.end_round().map(|round| format!("round {round}")));
        }
        told
    }

    fn three_nodes() -> KnownNames {
        let mut names = KnownNames::before_the_first_list();
        let first = [Event::Init, listed("a"), listed("b"), listed("c"), Event::InitDone];
        assert_eq!(story(&mut names, first), ["+a", "+b", "+c", "round 0"]);
        names
    }

    #[test]
    fn a_new_list_shows_deletions_but_only_once_it_is_complete() {
        let mut names = three_nodes();
        let broken_off = [Event::Init, listed("a"), Event::Init];
        assert_eq!(story(&mut names, broken_off), ["+a"]);
        let whole = [listed("b"), listed("c"), Event::InitDone];
        assert_eq!(story(&mut names, whole), ["+b", "+c", "-a"]);
    }

    #[test]
    fn a_round_lets_changes_pass_and_ends_once_the_watch_has_shown_all_that_the_census_did() {
        let mut names = three_nodes();
        names.begin_round(1);
        assert_eq!(story(&mut names, [Event::Apply(node("a", 2))]), ["+a"]);
        let keys = ["a", "b"].map(|name| ObjectKey::of(&node(name, 0))).into_iter().collect();
        names.compare_with(&Census { keys, newest: Version(3) });
        assert_eq!(names.end_round(), None);
        let late = [Event::Apply(node("b", 3)), Event::Delete(node("c", 4))];
        assert_eq!(story(&mut names, late), ["+b", "-c", "round 1"]);
    }
}
