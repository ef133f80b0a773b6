//! Heaps that are fixed at start. Each container here has 1Gi/2Gi, and uses 300Mi.

use headroom_model::{Bytes, Runtime, RuntimeKind};
use headroom_sizing::recommend::Rule;

use crate::{Container, STEP, usage};

fn target(container: &Container) -> String {
    container.advice().target.memory.to_string()
}

fn seen_on_the_node(runtime: Runtime) -> Container {
    let mut container = Container::steady();
    let mut summary = usage(STEP, 200, 300);
    summary.memory.as_mut().unwrap().runtime = runtime;
    container.repeat(1, &summary);
    container
}

#[test]
fn a_heap_counts_before_it_is_used_wherever_its_flag_is_found() {
    for (flag, expected) in [
        ("-Xmx1200m", "1Gi/1500Mi"),
        // Outside a small heap there is more than a quarter of it.
        ("-Xmx400m", "400Mi/660Mi"),
        ("-Xmx64g", "1Gi/2Gi"),
        // The running process keeps the 1Gi that it took from 2Gi.
        ("-XX:MaxRAMPercentage=50", "1Gi/1280Mi"),
        // The next start's heap must hold the 300Mi.
        ("-XX:MaxRAMPercentage=20", "410Mi/1500Mi"),
        ("-XX:MaxRAMPercentage=90", "1Gi/2Gi"),
    ] {
        let runtime = Runtime::from_settings([flag]);
        let mut in_the_template = Container::steady();
        in_the_template.subject.claims.runtime = runtime;
        assert_eq!(target(&in_the_template), expected, "{flag}");
        assert_eq!(target(&seen_on_the_node(runtime)), expected, "{flag}");
    }
}

#[test]
fn a_volume_in_memory_counts_on_top_of_the_heap() {
    let mut container = seen_on_the_node(Runtime::from_settings(["-Xmx400m"]));
    container.subject.claims.volumes = Bytes::mib(200);
    assert_eq!(target(&container), "600Mi/860Mi");
}

#[test]
fn no_limit_is_lowered_over_an_unknown_heap_and_the_steps_say_why() {
    let container = seen_on_the_node(Runtime::of_kind(Some(RuntimeKind::Java)));
    let steps = container.advice().memory_steps;
    assert!(steps.iter().any(|step| step.rule == Rule::UnknownHeap(RuntimeKind::Java)));
    assert_eq!(target(&container), "330Mi/2Gi");
}

#[test]
fn each_profile_overrides_what_was_seen() {
    for (kind, expected) in [
        (RuntimeKind::Generic, "330Mi/400Mi"),
        (RuntimeKind::Python, "330Mi/450Mi"),
        (RuntimeKind::Go, "330Mi/600Mi"),
        (RuntimeKind::Nodejs, "330Mi/2Gi"),
        (RuntimeKind::Java, "330Mi/2Gi"),
    ] {
        for seen in [None, Some(RuntimeKind::Dotnet)] {
            let mut container = seen_on_the_node(Runtime::of_kind(seen));
            container.tuning.runtime = Some(kind);
            assert_eq!(target(&container), expected, "{kind}");
        }
    }
}
