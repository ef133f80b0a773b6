//! The planner's model of LimitRanges and quotas, held against the API server with random pods.

use std::sync::Arc;

use fastrand::Rng;
use futures::future::join_all;
use headroom_api::{built_in_settings, native};
use headroom_model::{Allotment, Amount, Bytes, Capacity, Millicores, Size, Timestamp};
use headroom_sizing::{
    engine::{Engine, Input},
    facts::{
        NamespaceFacts, NodeFacts, PodFacts, PodPhase, WorkloadFacts, WorkloadId, WorkloadKind,
    },
    outcome::{ContainerResize, Effect},
    recommend::Controlled,
    record::{Change, ChangeId, Floor, Slot, Stored, WorkloadRecord},
    settings::{Mode, Settings},
};
use headroom_testkit::{
    cluster::{Namespaced, TestNamespace, apply, yaml},
    wait::eventually,
};
use k8s_openapi::api::{
    core::v1::{LimitRange, Pod, ResourceQuota, Secret},
    scheduling::v1::PriorityClass,
};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::env::TestEnv;

const NAMESPACES: u64 = 24;
const PODS_EACH: usize = 30;
const NOW: Timestamp = Timestamp::from_unix_millis(1_800_000_000_000);
const NODE: Capacity = Capacity { cpu: Millicores(64_000), memory: Bytes::gib(64) };
const CLASS: &str = "headroom-test";

/// A namespace with random rules.
struct Trial {
    namespace: TestNamespace,
    rng: Rng,
    /// What came of each pod, so that the cases cannot become trivial unnoticed.
    outcomes: Vec<&'static str>,
}

impl Trial {
    async fn new(seed: u64) -> Self {
        let namespace = TestNamespace::new("generated-", &["app"]).await;
        Self { namespace, rng: Rng::with_seed(seed), outcomes: Vec::new() }
    }

    async fn create<K: Namespaced>(&self, object: &Value, dry_run: bool) -> kube::Result<K> {
        let object = serde_json::from_value(object.clone()).unwrap();
        self.namespace.api().create(&PostParams { dry_run, ..PostParams::default() }, &object).await
    }

    /// Its bounds are fractions of a byte, and ratios that floating point cannot hold.
    async fn limit_range(&mut self) -> NamespaceFacts {
        let rng = &mut self.rng;
        let mut items = [("Container", 1.0), ("Pod", 2.0)].map(|(kind, scale)| {
            let mut item = json!({"type": kind});
            for (bound, cores) in [("min", 0.02), ("max", 0.4)] {
                for (resource, unit) in [("cpu", ""), ("memory", "Gi")] {
                    if rng.u8(..3) == 0 {
                        let amount = cores * scale * (1.0 + rng.f64());
                        item[bound][resource] = format!("{amount:.3}{unit}").into();
                    }
                }
            }
            item
        });
        for resource in ["cpu", "memory"] {
            let ratio = format!("{:.1}", 1.1 + 3.0 * rng.f64());
            items[rng.usize(..2)]["maxLimitRequestRatio"][resource] = ratio.into();
        }
        let object = json!({"metadata": {"name": "range"}, "spec": {"limits": items}});
        let range = self.create::<LimitRange>(&object, false).await.unwrap();
        let lopsided = json!({"requests": {"cpu": "1m"}, "limits": {"cpu": "100m"}});
        let mut pod = self.pod();
        pod["spec"]["containers"][0]["resources"] = lopsided;
        pod["spec"]["initContainers"].take();
        self.until_refused::<Pod>(&pod).await;
        native::limit_range(&range)
    }

    fn size(&mut self) -> Size {
        fn allotment<A: Amount>(rng: &mut Rng) -> Allotment<A> {
            let request = rng.u64(4..40) * 10;
            let [request, limit] = [request, request + rng.u64(1..30) * 10];
            Allotment::new(A::new(request * A::UNIT.get()), A::new(limit * A::UNIT.get()))
        }
        Size { cpu: allotment(&mut self.rng), memory: allotment(&mut self.rng) }
    }

    /// With a sidecar and an init container in either order, or neither. It is never scheduled.
    fn pod(&mut self) -> Value {
        let mut container = |name: &str| {
            let mut container = json!({"name": name, "image": "app"});
            native::write_changes(&mut container["resources"], &Size::default(), &self.size());
            container
        };
        let (app, mut inits) = (container("app"), vec![container("init"), container("proxy")]);
        inits[1]["restartPolicy"] = "Always".into();
        self.rng.shuffle(&mut inits);
        inits.truncate(self.rng.usize(..=2));
        json!({"metadata": {"generateName": "pod-"}, "spec": {
            "serviceAccountName": "app", "schedulerName": "none",
            "containers": [app], "initContainers": inits,
        }})
    }

