//! Settings that are valid one by one, but make no sense together.

use kube::ResourceExt;
use serde_json::Value;

use crate::{
    SUPPRESS_ANNOTATION, SizingPolicy,
    spec::{Policy, ResizeMethod, UpdateStrategy, UpdateType},
};

/// A reason, by which it can be suppressed, and a message.
type Warning = (&'static str, String);

/// The warnings for `kubectl apply`. Only the policy's own fields count, never inherited ones.
pub fn warnings(object: &SizingPolicy) -> Vec<String> {
    let Ok(policy) = object.parsed() else { return Vec::new() };
    let written = object.spec.0.raw();
    let all = unused_fields(policy, &written["updateStrategy"])
        .into_iter()
        .chain(conflicts(policy, written));
    let shown = all.filter(|(reason, _)| !object.suppresses(reason));
    shown.map(|(reason, message)| format!("{reason}: {message}")).collect()
}

impl SizingPolicy {
    /// Whether its annotation names this reason of a warning or an Event.
    pub fn suppresses(&self, reason: &str) -> bool {
        let list = self.annotations().get(SUPPRESS_ANNOTATION);
        list.is_some_and(|list| list.split(',').any(|entry| entry.trim() == reason))
    }
}

/// Warns of fields that do nothing in the policy's mode. `written` is its `updateStrategy`.
fn unused_fields(policy: &Policy, written: &Value) -> Option<Warning> {
    let strategy = &policy.inherited.update_strategy;
    let mode = written["type"].is_string().then_some(strategy.r#type)?;
    let passive = matches!(mode, UpdateType::Observe | UpdateType::Recommend);
    let silent = matches!(mode, UpdateType::Observe | UpdateType::Restore);
    let one_shot = mode == UpdateType::OneShot;
    let concurrent = strategy.max_concurrent_resizes.get() > 1;
    let fields = [
        ("brake", (passive || silent) && policy.inherited.guard.reactions.brake),
        ("canary.percentage", mode != UpdateType::Canary && strategy.canary.is_some()),
        ("export", silent && strategy.export.is_some_and(|export| export.config_map)),
        ("hpaTuning", (silent || one_shot) && policy.inherited.hpa_tuning.enabled),
        ("initialSizing", passive && written["initialSizing"] == true),
        ("maxConcurrentResizes", (passive || one_shot) && concurrent),
        ("maxTotalCpuIncrease", passive && strategy.max_total_cpu_increase.is_some()),
        ("maxTotalMemoryIncrease", passive && strategy.max_total_memory_increase.is_some()),
        ("probeCache", silent && policy.inherited.memory.probe_cache),
        ("resizeMethod", passive && strategy.resize_method == ResizeMethod::InPlaceOrRecreate),
        ("schedule", passive && strategy.schedule.is_some()),
        ("sloGuardrails", passive && has_guardrails(strategy)),
        ("startupBoost", passive && policy.inherited.cpu.startup_boost.is_some()),
        (
            "templatePersistence",
            (passive || one_shot)
                && strategy.template_persistence.is_some_and(|block| block.enabled),
        ),
    ];
    let idle: Vec<_> = fields.into_iter().filter_map(|(name, idle)| idle.then_some(name)).collect();
    (!idle.is_empty())
        .then(|| ("NoEffectInMode", format!("type {mode:?} does not use {}", idle.join(", "))))
}

/// Warns of fields that work against each other. `written` is the policy's spec.
fn conflicts(policy: &Policy, written: &Value) -> impl Iterator<Item = Warning> {
    let strategy = &policy.inherited.update_strategy;
    let containers = written["containers"].as_array().into_iter().flatten();
    let has_unused_percentile =
        containers.chain([written]).map(|spec| &spec["memory"]).any(|memory| {
            !memory["memoryFromCpuRatio"].is_null() && memory["percentile"].as_u64() > Some(0)
        });
    let rules = [
        (
            has_guardrails(strategy) && !strategy.auto_revert,
            "GuardrailsCannotRevert",
            "with autoRevert off, a breach of sloGuardrails only holds the change",
        ),
        (
            strategy.resize_method == ResizeMethod::InPlaceOrRecreate && !strategy.initial_sizing,
            "RecreateNeedsInitialSizing",
            "with initialSizing off no pod is evicted, since its successor would be no larger",
        ),
        (
            has_unused_percentile,
            "PercentileUnused",
            "memoryFromCpuRatio sizes memory from CPU, so memory.percentile is not used",
        ),
    ];
    rules.into_iter().filter(|rule| rule.0).map(|(_, reason, message)| (reason, message.into()))
}

fn has_guardrails(strategy: &UpdateStrategy) -> bool {
    strategy.slo_guardrails.as_ref().is_some_and(|all| !all.is_empty())
}
