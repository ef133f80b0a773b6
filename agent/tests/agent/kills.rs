use headroom_agent::Finding;
use headroom_model::{Bytes, ContainerId, Evidence, OomScope};
use headroom_testkit::cgroup::{FakeCgroup, id};

use crate::env::TestEnv;

type Kill = (Option<ContainerId>, OomScope, u32);

fn kills(findings: Vec<Finding>) -> Vec<Kill> {
    let kill = |finding: Finding| match finding.evidence {
        Evidence::OomKill { scope, processes } => (finding.subject.container, scope, processes),
        other => panic!("{other}"),
    };
    findings.into_iter().map(kill).collect()
}

fn of_first(scope: OomScope, processes: u32) -> [Kill; 1] {
    [(Some(id(1).into()), scope, processes)]
}

#[test]
fn kills_from_before_the_agent_are_history() {
    let pod = FakeCgroup::pod();
    pod.count_kills(9, 9, 0);
    pod.container(1).count_kills(3, 3, 0);
    assert_eq!(TestEnv::start(&pod.root).wait(50), []);
}

#[test]
fn a_kill_is_one_event_that_says_whose_limit_was_hit() {
    for (own, pods, scope) in
        [(1, 1, OomScope::Container), (0, 1, OomScope::Pod), (0, 0, OomScope::Node)]
    {
        let pod = FakeCgroup::pod();
        let (app, _bystander) = (pod.container(1), pod.container(2));
        let mut env = TestEnv::start(&pod.root);
        app.count_kills(own, 3, 1);
        pod.count_kills(pods, 3, 1);
        assert_eq!(kills(env.wait(5)), of_first(scope, 3));
        assert_eq!(env.wait(50), []);
    }
}

#[test]
fn a_slow_group_kill_that_outlasts_its_cgroup_is_still_one_event() {
    let pod = FakeCgroup::pod();
    let app = pod.container(1);
    let mut env = TestEnv::start(&pod.root);
    let both = |oom, kills, groups| [&app, &pod].map(|group| group.count_kills(oom, kills, groups));
    both(1, 1, 0);
    assert_eq!(kills(env.wait(4)), of_first(OomScope::Container, 1));
    both(2, 4, 1);
    assert_eq!(env.wait(4), []);
    app.remove();
    pod.count_kills(3, 6, 1);
    assert_eq!(env.wait(50), []);
}

#[test]
fn each_worker_killed_while_the_container_lives_is_an_event() {
    let pod = FakeCgroup::pod();
    let app = pod.container(1);
    let mut env = TestEnv::start(&pod.root);
    for count in 1..=100 {
        app.count_kills(count, count, 0);
        pod.count_kills(count, count, 0);
        assert_eq!(kills(env.wait(4)), of_first(OomScope::Container, 1));
    }
}

#[test]
fn a_container_that_is_gone_unseen_is_reported_through_its_pod_with_no_guess() {
    for (local, scope) in [(0, OomScope::Container), (1, OomScope::Pod)] {
        let pod = FakeCgroup::pod();
        pod.write("memory.events.local", "oom 0\noom_kill 0");
        pod.container(1);
        let mut env = TestEnv::start(&pod.root);
        pod.container(2).remove();
        pod.count_kills(1, 2, 1);
        pod.write("memory.events.local", &format!("oom {local}\noom_kill 0"));
        assert_eq!(kills(env.wait(50)), [(None, scope, 2)]);
    }
}

#[test]
fn a_kill_that_reaches_the_two_levels_at_different_readings_counts_once() {
    let pod = FakeCgroup::pod();
    let app = pod.container(1);
    let mut env = TestEnv::start(&pod.root);
    app.count_kills(1, 1, 0);
    assert_eq!(kills(env.wait(5)), of_first(OomScope::Container, 1));
    pod.count_kills(1, 1, 0);
    assert_eq!(env.wait(50), []);
}

#[test]
fn a_kill_at_a_limit_inside_the_container_is_told_from_one_at_its_own() {
    for (runtime, nested) in [("", "worker"), ("", "container"), ("crio-", "worker")] {
        let pod = FakeCgroup::pod();
        let app = pod.child(&format!("{runtime}{}", id(1)));
        let nested = app.child(nested);
        app.limit_memory(512);
        nested.limit_memory(8);
        for group in [&pod, &app, &nested] {
            group.count_hits(0);
        }
        let mut env = TestEnv::start(&pod.root);
        let turns = [
            (&nested, 1, OomScope::Nested),
            (&app, 1, OomScope::Container),
            (&nested, 2, OomScope::Nested),
            (&pod, 1, OomScope::Pod),
        ];
        for (total, (whose, hits, scope)) in (1..).zip(turns) {
            whose.count_hits(hits);
            app.count_kills(total.min(3), total, 0);
            pod.count_kills(total, total, 0);
            let found = env.wait(5);
            assert_eq!(found[0].limits.tightest(), Some(Bytes::mib(512)));
            assert_eq!(kills(found), of_first(scope, 1));
        }
    }
}

#[test]
fn a_kill_at_the_copy_of_the_limit_that_crun_makes_is_the_containers() {
    let app = FakeCgroup::app();
    let inner = app.child("container");
    for group in [&app, &inner] {
        group.limit_memory(128);
        group.count_hits(0);
    }
    let mut env = TestEnv::start(&app.root);
    app.limit_memory(256);
    inner.count_hits(1);
    app.count_kills(1, 1, 0);
    assert_eq!(kills(env.wait(5)), of_first(OomScope::Container, 1));
}

#[test]
fn a_neighbours_limit_does_not_explain_a_kill_by_the_node() {
    let pod = FakeCgroup::pod();
    pod.count_hits(0);
    let (app, neighbour) = (pod.container(1), pod.container(2));
    let mut env = TestEnv::start(&pod.root);
    neighbour.count_kills(1, 0, 0);
    app.count_kills(0, 1, 0);
    pod.count_kills(1, 1, 0);
    assert_eq!(kills(env.wait(5)), of_first(OomScope::Node, 1));
}

#[test]
fn a_kill_comes_with_the_minute_before_it_even_if_the_container_is_gone() {
    for is_gone in [false, true] {
        let pod = FakeCgroup::pod();
        let app = pod.container(1);
        let mut env = TestEnv::start(&pod.root);
        env.during(700, |tick| app.hold(100 + tick / 10, 0, 0));
        if is_gone {
            app.remove();
        } else {
            app.count_kills(1, 1, 0);
        }
        pod.count_kills(1, 1, 0);
        let [kill] = &env.wait(5)[..] else { panic!("there was not one event") };

        let used = kill.samples.to_vec().into_iter().map(|it| it.unreclaimable.unwrap().0 >> 20);
        let used: Vec<_> = used.collect();
        assert_eq!(used.len(), 60);
        assert!(used.is_sorted() && used[0] < 115 && used[59] > 160, "{used:?}");
    }
}
