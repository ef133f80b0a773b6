//! A Deployment that runs nowhere: its objects, and its usage as an agent or Prometheus would have it.

use std::{
    f64::consts::TAU,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use headroom_api::status::Resources;
use headroom_model::{
    Allotment, Amount, Bytes, CpuHistogram, CpuUsage, MemorySplit, MemoryUsage, Millicores, Ratio,
    Size, Timestamp, Usage,
};
use headroom_sizing::profile::{Profile, UsagePhase};
use serde_json::{Value, json};

use crate::{
    cluster::running_status,
    prometheus::{SCRAPE_EVERY, Series},
};

/// It is `true` on every made-up object.
pub const LABEL: &str = "example.com/made-up";
pub const CONTAINER: &str = "app";
const STEP: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub replicas: usize,
    /// As its template has it.
    pub size: Size,
    /// About what a replica uses at the day's peak.
    pub cpu: Millicores,
    pub memory: Bytes,
    /// For Prometheus, the share of its periods in which it is throttled.
    pub throttled: Ratio,
    /// For Prometheus, when each pod was OOM-killed.
    pub killed: Option<Timestamp>,
}

impl Workload {
    /// Two pods that request five times the CPU that they use, and twice the memory.
    pub fn new(namespace: &str, name: &str) -> Self {
        let size = Size {
            cpu: Allotment::new(Millicores(1000), Millicores(2000)),
            memory: Allotment::new(Bytes::mib(600), Bytes::gib(1)),
        };
        let (namespace, name, cpu, memory) =
            (namespace.into(), name.into(), Millicores(200), Bytes::mib(300));
        Self {
            namespace,
            name,
            replicas: 2,
            size,
            cpu,
            memory,
            throttled: Ratio::ZERO,
            killed: None,
        }
    }

    pub fn metadata(&self, name: &str) -> Value {
        json!({"namespace": self.namespace, "name": name, "labels": {"app": self.name, LABEL: "true"}})
    }

