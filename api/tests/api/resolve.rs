//! From layers to settings.

use std::{collections::BTreeMap, num::NonZeroU32, time::Duration};

use headroom_api::{
    Defaults, Layer, PolicyError, Resolved, SizingDefaults, SizingPolicy, WorkloadSizing,
    built_in_settings, cluster_paused, resolve,
};
use headroom_model::{Bytes, Millicores, Ratio, RuntimeKind, Thresholds};
use headroom_sizing::facts::Labels;
use headroom_sizing::{
    facts::{WorkloadId, WorkloadKind},
    recommend::{Controlled, History, Prices, ResourceTuning, Tuning},
    settings::{
        Allowance, Boost, Budget, Canary, GuardSettings, HpaTuning, Mode, Reaction, Schedule,
        Settings, Window,
    },
};
use headroom_testkit::cluster::yaml;
use jiff::{
    civil::{Weekday, time},
    tz::TimeZone,
};
use serde_json::json;

use crate::fixtures::{ATTUNE_POLICY, TARGET, cluster, layered, object, policy, workload};

fn settings(policy: &str) -> Settings {
    Settings::clone(&layered(policy, "", "").unwrap().settings)
}

fn attune() -> Resolved {
    let access = "prometheusAccess: {allowed: [{address: 'https://thanos.example.com'}]}";
    resolve(&yaml(ATTUNE_POLICY), Defaults::choose([], [&cluster("all", access)])).unwrap()
}

#[test]
fn a_policy_with_only_a_target_gets_the_built_in_settings() {
    let budget = Budget { policy: "api".into(), ..Budget::default() };
    assert_eq!(settings("excludeKnownSidecars: false"), Settings { budget, ..built_in_settings() });
}

#[test]
fn the_default_cooldown_is_short_only_where_a_change_costs_no_more_than_a_resize() {
    let minutes =
        |fields: &str| settings(&format!("updateStrategy: {{{fields}}}")).cooldown.as_secs() / 60;
    let cases = [
        "type: Auto",
        "type: Auto, cooldown: 1h",
        "type: OneShot",
        "type: Auto, allowContainerRestart: true",
        "type: Auto, templatePersistence: {enabled: true}",
    ];
    assert_eq!(cases.map(minutes), [15, 60, 60, 60, 60]);
}

#[test]
fn every_attune_field_for_resources_takes_effect() {
    let built_in = built_in_settings().containers.tuning;
    let expected = Tuning {
        cpu: ResourceTuning {
            percentile: Ratio::percent(90),
            overhead: 0.125,
            burst_sensitivity: 0.0,
            min_allowed: Millicores(50),
            max_allowed: Some(Millicores(3000)),
            controlled: Controlled::RequestsAndLimits,
            limit_multiplier: None,
            allow_decrease: false,
            max_increase: Some(0.4),
            max_decrease: Ratio::percent(15),
        },
        memory: ResourceTuning {
            overhead: 2.5,
            burst_sensitivity: 0.75,
            min_allowed: Bytes::mib(64),
            max_allowed: Some(Bytes::mib(1536)),
            controlled: Controlled::RequestsOnly,
            allow_decrease: true,
            max_increase: Some(0.6),
            ..built_in.memory
        },
        history: History {
            window: Duration::from_hours(72),
            step: Duration::from_mins(10),
            minimum_points: 24,
            lifetime: headroom_sizing::recommend::Lifetime::NextHour,
        },
        memory_per_core: Some(Bytes::mib(512)),
        decrease_usage_margin: Ratio::percent(25),
        runtime: Some(RuntimeKind::Go),
        ..built_in
    };
    assert_eq!(attune().settings.containers.tuning, expected);
}

