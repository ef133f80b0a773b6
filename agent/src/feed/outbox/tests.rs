use headroom_model::{Bytes, Enforced, Evidence, NodeState, OomScope, Phase, Summary, Usage};

use std::time::Duration;

use headroom_proto::Dropped;

use super::{queues::*, *};

const KILL: Evidence = Evidence::OomKill { scope: OomScope::Container, processes: 1 };
const NEAR: Evidence = Evidence::MemoryNearLimit { unreclaimable: Bytes(9), growth: Bytes(0) };

fn push(outbox: &Outbox, evidence: Evidence) {
    let (limits, age) = (Enforced::default(), Duration::ZERO);
    let event = Event {
        pod: "p".into(),
        container: None,
        phase: Phase::Began,
        evidence,
        limits,
        age,
        samples: <_>::default(),
    };
    outbox.push_event(event, Instant::now());
}

fn summary() -> Report {
    let (age, usage) = (Duration::ZERO, Usage::default());
    Report::Summary(Summary { pod: "p".into(), container: "c".into(), age, usage })
}

fn give_state(outbox: &Outbox) {
    assert!(outbox.wants_state());
    outbox.push_report(Report::State(NodeState::default()), Instant::now());
}

fn connect(outbox: &Outbox) -> Link {
    connect_to(outbox, Addressee::Leader)
}

fn connect_to(outbox: &Outbox, addressee: Addressee) -> Link {
    let (link, _) = outbox.attach(addressee, Instant::now());
    link.accept();
    give_state(outbox);
    link
}

fn drain(outbox: &Outbox) -> Vec<String> {
    sent_from(&mut outbox.0.lock().leader)
}

fn sent_from(queues: &mut Queues) -> Vec<String> {
    let name = |message| match message {
        FromAgent::Event { sequence, .. } => sequence.to_string(),
        FromAgent::Report(Report::State(_)) => "state".into(),
        FromAgent::Report(Report::Summary(_)) => "summary".into(),
        FromAgent::Dropped(Dropped { events, reports }) => format!("dropped {events} {reports}"),
        FromAgent::Victims(pods) => format!("victims {}", pods[0].1),
        other => format!("{other:?}"),
    };
    std::iter::from_fn(|| queues.next(Instant::now())).map(name).collect()
}

#[test]
fn events_overtake_summaries_but_not_the_state_that_they_follow() {
    let outbox = Outbox::default();
    outbox.push_report(summary(), Instant::now());
    push(&outbox, KILL);
    connect(&outbox);
    push(&outbox, NEAR);
    assert_eq!(drain(&outbox), ["1", "state", "2", "summary"]);
}

#[test]
fn a_full_queue_gives_up_episodes_before_kills_and_says_so() {
    let outbox = Outbox::default();
    push(&outbox, KILL);
    (0..=MAX_EVENTS).for_each(|_| push(&outbox, NEAR));
    connect(&outbox);
    let sent = drain(&outbox);
    assert_eq!(sent[..2], ["1", "4"]);
    assert_eq!(sent[MAX_EVENTS..], ["state", "dropped 2 0"]);
}

#[test]
fn updates_that_a_slow_reader_misses_are_replaced_by_a_state() {
    let outbox = Outbox::default();
    connect(&outbox);
    (0..MAX_UPDATES).for_each(|_| outbox.push_report(Report::Heartbeat, Instant::now()));
    give_state(&outbox);
    assert_eq!(drain(&outbox), ["state", "dropped 0 4097"]);
}

#[test]
fn summaries_are_bounded_and_wait_until_the_stream_is_accepted() {
    let outbox = Outbox::default();
    (0..MAX_SUMMARIES + 5).for_each(|_| outbox.push_report(summary(), Instant::now()));
    let (link, _) = outbox.attach(Addressee::Leader, Instant::now());
    give_state(&outbox);
    assert_eq!(drain(&outbox), ["state", "dropped 0 5"]);
    link.accept();
    assert_eq!(drain(&outbox).len(), MAX_SUMMARIES);
}

#[test]
fn only_kills_that_were_acknowledged_lately_are_told_again() {
    let (outbox, start) = (Outbox::default(), Instant::now());
    for evidence in [KILL, NEAR, KILL, NEAR] {
        push(&outbox, evidence);
    }
    let link = connect(&outbox);
    link.acknowledge(1, start);
    link.acknowledge(3, start + KILLS_KEPT_FOR);
    outbox.detach(String::new(), start + KILLS_KEPT_FOR);
    connect(&outbox);
    assert_eq!(drain(&outbox), ["3", "4", "state"]);
}

#[test]
fn a_count_of_victims_has_every_kill_before_it_and_is_resent_only_if_kills_do_not_explain_it() {
    let outbox = Outbox::default();
    outbox.set_victims(&[("p".into(), 4)]);
    push(&outbox, KILL);
    connect(&outbox);
    assert_eq!(drain(&outbox), ["1", "state", "victims 5"]);
    push(&outbox, KILL);
    for (count, news) in [(6, &["2"][..]), (6, &[]), (8, &["victims 8"])] {
        outbox.set_victims(&[("p".into(), count)]);
        assert_eq!(drain(&outbox), news);
    }
}

#[test]
fn a_standby_gets_all_that_the_leader_does_and_nothing_again_when_it_takes_over() {
    let outbox = Outbox::default();
    let leader = connect(&outbox);
    push(&outbox, KILL);
    assert_eq!(drain(&outbox), ["state", "1"]);
    leader.acknowledge(1, Instant::now());
    let standby = connect_to(&outbox, Addressee::Standby);
    assert_eq!(drain(&outbox), [""; 0], "the state was for the standby alone");

    outbox.detach(String::new(), Instant::now());
    push(&outbox, NEAR);
    outbox.push_report(summary(), Instant::now());
    assert_eq!(sent_from(&mut outbox.0.lock().standbys[0]), ["1", "state", "2", "summary"]);
    standby.lead(Instant::now());
    drop(standby);
    push(&outbox, NEAR);
    assert_eq!(drain(&outbox), ["3"]);
}
