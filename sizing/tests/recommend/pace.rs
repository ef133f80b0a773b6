use std::time::Duration;

use headroom_model::{Allotment, Bytes, Millicores, Ratio};
use headroom_sizing::recommend::Controlled;
use proptest::prelude::*;

use crate::{Container, STEP, measured, usage};

#[test]
fn falls_are_capped_and_still_converge() {
    let mut container = Container::steady();
    assert_eq!(container.advice().next.to_string(), "cpu 500m/1, memory 720Mi/1440Mi");
    assert_eq!(container.converge(), container.advice().target);
}

#[test]
fn a_rise_is_made_at_once_unless_it_is_capped() {
    let mut container = Container::steady();
    container.subject.current.cpu.request = Some(Millicores(100));
    assert_eq!(container.advice().next.cpu.request, Some(Millicores(240)));
    container.tuning.cpu.max_increase = Some(0.5);
    assert_eq!(container.advice().next.cpu.request, Some(Millicores(150)));
}

#[test]
fn a_small_change_waits_for_one_that_is_worth_a_resize() {
    let mut container = Container::steady();
    container.converge();
    container.subject.current.cpu.request = Some(Millicores(250));
    assert_eq!(container.advice().next, container.subject.current);
    container.subject.current.memory.request = Some(Bytes::mib(200));
    assert_eq!(container.advice().next, container.advice().target);
}

#[test]
fn a_small_change_does_not_go_with_a_fall_that_a_revert_forbids() {
    let mut container = Container::steady();
    container.converge();
    container.subject.current.cpu.request = Some(Millicores(250));
    container.subject.current.memory = container.subject.original.memory;
    container.subject.floor = container.subject.current;
    container.subject.floor.cpu = <_>::default();
    assert_eq!(container.advice().next.cpu, container.subject.current.cpu);
}

#[test]
fn memory_falls_only_when_asked() {
    let mut container = Container::steady();
    container.tuning.memory.allow_decrease = false;
    assert_eq!(container.converge().memory, container.subject.original.memory);
    assert_eq!(container.requests().1, 330);
}

#[test]
fn stale_usage_lowers_nothing_and_nor_does_the_first_after_a_gap() {
    let mut container = Container::steady();
    container.now = container.now + Duration::from_hours(1);
    assert_eq!(container.advice().next, container.subject.current);
    container.now = container.now + Duration::from_hours(24);
    container.repeat(1, &usage(STEP, 1, 300));
    assert_eq!(container.advice().next.cpu, container.subject.current.cpu);
}

#[test]
fn a_resource_that_is_not_measured_is_left_alone() {
    let mut container = Container::new();
    container.repeat(864, &headroom_model::Usage { memory: None, ..measured(200, 0) });
    assert_eq!(container.advice().next.to_string(), "cpu 500m/1, memory 1Gi/2Gi");
}

proptest! {
    #[test]
    fn the_next_size_is_always_one_that_kubernetes_and_the_policy_allow(
        used in 0..5000_u64,
        request in prop::option::weighted(0.9, 1..3000_u64),
        room in prop::option::weighted(0.8, 0..300_u64),
        (min, range) in (1..500_u64, 10..4000_u64),
        (limits, allow_decrease) in any::<(bool, bool)>(),
        (rise, fall) in (prop::option::of(0.1..2.0), 10..100_u8),
    ) {
        let mut container = Container::new();
        container.run(5, used, 300);
        let limit = room.zip(request).map(|(room, request)| request.next_multiple_of(10) + room * 10);
        let current = Allotment { request: request.map(Millicores), limit: limit.map(Millicores) };
        (container.subject.current.cpu, container.subject.original.cpu) = (current, current);
        let (min, max) = (Millicores(min), Millicores(min + range));
        let tuning = &mut container.tuning.cpu;
        (tuning.min_allowed, tuning.max_allowed) = (min, Some(max));
        (tuning.max_increase, tuning.max_decrease) = (rise, Ratio::percent(fall));
        tuning.allow_decrease = allow_decrease;
        tuning.controlled = if limits { Controlled::RequestsAndLimits } else { Controlled::RequestsOnly };

        for next in [container.advice().next.cpu, container.converge().cpu] {
            prop_assert_eq!(next.request.is_some(), request.is_some());
            prop_assert_eq!(next.limit.is_some(), limit.is_some());
            if let Some(request) = next.request {
                prop_assert!(request <= max && (request >= min || next.limit == Some(request)));
            }
            match next.limit {
                Some(limit) if limits => {
                    prop_assert!((min..=max).contains(&limit) && limit.0.is_multiple_of(10));
                }
                other => prop_assert_eq!(other, current.limit),
            }
            prop_assert!(next.limit.is_none() || next.request <= next.limit);
        }
    }
}
