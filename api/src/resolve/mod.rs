//! Merges a policy with the layers under it, into the [`Settings`] that decisions use.

mod container;
mod controls;
mod error;
mod fallback;
mod guardrails;
mod layers;
mod source;
mod strategy;

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use headroom_model::{ContainerName, Ratio, Thresholds};
use headroom_sizing::{
    recommend::{History, Prices},
    settings::{ContainerSettings, Mode, Settings},
};
use kube::ResourceExt;

pub use controls::{Overruled, cluster_budget, cluster_paused, enrolled_policy};
pub use error::{PolicyError, Setting, go_duration};
pub use fallback::reverts_only;
pub use guardrails::Guardrails;
use layers::Stack;
pub use layers::{Layer, Origins};
pub use source::{Credential, Location, PrometheusSource, RATE_WINDOW, Source, SourceRefusal};

use crate::spec::{
    self, ClusterDefaults, ClusterSizingDefaults, Controls, CostPricing, Decimal, Inherited,
    MetricsSource, NamespaceDefaults, Policy, RuntimeProfile, SizingDefaults, SizingPolicy,
};

/// Injected by a mesh or an agent that has its own ideas about their size.
const KNOWN_SIDECARS: [&str; 9] = [
    "cloud-sql-proxy",
    "cloudsql-proxy",
    "consul-dataplane",
    "gce-proxy",
    "istio-proxy",
    "kuma-dp",
    "kuma-sidecar",
    "linkerd-proxy",
    "vault-agent",
];

/// The defaults objects that lie under a policy.
#[derive(Clone, Debug, Default)]
pub struct Defaults<'a> {
    pub namespace: Option<&'a SizingDefaults>,
    /// The first gives the defaults. The controls of all of them are enforced.
    pub cluster: Vec<&'a ClusterSizingDefaults>,
    /// The install has no permission to change pods.
    pub recommend_only: bool,
}

impl<'a> Defaults<'a> {
    /// The first by name of each counts. `namespace` holds those of the policy's namespace only.
    pub fn choose(
        namespace: impl IntoIterator<Item = &'a SizingDefaults>,
        cluster: impl IntoIterator<Item = &'a ClusterSizingDefaults>,
    ) -> Self {
        let mut cluster = Vec::from_iter(cluster);
        cluster.sort_by_key(|it| &it.metadata.name);
        let namespace = namespace.into_iter().min_by_key(|it| &it.metadata.name);
        Self { namespace, cluster, recommend_only: false }
    }

    fn of_namespace(&self) -> Result<Option<&'a NamespaceDefaults>, PolicyError> {
        let read = |it: &'a SizingDefaults| {
            it.spec.0.meaning().map_err(|cause| PolicyError::unreadable(it, cause))
        };
        self.namespace.map(read).transpose()
    }

    fn of_cluster(&self) -> Result<Vec<&'a ClusterDefaults>, PolicyError> {
        let read = |it: &'a ClusterSizingDefaults| {
            it.spec.0.meaning().map_err(|cause| PolicyError::unreadable(it, cause))
        };
        self.cluster.iter().copied().map(read).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolved {
    /// Shared by all the workloads that the policy covers.
    pub settings: Arc<Settings>,
    pub source: Source,
    /// Why `settings.mode` is not the one that was asked for.
    pub overruled: Option<Overruled>,
    /// Only in a mode that makes planned changes.
    pub guardrails: Option<Guardrails>,
    pub export_config_map: bool,
    pub origins: Origins,
}

#[expect(clippy::needless_pass_by_value, reason = "callers choose the defaults for one call")]
pub fn resolve(object: &SizingPolicy, defaults: Defaults<'_>) -> Result<Resolved, PolicyError> {
    object.target()?;
    let (policy, namespace, clusters) =
        (object.meaning()?, defaults.of_namespace()?, defaults.of_cluster()?);
    let cluster = clusters.first();
    let profile = policy.runtime_profile.map(profile_layer);
    let origins = RefCell::default();
    let stack = Stack::new(
        [
            (Layer::Policy, Some(&policy.inherited)),
            (Layer::Namespace, namespace.map(|it| &it.inherited)),
            (Layer::Cluster, cluster.map(|it| &it.defaults.inherited)),
            (Layer::RuntimeProfile, profile.as_ref()),
        ],
        &origins,
    );
    let pricing = Stack::new(
        [(Layer::Namespace, namespace), (Layer::Cluster, cluster.map(|it| &it.defaults))],
        &origins,
    );

    let controls: Vec<_> = clusters.iter().map(|it| &it.controls).collect();
    let access = cluster.map(|it| it.prometheus_access.clone()).unwrap_or_default();
    let mut resolved = merge(object, &stack, &controls, &access, defaults.recommend_only)?;
    Arc::make_mut(&mut resolved.settings).prices =
        prices(&pricing.block("costPricing", |it| &it.cost_pricing));
    Ok(Resolved { origins: origins.take(), ..resolved })
}