#[test]
fn every_attune_field_for_the_strategy_takes_effect() {
    let Resolved { settings: found, export_config_map, .. } = attune();
    assert!(found.template_persistence && export_config_map);
    let observation = Duration::from_mins(15);
    let expected = Settings {
        mode: Mode::Canary(Canary { percentage: 20, observation, auto_promote: true }),
        paused: true,
        cooldown: Duration::from_mins(90),
        observation: Duration::from_mins(7),
        auto_revert: false,
        max_concurrent_resizes: NonZeroU32::new(4).unwrap(),
        schedule: Some(Schedule {
            windows: vec![Window { start: time(22, 0, 0, 0), end: time(4, 30, 0, 0) }],
            days: vec![Weekday::Monday, Weekday::Sunday],
            zone: TimeZone::get("America/Chicago").unwrap(),
        }),
        initial_sizing: false,
        recreate: true,
        budget: Budget {
            policy: "ledger".into(),
            per_minute: Allowance { cpu: Some(Millicores(2000)), memory: Some(Bytes::gib(4)) },
        },
        guardrail_window: Some(Duration::from_mins(10)),
        ..Settings::clone(&found)
    };
    assert_eq!(*found, expected);
}

#[test]
fn a_boost_is_inherited_whole_and_a_multiplier_of_one_turns_it_off() {
    let policy = "containers: [{name: app}, {name: log, cpu: {startupBoost: {multiplier: 1, duration: 1s}}}]";
    let namespace = "cpu: {startupBoost: {multiplier: '2.5', duration: 90s}}";
    let found = layered(policy, namespace, "").unwrap().settings;
    let boost = Boost { multiplier: 2.5, duration: Duration::from_secs(90) };
    assert_eq!(["app", "log"].map(|name| found.container(&name.into()).boost), [Some(boost), None]);
}

#[test]
fn another_controllers_kind_is_a_target_like_any_other() {
    let policy: SizingPolicy = object("SizingPolicy", "a", "targetRef: {kind: Rollout, name: api}");
    let rollout = workload(WorkloadKind::Other("Rollout".into()), "api");
    let covered = [&rollout, &workload(WorkloadKind::Deployment, "api")]
        .map(|id| policy.target().unwrap().covers(id, &Labels::default()));
    assert_eq!(covered, [true, false]);
    assert_eq!(WorkloadSizing::for_workload(&rollout, "a").workload(), Some(rollout));
}

#[test]
fn every_field_of_our_own_takes_effect() {
    let policy = r#"
        cpu: {throttlingTargetPercent: "0.25"}, addMissingRequests: true, memory: {probeCache: true},
        hpaTuning: {enabled: true, minReplicas: 2, maxUtilizationPercent: 70},
        updateStrategy: {allowContainerRestart: true, allowIrreversibleDecrease: true},
        guard: {throttling: Report, cpuContention: Grow, memoryPressure: Report, oomKill: Report,
          stepBackAfter: 1s, thresholds: {throttlingPercent: 1, cpuContentionPercent: 2,
          memoryPressurePercent: 3, memoryNearLimitPercent: 54}}"#;
    let (namespace, cluster) =
        ("costPricing: {cpuPerCoreHour: 2}", "costPricing: {memoryPerGiBHour: '0.5'}");
    let found = layered(policy, namespace, cluster).unwrap().settings;
    let guard = GuardSettings {
        throttling: Reaction::Report,
        cpu_contention: Reaction::Grow,
        memory_pressure: Reaction::Report,
        oom_kill: Reaction::Report,
        step_back_after: Duration::from_secs(1),
    };
    let [throttled, cpu_pressure, memory_pressure, memory_near_limit] =
        [1, 2, 3, 54].map(Ratio::percent);
    assert_eq!(found.containers.guard, guard);
    assert_eq!(
        found.thresholds,
        Thresholds { throttled, cpu_pressure, memory_pressure, memory_near_limit }
    );
    assert_eq!(found.containers.tuning.throttling_target, Ratio::from_basis_points(25));
    assert_eq!(found.prices, Prices { per_core_hour: 2.0, per_gib_hour: 0.5 });
    assert!(found.allow_restart && found.allow_irreversible && found.add_missing_requests);
    let tuning = HpaTuning { enabled: true, min_replicas: 2, max_utilization: Ratio::percent(70) };
    assert_eq!((found.hpa_tuning, found.containers.probe_cache), (tuning, true));
}

