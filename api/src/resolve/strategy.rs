//! The settings under `updateStrategy`.

use headroom_sizing::settings::{Allowance, Budget, Canary, Mode, Schedule, Settings, Window};
use jiff::tz::TimeZone;

use super::{PolicyError, layers::Stack};
use crate::spec::{ResizeMethod, UpdateStrategy, UpdateType};

/// The built-in settings, with the strategy's part resolved.
pub(super) fn settings(
    stack: &Stack<'_, UpdateStrategy>,
    policy: &str,
) -> Result<Settings, PolicyError> {
    let built_in = Settings::default();
    let canary = stack.pick("canary", |it| it.canary);
    let observation = stack
        .pick("safetyObservationPeriod", |it| it.safety_observation_period)
        .or(canary.and_then(|canary| canary.observation_period))
        .map_or(built_in.observation, |it| it.0);

    let mode = match stack.pick("type", |it| it.r#type) {
        None => built_in.mode,
        Some(UpdateType::Observe) => Mode::Observe,
        Some(UpdateType::Recommend) => Mode::Recommend,
        Some(UpdateType::OneShot) => Mode::OneShot,
        Some(UpdateType::Auto) => Mode::Auto,
        Some(UpdateType::Restore) => Mode::Restore,
        Some(UpdateType::Canary) => {
            let canary = canary.ok_or_else(|| PolicyError::CanaryMissing(stack.origin("type")))?;
            Mode::Canary(Canary {
                percentage: canary.percentage,
                observation: canary.observation_period.map_or(observation, |it| it.0),
                auto_promote: canary.auto_promote.unwrap_or_default(),
            })
        }
    };
    Ok(Settings {
        mode,
        observation,
        cooldown: stack.pick("cooldown", |it| it.cooldown).map_or(built_in.cooldown, |it| it.0),
        auto_revert: stack.pick("autoRevert", |it| it.auto_revert).unwrap_or(built_in.auto_revert),
        max_concurrent_resizes: stack
            .pick("maxConcurrentResizes", |it| it.max_concurrent_resizes)
            .unwrap_or(built_in.max_concurrent_resizes),
        schedule: schedule(stack)?.or(built_in.schedule),
        allow_restart: stack
            .pick("allowContainerRestart", |it| it.allow_container_restart)
            .unwrap_or(built_in.allow_restart),
        initial_sizing: stack
            .pick("initialSizing", |it| it.initial_sizing)
            .unwrap_or(built_in.initial_sizing),
        recreate: stack
            .pick("resizeMethod", |it| it.resize_method)
            .map_or(built_in.recreate, |method| method == ResizeMethod::InPlaceOrRecreate),
        budget: Budget { policy: policy.into(), per_minute: budget(stack) },
        ..built_in
    })
}

fn budget(stack: &Stack<'_, UpdateStrategy>) -> Allowance {
    Allowance {
        cpu: stack.pick("maxTotalCpuIncrease", |it| Some(it.max_total_cpu_increase?.0)),
        memory: stack.pick("maxTotalMemoryIncrease", |it| Some(it.max_total_memory_increase?.0)),
    }
}

fn schedule(stack: &Stack<'_, UpdateStrategy>) -> Result<Option<Schedule>, PolicyError> {
    let Some(written) = stack.pick("schedule", |it| it.schedule.as_ref()) else { return Ok(None) };
    let zone = match written.timezone.as_deref() {
        None | Some("") => TimeZone::UTC,
        Some(name) => TimeZone::get(name).map_err(|_| {
            let mut setting = stack.setting("schedule", &name);
            setting.path.push_str(".timezone");
            PolicyError::UnknownTimeZone(setting)
        })?,
    };
    let windows = written.windows.iter().map(|it| Window { start: it.start.0, end: it.end.0 });
    let days = written.days_of_week.iter().map(|&day| day.into());
    Ok(Some(Schedule { windows: windows.collect(), days: days.collect(), zone }))
}