    fn wishes(&mut self, pod: &PodFacts) -> Vec<(Slot, Size)> {
        let slots = pod.containers.iter().map(|app| Slot::all(app.name.clone()));
        slots.map(|slot| (slot, self.size())).collect()
    }

    /// It has one node, and manages the pod's workload.
    fn cluster(pod: &PodFacts, namespace: NamespaceFacts, record: WorkloadRecord) -> Engine {
        let mut settings = Settings { mode: Mode::Auto, ..built_in_settings() };
        let tuning = &mut settings.containers.tuning;
        [tuning.cpu.controlled, tuning.memory.controlled] = [Controlled::RequestsAndLimits; 2];
        (tuning.cpu.max_allowed, tuning.memory.max_allowed) = (Some(NODE.cpu), Some(NODE.memory));
        let record = WorkloadRecord { node_room: Some(NODE), ..record };
        let mut cluster = Engine::default();
        for input in [
            Input::Namespace(pod.id.namespace.clone(), namespace),
            Input::Node("node".into(), NodeFacts { allocatable: NODE, ..NodeFacts::default() }),
            Input::Manage {
                id: pod.workload.clone().unwrap(),
                facts: WorkloadFacts::default(),
                settings: Arc::new(settings),
                stored: Some(Box::new(Stored { record, ..Stored::default() })),
            },
            Input::Synced,
        ] {
            cluster.step(input, NOW);
        }
        cluster
    }

    async fn admit(&mut self, rules: &NamespaceFacts) {
        let written = self.pod();
        let Ok(stored) = self.create::<Pod>(&written, true).await else { return };
        let draft = owned(&stored);
        let wishes = self.wishes(&draft);
        let wanted = draft.containers.iter().zip(&wishes).map(|(app, &(_, to))| ContainerResize {
            name: app.name.clone(),
            role: app.role,
            from: app.spec,
            to,
        });
        let wanted: Vec<_> = wanted.collect();
        let accepted = Some(Change { id: ChangeId(NOW), sizes: wishes.into_iter().collect() });
        let record = WorkloadRecord { accepted, ..WorkloadRecord::default() };
        let admission = Self::cluster(&draft, rules.clone(), record).admit(draft, NOW);
        let granted = admission.map(|admitted| admitted.resize).unwrap_or_default();

        let admitted = self.create::<Pod>(&resized(&written, &granted), true).await;
        assert!(admitted.is_ok(), "{admitted:?} for {granted:?} of {written} under {rules:?}");
        let is_possible = self.create::<Pod>(&resized(&written, &wanted), true).await.is_ok();
        // Several containers take their parts in turn, and may find less room than they leave.
        assert!(
            !is_possible || wanted.len() > 1 || granted == wanted,
            "{granted:?} is not {wanted:?}"
        );
        self.outcomes.push(if granted == wanted { "whole" } else { "part" });
    }

    /// Gives a running pod a raise, under rules that came after it.
    async fn resize(&mut self) {
        let mut written = self.pod();
        if self.rng.bool() {
            written["spec"]["activeDeadlineSeconds"] = 3600.into();
        }
        if self.rng.bool() {
            written["spec"]["priorityClassName"] = CLASS.into();
        }
        let pod = self.create::<Pod>(&written, false).await.unwrap();
        let range = if self.rng.u8(..3) == 0 { self.limit_range().await } else { <_>::default() };
        let quota = self.quota().await;
        let had_room = self.create::<Pod>(&written, true).await.is_ok();

        let mut running = PodFacts { node: "node".into(), phase: PodPhase::Running, ..owned(&pod) };
        running.containers.iter_mut().for_each(|app| app.actual = Some(app.spec));
        let until = NOW + std::time::Duration::from_hours(1);
        let raises =
            self.wishes(&running).into_iter().map(|(slot, size)| (slot, Floor { size, until }));
        let record = WorkloadRecord { raises: raises.collect(), ..WorkloadRecord::default() };
        let mut cluster =
            Self::cluster(&running, native::tightest([&range, &quota].into_iter()), record);
        let effects = cluster.step(Input::Pod(Box::new(running)), NOW);
        let names = |reason: &str, effect: &Effect| matches!(effect, Effect::Notify(notice) if notice.to_string().contains(reason));
        for reason in ["(ResourceQuota)", "(LimitRange)"] {
            self.outcomes
                .extend(effects.iter().any(|effect| names(reason, effect)).then_some(reason));
        }

        for effect in effects {
            let Effect::Write(write) = effect else { continue };
            let patch = Patch::Strategic(json!({"spec": resized(&written, &write.resize)["spec"]}));
            let (pods, name) = (self.namespace.api::<Pod>(), pod.name_any());
            let answer =
                pods.patch_subresource("resize", &name, &PatchParams::default(), &patch).await;
            assert!(write.resize.is_empty() || answer.is_ok(), "{answer:?} for {write:?}");
            let another = self.create::<Pod>(&written, true).await;
            assert!(!had_room || another.is_ok(), "{another:?} after {write:?}");
            self.outcomes.extend((!write.resize.is_empty()).then_some("resized"));
        }
    }