#[test]
fn each_field_comes_from_the_highest_layer_that_sets_it() {
    let resolved = layered(
        "runtimeProfile: java, memory: {percentile: 60, minAllowed: 2Mi},
         containers: [{name: app, memory: {percentile: 50}}]",
        "memory: {percentile: 70, minAllowed: 3Mi, maxAllowed: 3Gi}",
        "memory: {percentile: 80, minAllowed: 5Mi, maxAllowed: 4Gi, allowDecrease: true}",
    )
    .unwrap();
    let memory = resolved.settings.container(&"app".into()).tuning.memory;
    let expected = ResourceTuning {
        percentile: Ratio::percent(50),
        min_allowed: Bytes::mib(2),
        max_allowed: Some(Bytes::gib(3)),
        allow_decrease: true,
        overhead: 0.4,
        ..built_in_settings().containers.tuning.memory
    };
    assert_eq!(memory, expected);
    for (field, layer) in [
        ("percentile", Layer::Container),
        ("minAllowed", Layer::Policy),
        ("maxAllowed", Layer::Namespace),
        ("allowDecrease", Layer::Cluster),
        ("overhead", Layer::RuntimeProfile),
        ("controlledValues", Layer::BuiltIn),
    ] {
        assert_eq!(resolved.origins.of(&format!("containers[app].memory.{field}")), Some(layer));
    }
    assert_eq!(resolved.settings.containers.tuning.memory.percentile, Ratio::percent(60));
    assert_eq!(resolved.origins.of("memory.percentile"), Some(Layer::Policy));
}

#[test]
fn a_general_cap_in_a_higher_layer_beats_a_specific_one_below() {
    let found = layered("cpu: {maxChangePercent: 10}", "cpu: {maxDecreasePercent: 80}", "");
    assert_eq!(found.unwrap().settings.containers.tuning.cpu.max_decrease, Ratio::percent(10));
}

#[test]
fn origins_hold_every_value_even_one_that_the_mode_does_not_use() {
    let policy = "cpu: {maxChangePercent: 10, maxDecreasePercent: null}, memory: null";
    let origins = layered(policy, "updateStrategy: {sloGuardrails: []}", "").unwrap().origins;
    for expected in [
        ("cpu.maxDecreasePercent", Layer::Policy, &json!(10)),
        ("memory.minAllowed", Layer::BuiltIn, &json!("4Mi")),
        ("updateStrategy.sloGuardrails", Layer::Namespace, &json!([])),
    ] {
        assert!(origins.iter().any(|origin| origin == expected), "{expected:?}");
    }
}

#[test]
fn known_sidecars_are_left_alone_unless_the_policy_names_them() {
    let found = settings("containers: [{name: istio-proxy}], excludedContainers: [backup]");
    let excluded = ["istio-proxy", "linkerd-proxy", "kuma-sidecar", "backup", "app"]
        .map(|name| found.container(&name.into()).excluded);
    assert_eq!(excluded, [false, true, true, true, false]);
}

#[test]
fn the_two_observation_periods_stand_in_for_each_other() {
    let period = Duration::from_secs(42);
    for strategy in [
        "canary: {percentage: 5, observationPeriod: 42s}",
        "canary: {percentage: 5}, safetyObservationPeriod: 42s",
    ] {
        let found = settings(&format!("updateStrategy: {{type: Canary, {strategy}}}"));
        let canary = Canary { percentage: 5, observation: period, auto_promote: false };
        assert_eq!((found.mode, found.observation), (Mode::Canary(canary), period));
    }
}

#[test]
fn a_limit_multiplier_needs_limits_to_move_unless_a_higher_layer_stops_them() {
    let multiplier = "cpu: {limitMultiplier: '2'}";
    assert_eq!(
        layered(multiplier, "", "").unwrap_err().to_string(),
        "cpu.limitMultiplier is 2 in the policy, but planned changes leave limits alone; \
         set controlledValues: RequestsAndLimits beside it"
    );
    let (only, both) =
        ("cpu: {controlledValues: RequestsOnly}", "cpu: {controlledValues: RequestsAndLimits}");
    let tuning = layered(multiplier, both, "").unwrap().settings.containers.tuning.cpu;
    assert_eq!(tuning.limit_multiplier, Some(2.0));
    let is_valid = |(policy, namespace)| layered(policy, namespace, "").is_ok();
    assert_eq!(
        [(multiplier, only), (multiplier, both), (only, multiplier)].map(is_valid),
        [false, true, true]
    );
}

