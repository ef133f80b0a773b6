//! Which of a container's memory may raise a size, and which only holds one up.

use headroom_model::{Allotment, Bytes, MemorySplit, MemoryUsage, Usage};
use headroom_sizing::{profile::MemoryPeaks, recommend::Rule};

use crate::{Container, STEP, usage};

fn cached(unreclaimable: u64, cache: u64, cache_is_cold: bool) -> Usage {
    let (unreclaimable, other_cache) = (Bytes::mib(unreclaimable), Bytes::mib(cache));
    let split = MemorySplit { unreclaimable, other_cache, cache_is_cold, ..MemorySplit::default() };
    let working_set = unreclaimable + other_cache;
    let memory = MemoryUsage { working_set, split: Some(split), ..MemoryUsage::default() };
    Usage { memory: Some(memory), ..usage(STEP, 200, 0) }
}

fn working_set(mib: u64) -> Usage {
    let memory = MemoryUsage { working_set: Bytes::mib(mib), ..MemoryUsage::default() };
    Usage { memory: Some(memory), ..usage(STEP, 200, 0) }
}

fn after_three_days_of(usage: &Usage) -> Container {
    let mut container = Container::new();
    container.repeat(864, usage);
    container
}

fn settled(container: &mut Container) -> String {
    container.converge().memory.to_string()
}

#[test]
fn cache_holds_up_a_fall_and_never_causes_a_rise() {
    let mut container = after_three_days_of(&cached(100, 1900, false));
    assert_eq!(settled(&mut container), "1Gi/2Gi");
    let peaks = container.advice().memory.unwrap();
    let expected = MemoryPeaks {
        unreclaimable: Some(Bytes::mib(100)),
        needed_cache: Bytes(0),
        other_cache: Bytes::mib(1900),
    };
    assert_eq!(peaks, expected);
    assert_eq!(after_three_days_of(&cached(100, 400, false)).requests().1, 510);
}

#[test]
fn cache_that_is_shown_to_be_cold_holds_nothing_up() {
    let mut container = after_three_days_of(&cached(100, 900, false));
    container.repeat(4, &cached(100, 900, true));
    assert_eq!(container.requests().1, 110);
}

#[test]
fn one_replicas_cold_cache_does_not_speak_for_anothers() {
    let mut container = after_three_days_of(&cached(100, 400, false));
    container.repeat(1, &cached(100, 900, true));
    assert_eq!(container.requests().1, 510);
}

#[test]
fn needed_cache_raises_a_size_with_no_margin_against_a_kill() {
    let mut container = after_three_days_of(&cached(100, 2900, false));
    container.profile.record_needed_cache(Bytes::mib(3000), container.now);
    assert_eq!(settled(&mut container), "3300Mi/3300Mi");
    container.repeat(12 * 24 * 8, &cached(100, 2900, false));
    assert_eq!(settled(&mut container), "3300Mi/3300Mi", "it is not missed because it fits");
}

#[test]
fn cache_does_not_keep_the_room_that_a_spike_was_given() {
    let mut container = after_three_days_of(&cached(100, 1800, false));
    container.subject.current.memory.request = Some(Bytes::mib(1900));
    assert_eq!(settled(&mut container), "1Gi/2Gi");
}

#[test]
fn a_working_set_alone_holds_up_a_fall_and_never_causes_a_rise() {
    let falling = after_three_days_of(&working_set(300));
    assert_eq!((falling.requests().1, falling.limits().1), (330, 400));
    let mut container = after_three_days_of(&working_set(2000));
    assert_eq!(settled(&mut container), "1Gi/2Gi");
    assert!(container.advice().memory_steps.iter().any(|step| step.rule == Rule::OnlyWorkingSet));
}

#[test]
fn an_earlier_working_set_gives_confidence_and_holds_a_size_up_for_the_window() {
    let mut container = after_three_days_of(&working_set(600));
    container.run(1, 200, 100);
    assert_eq!((container.advice().collecting, container.requests().1), (None, 660));
    container.run(24 * 7, 200, 100);
    assert_eq!(container.requests().1, 110);
}

#[test]
fn without_allow_decrease_a_size_falls_to_the_users_and_no_further() {
    for raised in [1030, 1900] {
        let mut container = Container::steady();
        container.tuning.memory.allow_decrease = false;
        container.subject.current.memory = Allotment::new(Bytes::mib(raised), Bytes::gib(4));
        assert_eq!(settled(&mut container), "1Gi/2Gi");
    }
}
