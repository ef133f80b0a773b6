//! Objects as a user and a controller would have left them. Statuses come from the controller's own
//! code, so that they cannot drift from what it writes.

use headroom_api::{
    Defaults, SizingPolicy, WorkloadSizing, pod_record, resolve, status::Resources,
};
use headroom_model::{Allotment, Bytes, Millicores, Size, Timestamp};
use headroom_sizing::{
    facts::{WorkloadId, WorkloadKind},
    outcome::{Activity, PodCounts, WorkloadStatus},
    record::PodRecord,
};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::test_env::TestEnv;

pub(crate) const NOW: Timestamp = Timestamp::from_unix_seconds(1_800_000_000);

/// A CPU request under a limit of one core, and 128Mi of memory with no limit.
pub(crate) const fn size(cpu: u64) -> Size {
    Size {
        cpu: Allotment::new(Millicores(cpu), Millicores(1000)),
        memory: Allotment::request_only(Bytes::mib(128)),
    }
}

pub(crate) fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// The status of a Deployment with two pods, before it has any advice.
pub(crate) fn status(namespace: &str, name: &str) -> WorkloadStatus {
    let kind = WorkloadKind::Deployment;
    let id = WorkloadId { namespace: namespace.into(), kind, name: name.into() };
    let pods = PodCounts { running: 2, ..PodCounts::default() };
    WorkloadStatus { activity: Activity::Recommending, pods, ..WorkloadStatus::new(id) }
}

/// A `WorkloadSizing` whose status is written by hand.
pub(crate) fn sizing(kind: &str, name: &str, status: &Value) -> Value {
    json!({
        "apiVersion": "headroom.dev/v1alpha1", "kind": "WorkloadSizing",
        "metadata": {"name": format!("{}-{name}", kind.to_lowercase())},
        "spec": {"workloadRef": {"kind": kind, "name": name}, "policy": "api"}, "status": status,
    })
}

pub(crate) fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    let time = "2020-01-01T00:00:00Z";
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": time})
}

/// A Deployment or DaemonSet whose pods have the label `app: NAME`. Its container is given as YAML.
pub(crate) fn workload(kind: &str, name: &str, container: &str) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [yaml(container)]}});
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    })
}

/// The Deployment of a controller with no replicas. `args` is a YAML list.
pub(crate) fn controller(args: &str) -> String {
    let container = format!("{{name: controller, image: headroom, args: {args}}}");
    let mut controller = workload("Deployment", "headroom-controller", &container);
    controller["spec"]["replicas"] = json!(0);
    controller.to_string()
}

/// A Deployment's two pods, which were given 400m, have that, are to get 200m and need 100m.
pub(crate) struct Fixture {
    pub(crate) status: WorkloadStatus,
    pub(crate) advice: Vec<Value>,
    /// The policy's fields, beside its target.
    spec: String,
}

impl Fixture {
    pub(crate) fn new(env: &TestEnv, name: &str, spec: &str) -> Self {
        let status = status(&env.namespace, name);
        let [given, next, needed] = [400, 200, 100].map(|cpu| Resources::from(size(cpu)));
        let advice = json!({
            "container": "app", "replicas": 2,
            "original": given, "current": given, "next": next, "recommended": needed,
            "reachable": needed,
            "outOfReach": [{
                "resource": "memory", "reasons": ["DecreaseNotAllowed"], "message": "it is kept",
                "settings": ["memory.allowDecrease"], "estimatedMonthlySavings": "0.50",
            }],
            "inForce": Resources::from(size(640)), "raisedFor": ["CpuContention"], "runtime": "Java",
            "memoryUse": {"unreclaimable": "90Mi", "neededCache": "20Mi", "otherCache": "5Mi"},
            "confidencePercent": 80, "grade": "D", "estimatedMonthlySavings": "13.58",
            "explanation": {
                "cpu": ["request 93m: covers 90% of recent usage", "request 100m: plus 8% overhead"],
                "memory": [],
            },
        });
        Self { status, advice: vec![advice], spec: spec.into() }
    }

    pub(crate) fn sizing(&self) -> Value {
        let mut sizing = WorkloadSizing::for_workload(&self.status.id, &self.status.id.name);
        sizing.status = Some(sizing.next_status(&self.status, None, NOW));
        let mut sizing = json!(sizing);
        if let Some(first) = self.advice.first() {
            let status = &mut sizing["status"];
            status["recommendations"] = json!(self.advice);
            status["summary"] = json!({"cpu": "400m -> 100m", "memory": "128Mi"});
            status["savings"] = json!({
                "cpuRequestTotal": "800m", "cpuRequestReduction": "600m",
                "memoryRequestTotal": "256Mi",
                "estimatedMonthlySavings": first["estimatedMonthlySavings"],
            });
        }
        sizing
    }

    /// The policy, which has the workload's name, and the `WorkloadSizing`.
    pub(crate) fn documents(&self) -> String {
        let WorkloadId { kind, name, .. } = &self.status.id;
        let spec = format!("targetRef: {{kind: {}, name: {name}}}, {}", kind.name(), self.spec);
        documents(&[policy(name, &spec, &[self.sizing()]), self.sizing()])
    }
}

pub(crate) fn documents(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).join("")
}

pub(crate) fn policy(name: &str, spec: &str, sizings: &[Value]) -> Value {
    let mut policy: SizingPolicy =
        serde_json::from_value(yaml(&format!("{{metadata: {{name: {name}}}, spec: {{{spec}}}}}")))
            .unwrap();
    let statuses =
        sizings.iter().map(|sizing| serde_json::from_value(sizing["status"].clone()).unwrap());
    let (statuses, resolved) =
        (statuses.collect::<Vec<_>>(), resolve(&policy, Defaults::default()));
    policy.status =
        Some(policy.next_status(resolved.as_ref(), statuses.iter().map(Into::into), 0, NOW));
    json!(policy)
}

/// Running and Ready. Its owner is a kind that nothing else in the cluster acts on or collects.
pub(crate) fn pod(name: &str, owner: &str, size: Size, record: Option<&PodRecord>) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": name,
            "annotations": record.map(pod_record::write_for_new).unwrap_or_default(),
            "ownerReferences": [{
                "apiVersion": "example.com/v1", "kind": "Rollout", "name": owner,
                "uid": "00000000-0000-0000-0000-000000000001", "controller": true,
            }],
        },
        "spec": {"containers": [{"name": "app", "image": "app", "resources": Resources::from(size)}]},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// Splits a table into lines, with columns parted by `|` whatever their widths.
pub(crate) fn rows(table: &str) -> Vec<String> {
    let cells =
        |line: &str| line.split("   ").map(str::trim).filter(|cell| !cell.is_empty()).join("|");
    table.lines().map(cells).collect()
}