#[test]
fn what_only_shows_after_merging_names_each_layer_and_the_fix() {
    let error = |policy, namespace| layered(policy, namespace, "").unwrap_err().to_string();
    assert_eq!(
        error("containers: [{name: app, cpu: {maxAllowed: 100m}}]", "cpu: {minAllowed: 1}"),
        "containers[app].cpu.minAllowed is 1 in the SizingDefaults, but \
         containers[app].cpu.maxAllowed is 100m in the container's override; \
         lower the one or raise the other"
    );
    assert_eq!(
        error(
            "metricsSource: {historyWindow: 90m}",
            "metricsSource: {queryStep: 5m, minimumDataPoints: 19}"
        ),
        "metricsSource.historyWindow is 1h30m in the policy, which cannot hold minimumDataPoints \
         (19) of queryStep (5m); lengthen the window, or lower one of those"
    );
    assert!(
        error("", "updateStrategy: {schedule: {timezone: '+01:00'}}")
            .starts_with("updateStrategy.schedule.timezone is +01:00 in the SizingDefaults")
    );
    assert_eq!(
        layered("", "updateStrategy: {type: Canary}", ""),
        Err(PolicyError::CanaryMissing(Layer::Namespace))
    );
}

#[test]
fn an_object_that_got_past_the_schema_is_an_error_and_is_written_back_unchanged() {
    for (fields, value) in [
        ("updateStrategy: {type: Turbo}", "Turbo"),
        ("updateStrategy: {cooldown: -1h}", "-1h"),
        ("updateStrategy: {cooldown: 99999999999999999999999999h}", "999h"),
        ("cpu: {overhead: 'NaN'}", "NaN"),
        ("memory: {maxAllowed: lots}", "lots"),
    ] {
        let error = layered("", fields, "").unwrap_err().to_string();
        assert!(error.starts_with("SizingDefaults team cannot be read") && error.contains(value));
        let [typed, raw] = [
            serde_json::to_value(object::<SizingDefaults>("SizingDefaults", "a", fields)).unwrap(),
            object("SizingDefaults", "a", fields),
        ];
        assert_eq!(typed, raw);
    }
    let hollow: SizingPolicy = yaml("{metadata: {name: a}, status: {conditions: 7}}");
    assert!(matches!(hollow.target(), Err(PolicyError::Unreadable { .. })));
}

#[test]
fn the_first_defaults_by_name_count_but_any_can_pause_the_cluster() {
    let (b, a) = (cluster("b", "paused: true, cpu: 3"), cluster("a", "paused: false"));
    assert_eq!(Defaults::choose([], [&b, &a]).cluster, [&a, &b]);
    assert!(cluster_paused([&a, &b]));
    assert!(!cluster_paused([&a]));
}

#[test]
fn a_target_covers_only_its_own_kind_and_namespace() {
    let target = policy("").target().unwrap();
    let api = workload(WorkloadKind::Deployment, "api");
    let others = [
        workload(WorkloadKind::Deployment, "api-v2"),
        workload(WorkloadKind::StatefulSet, "api"),
        WorkloadId { namespace: "bank".into(), ..api.clone() },
    ];
    assert!(target.covers(&api, &Labels::default()));
    assert!(!others.iter().any(|other| target.covers(other, &Labels::default())));
}

#[test]
fn a_selector_needs_every_label_and_expression_to_hold() {
    let target = yaml::<SizingPolicy>(ATTUNE_POLICY).target().unwrap();
    let id = WorkloadId { namespace: "default".into(), ..workload(WorkloadKind::StatefulSet, "a") };
    let covered = ["{team: money}", "{team: money, tier: batch}", "{tier: web}"]
        .map(|labels| target.covers(&id, &yaml::<BTreeMap<_, _>>(labels).into_iter().collect()));
    assert_eq!(covered, [true, false, false]);

    let empty: SizingPolicy = object("SizingPolicy", "a", "targetRef: {kind: Job, selector: {}}");
    assert_eq!(empty.target(), Err(PolicyError::NoTarget));
}

#[test]
fn the_highest_weight_wins_and_then_the_first_name() {
    let mut policies = [("a", "weight: 99"), ("c", ""), ("b", "weight: 100"), ("z", "weight: 101")]
        .map(|(name, weight)| object("SizingPolicy", name, &format!("{TARGET}, {weight}")));
    policies.sort_by_key(SizingPolicy::precedence);
    assert_eq!(policies.map(|policy| policy.metadata.name.unwrap()), ["z", "b", "c", "a"]);
}
