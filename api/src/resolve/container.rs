//! The settings that can differ from one container to the next.

use headroom_model::{Amount, Bytes, Ratio};
use headroom_sizing::{
    recommend::{History, ResourceTuning, Tuning},
    settings::{Boost, ContainerSettings, GuardSettings},
};

use super::{PolicyError, layers::Stack};
use crate::spec::{ContainerOverride, Decimal, Inherited, Policy, Reactions, Sizing};

pub(super) fn settings<'a>(
    stack: &Stack<'a, Inherited>,
    own: Option<&'a ContainerOverride>,
    policy: &Policy,
    history: History,
) -> Result<ContainerSettings, PolicyError> {
    let cpu = stack.block("cpu", |it| &it.cpu).overridden(own.map(|it| (&*it.name, &it.cpu)));
    let memory =
        stack.block("memory", |it| &it.memory).overridden(own.map(|it| (&*it.name, &it.memory)));
    let reactions = stack
        .block("guard", |it| &it.guard.reactions)
        .overridden(own.map(|it| (&*it.name, &it.guard)));

    let built_in = Tuning::default();
    let tuning = Tuning {
        cpu: resource(&cpu.flattened(|it| &it.sizing), built_in.cpu)?,
        memory: resource(&memory.flattened(|it| &it.sizing), built_in.memory)?,
        history,
        throttling_target: cpu
            .pick("throttlingTargetPercent", |it| it.throttling_target_percent)
            .map_or(built_in.throttling_target, Decimal::percent),
        memory_per_core: memory
            .pick("memoryFromCpuRatio", |it| it.memory_from_cpu_ratio)
            .map(|gib| Bytes::gib(1).scale(gib.0))
            .or(built_in.memory_per_core),
        decrease_usage_margin: memory
            .pick("decreaseUsageMarginPercent", |it| it.decrease_usage_margin_percent)
            .map_or(built_in.decrease_usage_margin, Ratio::percent),
        braked: reactions.pick("brake", |it| it.brake).unwrap_or(built_in.braked),
        runtime: policy.runtime_profile.map(Into::into),
    };
    let boost = cpu
        .pick("startupBoost", |it| it.startup_boost)
        .map(|it| Boost { multiplier: it.multiplier.0, duration: it.duration.0 })
        .filter(|boost| boost.multiplier > 1.0);
    Ok(ContainerSettings { excluded: false, tuning, guard: guard(&reactions), boost })
}

fn resource<A: Amount>(
    stack: &Stack<'_, Sizing<A>>,
    built_in: ResourceTuning<A>,
) -> Result<ResourceTuning<A>, PolicyError> {
    let min = stack.pick("minAllowed", |it| it.min_allowed).map_or(built_in.min_allowed, |it| it.0);
    let max = stack.pick("maxAllowed", |it| Some(it.max_allowed?.0)).or(built_in.max_allowed);
    if let Some(max) = max.filter(|&max| max < min.max(A::UNIT)) {
        return Err(PolicyError::BoundsCrossed {
            min: stack.setting("minAllowed", &min.max(A::UNIT)),
            max: stack.setting("maxAllowed", &max),
        });
    }
    Ok(ResourceTuning {
        percentile: stack
            .pick("percentile", |it| it.percentile.filter(|&percentile| percentile != 0))
            .map_or(built_in.percentile, Ratio::percent),
        overhead: stack
            .pick("overhead", |it| it.overhead)
            .map_or(built_in.overhead, Decimal::hundredths),
        burst_sensitivity: stack
            .pick("burstSensitivity", |it| it.burst_sensitivity)
            .map_or(built_in.burst_sensitivity, |it| it.0),
        // A request of zero is no request, and would change the pod's QoS class.
        min_allowed: min.max(A::UNIT),
        max_allowed: max,
        controlled: stack
            .pick("controlledValues", |it| it.controlled_values)
            .map_or(built_in.controlled, Into::into),
        allow_decrease: stack
            .pick("allowDecrease", |it| it.allow_decrease)
            .unwrap_or(built_in.allow_decrease),
        max_increase: stack
            .pick("maxIncreasePercent", |it| {
                it.max_increase_percent.or(it.max_change_percent.map(u16::from))
            })
            .map(|percent| f64::from(percent) / 100.0)
            .or(built_in.max_increase),
        max_decrease: stack
            .pick("maxDecreasePercent", |it| it.max_decrease_percent.or(it.max_change_percent))
            .map_or(built_in.max_decrease, Ratio::percent),
    })
}

fn guard(stack: &Stack<'_, Reactions>) -> GuardSettings {
    let built_in = GuardSettings::default();
    GuardSettings {
        throttling: stack
            .pick("throttling", |it| it.throttling)
            .map_or(built_in.throttling, Into::into),
        cpu_contention: stack
            .pick("cpuContention", |it| it.cpu_contention)
            .map_or(built_in.cpu_contention, Into::into),
        memory_pressure: stack
            .pick("memoryPressure", |it| it.memory_pressure)
            .map_or(built_in.memory_pressure, Into::into),
        oom_kill: stack.pick("oomKill", |it| it.oom_kill).map_or(built_in.oom_kill, Into::into),
        step_back_after: stack
            .pick("stepBackAfter", |it| it.step_back_after)
            .map_or(built_in.step_back_after, |it| it.0),
    }
}