    /// It has no replicas, so that no controller makes pods beside [`Self::pod`]'s.
    pub fn deployment(&self) -> Value {
        let template = json!({"metadata": {"labels": {"app": self.name}}, "spec": {"containers": [container(self.size)]}});
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": self.metadata(&self.name),
            "spec": {"replicas": 0, "selector": {"matchLabels": {"app": self.name}}, "template": template},
        })
    }

    pub fn pod_name(&self, replica: usize) -> String {
        let mut random = self.random(replica as u64);
        let mut part = |letters: &[u8], length| -> String {
            (0..length).map(|_| char::from(letters[random.usize(..letters.len())])).collect()
        };
        format!("{}-7d9c6b5f84-{}", self.name, part(b"bcdfghjklmnpqrstvwxz2456789", 5))
    }

    /// A pod that has run for a week, and belongs to the stored `deployment` directly.
    pub fn pod(&self, replica: usize, deployment: &Value, node: &str, size: Size) -> Value {
        let name = self.pod_name(replica);
        let mut metadata = self.metadata(&name);
        metadata["ownerReferences"] = json!([{
            "apiVersion": "apps/v1", "kind": "Deployment", "name": self.name,
            "uid": deployment["metadata"]["uid"], "controller": true,
        }]);
        let started = jiff::Timestamp::now() - Duration::from_hours(7 * 24);
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": metadata,
            "spec": {"nodeName": node, "containers": [container(size)]},
            "status": running_status(&name, Resources::from(size), format!("{started:.0}")),
        })
    }

    fn random(&self, salt: u64) -> fastrand::Rng {
        let mut hasher = DefaultHasher::new();
        (&self.name, salt).hash(&mut hasher);
        fastrand::Rng::with_seed(hasher.finish())
    }

    /// Load follows the day, with noise by the hour and by the step. It peaks near one.
    fn load(&self, at: Timestamp) -> f64 {
        let seconds = at.unix_seconds();
        let day = (seconds as f64 / 86_400.0 + self.random(0).f64() / 5.0) * TAU;
        let noise = 0.22 * self.random(seconds / 3600).f64().powi(3)
            + 0.08 * self.random(seconds / 300).f64();
        (0.6 + 0.28 * day.sin() + 0.06 * (2.0 * day).cos()) * (0.9 + noise)
    }

    fn usage(&self, at: Timestamp) -> Usage {
        let load = self.load(at);
        let (mean, unreclaimable) = (self.cpu.scale(load), self.memory.scale(0.75 + 0.25 * load));
        let mut rates = CpuHistogram::default();
        for slice in 0..100 {
            // The slices of an exponential distribution, above a floor.
            let burst = -(1.0 - (f64::from(slice) + 0.5) / 100.0).ln();
            rates.record(mean.scale(0.55 + 0.45 * burst), STEP / 100);
        }
        let (needed_cache, other_cache) = (self.memory.scale(0.08), self.memory.scale(0.17));
        let split = MemorySplit { unreclaimable, needed_cache, other_cache, ..<_>::default() };
        Usage {
            span: STEP,
            cpu: Some(CpuUsage { mean, peak: mean.scale(3.0), rates, ..<_>::default() }),
            memory: Some(MemoryUsage {
                working_set: split.in_use(),
                split: Some(split),
                ..<_>::default()
            }),
        }
    }

    /// What agents would have measured in the `span` before `now`.
    pub fn profile(&self, span: Duration, now: Timestamp) -> Profile {
        let mut profile = Profile::default();
        for at in (0..span.div_duration_f64(STEP) as u32).rev().map(|steps| now - STEP * steps) {
            profile.record(&self.usage(at), at, UsagePhase::Steady);
        }
        profile.record_needed_cache(self.memory.scale(1.08), now);
        profile
    }

    /// What the kubelet and kube-state-metrics would have exported.
    pub fn series(&self) -> Vec<Series> {
        (0..self.replicas).flat_map(|replica| self.series_of(&self.pod_name(replica))).collect()
    }

    fn series_of(&self, pod: &str) -> Vec<Series> {
        type Reading = fn(&Workload, Timestamp) -> Option<f64>;
        const PERIODS: f64 = SCRAPE_EVERY.as_secs_f64() * 10.0;
        fn rss(it: &Workload, at: Timestamp) -> f64 {
            it.memory.scale(0.75 + 0.25 * it.load(at)).0 as f64
        }
        // Each has a further label or none, and says whether its readings add up.
        let metrics: [(&str, _, bool, Reading); 8] = [
            ("container_cpu_usage_seconds_total", None, true, |it, at| {
                Some(it.cpu.cores() * it.load(at) * SCRAPE_EVERY.as_secs_f64())
            }),
            ("container_memory_rss", None, false, |it, at| Some(rss(it, at))),
            ("container_memory_working_set_bytes", None, false, |it, at| {
                Some(rss(it, at) + it.memory.0 as f64 / 4.0)
            }),
            ("container_cpu_cfs_periods_total", None, true, |it, _| {
                it.size.cpu.limit.and(Some(PERIODS))
            }),
            ("container_cpu_cfs_throttled_periods_total", None, true, |it, _| {
                it.size.cpu.limit.and(Some(PERIODS * it.throttled.fraction()))
            }),
            ("kube_pod_container_status_restarts_total", None, false, |it, at| {
                Some(it.killed.is_some_and(|then| then < at).into())
            }),
            (
                "kube_pod_container_status_last_terminated_reason",
                Some(("reason", "OOMKilled")),
                false,
                |it, at| it.killed.filter(|&then| then < at).and(Some(1.0)),
            ),
            ("kube_pod_container_resource_limits", Some(("resource", "memory")), false, |it, _| {
                Some(it.size.memory.limit?.0 as f64)
            }),
        ];
        let series = metrics.map(|(name, more, is_counter, reading)| {
            let own = [
                ("__name__", name),
                ("namespace", &self.namespace),
                ("pod", pod),
                ("container", CONTAINER),
            ];
            let labels =
                own.into_iter().chain(more).map(|(name, value)| (name, value.into())).collect();
            let (workload, mut value) = (self.clone(), 0.0);
            let value = move |at| {
                value = reading(&workload, at)? + if is_counter { value } else { 0.0 };
                Some(value)
            };
            Series { labels, value: Box::new(value) }
        });
        series.into()
    }
}

fn container(size: Size) -> Value {
    json!({"name": CONTAINER, "image": "app", "resources": Resources::from(size)})
}

pub fn node(name: &str, pool: &str, cores: u32, gib: u32) -> Value {
    let room = json!({"cpu": cores.to_string(), "memory": format!("{gib}Gi"), "pods": "110"});
    let labels = json!({"node.kubernetes.io/instance-type": pool, "kubernetes.io/hostname": name, LABEL: "true"});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// One of the controller's Events, about a pod's container. `subject` is the pod's metadata.
pub fn event(subject: &Value, reason: &str, is_warning: bool, message: &str) -> Value {
    let (now, pod) = (jiff::Timestamp::now(), subject["name"].as_str().unwrap());
    let name = format!("{pod}.{:x}", now.as_nanosecond());
    json!({
        "apiVersion": "v1", "kind": "Event",
        "metadata": {"namespace": subject["namespace"], "name": name, "labels": {LABEL: "true"}},
        "involvedObject": {
            "kind": "Pod", "namespace": subject["namespace"], "name": pod,
            "fieldPath": format!("spec.containers{{{CONTAINER}}}"),
        },
        "type": if is_warning { "Warning" } else { "Normal" }, "reason": reason, "message": message,
        "action": "Resize", "eventTime": format!("{now:.6}"),
        "reportingComponent": headroom_api::names::CONTROLLER, "reportingInstance": "made-up",
    })
}