fn merge<'a>(
    object: &'a SizingPolicy,
    stack: &Stack<'a, Inherited>,
    controls: &[&Controls],
    access: &spec::PrometheusAccess,
    recommend_only: bool,
) -> Result<Resolved, PolicyError> {
    let (policy, namespace) = (object.meaning()?, object.namespace().unwrap_or_default());
    let metrics = stack.block("metricsSource", |it| &it.metrics_source);
    let update = stack.block("updateStrategy", |it| &it.update_strategy);
    let containers = container::settings(stack, None, policy, history(&metrics)?)?;
    let asked = strategy::settings(&update, &object.name_any())?;

    let overruled = Overruled::of(asked.mode, &namespace, controls, recommend_only);
    let mode = overruled.map_or(asked.mode, Overruled::mode);
    let guardrails = match mode {
        Mode::Observe | Mode::Recommend | Mode::Restore => None,
        _ => guardrails::guardrails(&update, &metrics, access)?,
    };
    let persistence = update.pick("templatePersistence", |it| it.template_persistence);
    let export = update.pick("export", |it| it.export);
    let settings = Settings {
        mode,
        paused: policy.paused.unwrap_or_default() || object.is_paused_by_hand(),
        overrides: overrides(stack, policy, &containers)?,
        containers,
        thresholds: thresholds(&stack.block("guard.thresholds", |it| &it.guard.thresholds)),
        ceiling: controls::tightest(controls.iter().map(|it| it.ceilings)),
        guardrail_window: guardrails.as_ref().map(Guardrails::longest_window),
        template_persistence: mode.changes_pods() && persistence.is_some_and(|it| it.enabled),
        ..asked
    };
    Ok(Resolved {
        settings: Arc::new(settings),
        source: source::source(&metrics, &namespace, access),
        overruled,
        guardrails,
        export_config_map: export.is_some_and(|it| it.config_map == Some(true)),
        origins: Origins::default(),
    })
}

/// A JVM's heap grows in large steps, and is seldom given back.
fn profile_layer(profile: RuntimeProfile) -> Inherited {
    let mut layer = Inherited::default();
    layer.memory.sizing.overhead = (profile == RuntimeProfile::Java).then_some(Decimal(40.0));
    layer
}

fn overrides<'a>(
    stack: &Stack<'a, Inherited>,
    policy: &'a Policy,
    others: &ContainerSettings,
) -> Result<BTreeMap<ContainerName, ContainerSettings>, PolicyError> {
    let exclude =
        |name: &str| (name.into(), ContainerSettings { excluded: true, ..others.clone() });
    let mut overrides = BTreeMap::new();
    if stack.pick("excludeKnownSidecars", |it| it.exclude_known_sidecars).unwrap_or(true) {
        overrides.extend(KNOWN_SIDECARS.map(exclude));
    }
    for own in &policy.containers {
        let settings = container::settings(stack, Some(own), policy, others.tuning.history)?;
        overrides.insert(own.name.as_str().into(), settings);
    }
    overrides.extend(policy.excluded_containers.iter().map(|name| exclude(name)));
    Ok(overrides)
}

fn history(stack: &Stack<'_, MetricsSource>) -> Result<History, PolicyError> {
    let built_in = History::default();
    let window =
        stack.pick("historyWindow", |it| it.history_window).map_or(built_in.window, |it| it.0);
    let step = stack.pick("queryStep", |it| it.query_step).map_or(built_in.step, |it| it.0);
    let points = stack
        .pick("minimumDataPoints", |it| it.minimum_data_points)
        .unwrap_or(built_in.minimum_points);
    if step.saturating_mul(points) > window {
        let window = stack.setting("historyWindow", &go_duration(window));
        return Err(PolicyError::WindowTooShort { window, points, step });
    }
    Ok(History { window, step, minimum_points: points })
}

fn thresholds(stack: &Stack<'_, spec::Thresholds>) -> Thresholds {
    let built_in = Thresholds::default();
    Thresholds {
        throttled: stack
            .pick("throttlingPercent", |it| it.throttling)
            .map_or(built_in.throttled, Ratio::percent),
        cpu_pressure: stack
            .pick("cpuContentionPercent", |it| it.cpu_contention)
            .map_or(built_in.cpu_pressure, Ratio::percent),
        memory_pressure: stack
            .pick("memoryPressurePercent", |it| it.memory_pressure)
            .map_or(built_in.memory_pressure, Ratio::percent),
        memory_near_limit: stack
            .pick("memoryNearLimitPercent", |it| it.memory_near_limit)
            .map_or(built_in.memory_near_limit, Ratio::percent),
    }
}

fn prices(stack: &Stack<'_, CostPricing>) -> Prices {
    let built_in = Prices::default();
    Prices {
        per_core_hour: stack
            .pick("cpuPerCoreHour", |it| it.per_core_hour)
            .map_or(built_in.per_core_hour, |it| it.0),
        per_gib_hour: stack
            .pick("memoryPerGiBHour", |it| it.per_gib_hour)
            .map_or(built_in.per_gib_hour, |it| it.0),
    }
}
