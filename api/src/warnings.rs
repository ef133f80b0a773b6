//! Settings that are valid one by one, but make no sense together.

use kube::ResourceExt;

use crate::{
    SUPPRESS_ANNOTATION, SizingPolicy,
    spec::{Policy, ResizeMethod, UpdateStrategy, UpdateType},
};

/// A reason, by which it can be suppressed, and a message.
type Warning = (&'static str, String);

/// Only the policy's own fields are judged, so a field that it inherits never causes one.
pub fn warnings(object: &SizingPolicy) -> Vec<String> {
    let Ok(policy) = object.meaning() else { return Vec::new() };
    let strategy = &policy.inherited.update_strategy;
    let all = idle_fields(policy).into_iter().chain(conflicts(strategy)).chain(sizes(policy));
    let heard = all.filter(|(reason, _)| !object.suppresses(reason));
    heard.map(|(reason, message)| format!("{reason}: {message}")).collect()
}

impl SizingPolicy {
    /// Whether its annotation names this reason of a warning or an Event.
    pub fn suppresses(&self, reason: &str) -> bool {
        let list = self.annotations().get(SUPPRESS_ANNOTATION);
        list.is_some_and(|list| list.split(',').any(|it| it.trim() == reason))
    }
}

/// Fields that do nothing in the policy's mode.
fn idle_fields(policy: &Policy) -> Option<Warning> {
    let it = &policy.inherited.update_strategy;
    let mode = it.r#type?;
    let passive = matches!(mode, UpdateType::Observe | UpdateType::Recommend);
    let silent = matches!(mode, UpdateType::Observe | UpdateType::Restore);
    let one_shot = mode == UpdateType::OneShot;
    let concurrent = it.max_concurrent_resizes.is_some_and(|most| most.get() > 1);
    let fields = [
        ("brake", (passive || silent) && policy.inherited.guard.reactions.brake == Some(true)),
        ("canary.percentage", mode != UpdateType::Canary && it.canary.is_some()),
        ("export", silent && it.export.is_some_and(|it| it.config_map == Some(true))),
        ("initialSizing", passive && it.initial_sizing == Some(true)),
        ("maxConcurrentResizes", (passive || one_shot) && concurrent),
        ("maxTotalCpuIncrease", passive && it.max_total_cpu_increase.is_some()),
        ("maxTotalMemoryIncrease", passive && it.max_total_memory_increase.is_some()),
        ("resizeMethod", passive && it.resize_method == Some(ResizeMethod::InPlaceOrRecreate)),
        ("schedule", passive && it.schedule.is_some()),
        ("sloGuardrails", passive && has_guardrails(it)),
        ("startupBoost", passive && policy.inherited.cpu.startup_boost.is_some()),
        (
            "templatePersistence",
            (passive || one_shot) && it.template_persistence.is_some_and(|it| it.enabled),
        ),
    ];
    let idle: Vec<_> = fields.into_iter().filter_map(|(name, idle)| idle.then_some(name)).collect();
    (!idle.is_empty())
        .then(|| ("NoEffectInMode", format!("type {mode:?} does not use {}", idle.join(", "))))
}

fn conflicts(it: &UpdateStrategy) -> impl Iterator<Item = Warning> {
    let recreates = it.resize_method == Some(ResizeMethod::InPlaceOrRecreate);
    those_that_hold([
        (
            has_guardrails(it) && it.auto_revert == Some(false),
            "GuardrailsCannotRevert",
            "with autoRevert off, a breach of sloGuardrails only holds the change",
        ),
        (
            recreates && it.initial_sizing == Some(false),
            "RecreateNeedsInitialSizing",
            "with initialSizing off no pod is evicted, since its successor would be no larger",
        ),
    ])
}

fn sizes(policy: &Policy) -> impl Iterator<Item = Warning> {
    let mut memory =
        policy.containers.iter().map(|it| &it.memory).chain([&policy.inherited.memory]);
    those_that_hold([(
        memory.any(|it| it.memory_from_cpu_ratio.is_some() && it.sizing.percentile > Some(0)),
        "PercentileUnused",
        "memoryFromCpuRatio sizes memory from CPU, so memory.percentile is not used",
    )])
}

fn has_guardrails(it: &UpdateStrategy) -> bool {
    it.slo_guardrails.as_ref().is_some_and(|all| !all.is_empty())
}

fn those_that_hold<const N: usize>(
    rules: [(bool, &'static str, &'static str); N],
) -> impl Iterator<Item = Warning> {
    rules.into_iter().filter(|rule| rule.0).map(|(_, reason, message)| (reason, message.into()))
}