    /// Returns once its usage has been counted.
    async fn quota(&mut self) -> NamespaceFacts {
        let rng = &mut self.rng;
        let class = |operator| json!({"scopeName": "PriorityClass", "operator": operator, "values": [CLASS]});
        let named = |name| json!({"scopeName": name, "operator": "Exists"});
        let scopes = [
            class("In"),
            class("NotIn"),
            named("Terminating"),
            named("NotTerminating"),
            named("NotBestEffort"),
        ];
        let object = json!({"metadata": {"name": "quota"}, "spec": {
            "scopeSelector": {"matchExpressions": [rng.choice(scopes)]},
            "hard": {
                "cpu": Millicores(rng.u64(300..1200)), "limits.cpu": Millicores(rng.u64(500..2000)),
                "requests.memory": Bytes::mib(rng.u64(300..1200)), "limits.memory": Bytes::mib(rng.u64(500..2000)),
            },
        }});
        self.create::<ResourceQuota>(&object, false).await.unwrap();
        let counted = async || {
            let quota = self.namespace.get::<ResourceQuota>("quota").await;
            quota.status.as_ref()?.used.as_ref().map(|_| native::quota(&quota))
        };
        let quota = eventually("the quota's usage", counted).await;
        let later = json!({"metadata": {"name": "later"}, "spec": {"hard": {"secrets": "0"}}});
        self.create::<ResourceQuota>(&later, false).await.unwrap();
        self.until_refused::<Secret>(&json!({"metadata": {"name": "any"}})).await;
        quota
    }

    /// Admission reads from caches, which have caught up once the latest rule is enforced.
    async fn until_refused<K: Namespaced>(&self, object: &Value) {
        eventually("a refusal", async || self.create::<K>(object, true).await.err()).await;
    }
}

fn owned(pod: &Pod) -> PodFacts {
    let draft = native::draft(pod, "").unwrap();
    let (namespace, kind) = (draft.id.namespace.clone(), WorkloadKind::Deployment);
    PodFacts { workload: Some(WorkloadId { namespace, kind, name: "app".into() }), ..draft }
}

fn resized(pod: &Value, resizes: &[ContainerResize]) -> Value {
    let mut pod = pod.clone();
    for ContainerResize { name, role, from, to } in resizes {
        let list = &mut pod["spec"][role.list().unwrap()];
        let mut all = list.as_array_mut().unwrap().iter_mut();
        let container = all.find(|container| container["name"] == name.as_str()).unwrap();
        native::write_changes(&mut container["resources"], from, to);
    }
    pod
}

fn assert_each_is_common(outcomes: &[&str], expected: &[&str]) {
    for expected in expected {
        let count = outcomes.iter().filter(|outcome| *outcome == expected).count();
        assert!(count >= 3, "{expected} came {count} times");
        eprintln!("{expected}: {count}");
    }
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_pod_that_limit_ranges_take_as_it_was_written_they_take_as_it_is_admitted() {
    let _env = TestEnv::new().await;
    let trials = (0..NAMESPACES).map(async |seed| {
        let mut trial = Trial::new(seed).await;
        let rules = trial.limit_range().await;
        for _ in 0..PODS_EACH {
            trial.admit(&rules).await;
        }
        trial.outcomes
    });
    assert_each_is_common(&join_all(trials).await.concat(), &["whole", "part"]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_resize_passes_scoped_quotas_and_later_ranges_and_leaves_room_for_another_pod() {
    let env = TestEnv::new().await;
    let class: PriorityClass = yaml(&format!("{{metadata: {{name: {CLASS}}}, value: 1}}"));
    apply(&env.client, &class).await;
    let trials = (0..2 * NAMESPACES).map(async |seed| {
        let mut trial = Trial::new(seed).await;
        trial.resize().await;
        trial.outcomes
    });
    let outcomes = join_all(trials).await.concat();
    assert_each_is_common(&outcomes, &["resized", "(ResourceQuota)", "(LimitRange)"]);
}
