//! Kubernetes' own objects, with the fields and at the length that a real cluster's have.

use std::{collections::BTreeMap, net::SocketAddr};

use headroom_api::{
    names::{CONTROLLER, FEED_PORT},
    status::Resources,
};
use headroom_model::Size;
use serde_json::{Value, json};

use super::{Container, Pod, REPLICAS, Workload, node_name, uid};

const LONG_AGO: &str = "2025-01-06T09:00:00Z";
const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
/// One workload in this many keeps its pods on nodes of their own, and spreads them over zones.
const SPREAD_EVERY: usize = 3;
/// The next deploy's ReplicaSet, the one that has the pods, and two that earlier deploys left.
const REVISIONS: [&str; 4] = ["84c7d6b9f5", "7d9c6b5f84", "5f6d8c7b49", "6b8f9d4c57"];

pub(crate) fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub(crate) fn account(namespace: &str, name: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
}

pub(crate) fn node(number: usize) -> Value {
    let room = json!({"cpu": "64", "memory": "256Gi", "pods": "110"});
    let images = (0..30).map(|image| {
        let name = format!("registry.example/service-{image:05}");
        let names = [format!("{name}@sha256:{image:064x}"), format!("{name}:1.42.0")];
        json!({"names": names, "sizeBytes": 120_000_000})
    });
    let conditions = [("MemoryPressure", "False"), ("DiskPressure", "False"), ("Ready", "True")];
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": node_name(number),
            "labels": {
                "kubernetes.io/os": "linux",
                "node.kubernetes.io/instance-type": "large",
                HOST: node_name(number),
                ZONE: format!("zone-{}", number % 3),
            },
        },
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": conditions.map(|(kind, status)| condition(kind, status)),
            "images": images.collect::<Value>(),
            "nodeInfo": {"kubeletVersion": "v1.34.3", "operatingSystem": "linux"},
        },
    })
}

/// A pod of the controller that is ready, and whose feed is at this address.
pub(crate) fn replica(namespace: &str, name: &str, feed: SocketAddr) -> Value {
    let port = json!({"name": FEED_PORT, "containerPort": feed.port()});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"serviceAccountName": CONTROLLER, "containers": [{"name": "controller", "ports": [port]}]},
        "status": {"phase": "Running", "podIP": feed.ip(), "conditions": [condition("Ready", "True")]},
    })
}

/// A quota with room to spare. `surge` pods are being replaced.
pub(super) fn quota(namespace: &str, surge: u32) -> Value {
    let hard = json!({"requests.cpu": "500", "limits.cpu": "2000", "requests.memory": "2Ti"});
    let [cores, gib] = [60 + surge, 150 + surge];
    let used = json!({"requests.cpu": cores.to_string(), "limits.cpu": "300", "requests.memory": format!("{gib}Gi")});
    json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"namespace": namespace, "name": "compute"},
        "spec": {"hard": hard},
        "status": {"hard": hard, "used": used},
    })
}

pub(super) fn autoscaler(workload: &Workload, utilization: u32) -> Value {
    let metric = |side: &str, value: Value| json!({"type": "Resource", "resource": {"name": "cpu", side: value}});
    let conditions =
        [("AbleToScale", "True"), ("ScalingActive", "True"), ("ScalingLimited", "False")];
    json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"namespace": workload.id.namespace, "name": workload.id.name, "labels": labels(workload)},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": workload.id.name},
            "minReplicas": 2,
            "maxReplicas": 20,
            "metrics": [metric("target", json!({"type": "Utilization", "averageUtilization": 60}))],
        },
        "status": {
            "currentReplicas": REPLICAS,
            "desiredReplicas": REPLICAS,
            "currentMetrics": [metric("current", json!({"averageUtilization": utilization}))],
            "conditions": conditions.map(|(kind, status)| condition(kind, status)),
        },
    })
}

/// From the one that has the pods.
fn revisions(workload: &Workload) -> &'static [&'static str] {
    &REVISIONS[usize::from(workload.deploys == 0)..]
}

/// The Deployment and its `ReplicaSet`s.
pub(super) fn owners(workload: &Workload) -> impl Iterator<Item = Value> {
    let name = &*workload.id.name;
    let template = json!({"metadata": {"labels": labels(workload)}, "spec": spec(workload, |container| container.original)});
    let object = move |kind: &str, name: &str, replicas: usize, owners: &[Value]| {
        json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {
                "namespace": workload.id.namespace,
                "name": name,
                "labels": labels(workload),
                "ownerReferences": owners,
            },
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": labels(workload)},
                "template": template,
            },
        })
    };
    let deployment = object("Deployment", name, REPLICAS, &[]);
    let sets = revisions(workload).iter().zip([REPLICAS, 0, 0]).map(move |(revision, replicas)| {
        let owner = owner("Deployment", name, uid(1, workload.number));
        object("ReplicaSet", &format!("{name}-{revision}"), replicas, &[owner])
    });
    [deployment].into_iter().chain(sets)
}

/// What all replicas have in common. [`identify`] makes it one of them.
pub(super) fn pod(workload: &Workload, mut annotations: BTreeMap<String, String>) -> Value {
    let set = format!("{}-{}", workload.id.name, revisions(workload)[0]);
    annotations.insert("prometheus.io/scrape".into(), "true".into());
    let statuses = workload.service.containers.iter().map(|container| {
        let resources = Resources::from(container.size);
        json!({
            "name": container.name,
            "image": image(workload, container),
            "imageID": format!("registry.example/{}@sha256:{:064x}", container.name, workload.number),
            "ready": true,
            "started": true,
            "restartCount": 0,
            "state": {"running": {"startedAt": LONG_AGO}},
            "resources": resources,
            "allocatedResources": resources.requests,
            "volumeMounts": mounts(),
        })
    });
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": workload.id.namespace,
            "generateName": format!("{set}-"),
            "labels": labels(workload),
            "annotations": annotations,
            "ownerReferences": [owner("ReplicaSet", &set, uid(2, workload.number))],
        },
        "spec": spec(workload, |container| container.size),
        "status": {
            "phase": "Running",
            "qosClass": "Burstable",
            "startTime": LONG_AGO,
            "conditions": conditions.map(|kind| condition(kind, "True")),
            "containerStatuses": statuses.collect::<Value>(),
        },
    })
}

pub(super) fn identify(object: &mut Value, workload: &Workload, pod: &Pod) {
    let name = format!("{}-{}-{:05x}", workload.id.name, revisions(workload)[0], pod.number);
    object["metadata"]["name"] = name.into();
    object["metadata"]["uid"] = pod.uid.as_str().into();
    object["spec"]["nodeName"] = node_name(pod.node).into();
    for index in 0..pod.service.containers.len() {
        object["status"]["containerStatuses"][index]["containerID"] =
            format!("containerd://{}", pod.container_id(index)).into();
    }
}

pub(super) fn image(workload: &Workload, container: &Container) -> String {
    format!("registry.example/{}/{}:1.42.{}", workload.id.name, container.name, workload.deploys)
}

fn spec(workload: &Workload, size: fn(&Container) -> Size) -> Value {
    let variables = (0..12).map(|number| {
        json!({"name": format!("UPSTREAM_{number}_URL"), "value": "https://backend.example:8443"})
    });
    let variables: Value = variables.collect();
    let probe = json!({
        "httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"},
        "periodSeconds": 10, "timeoutSeconds": 1, "successThreshold": 1, "failureThreshold": 3,
    });
    let containers = workload.service.containers.iter().zip(8080..).map(|(container, port)| {
        json!({
            "name": container.name,
            "image": image(workload, container),
            "imagePullPolicy": "IfNotPresent",
            "env": variables,
            "ports": [{"containerPort": port, "protocol": "TCP"}],
            "resources": Resources::from(size(container)),
            "livenessProbe": probe,
            "readinessProbe": probe,
            "securityContext": {"runAsNonRoot": true, "capabilities": {"drop": ["ALL"]}},
            "terminationMessagePath": "/dev/termination-log",
            "volumeMounts": mounts(),
        })
    });
    let tolerations = ["not-ready", "unreachable"].map(|taint| {
        let key = format!("node.kubernetes.io/{taint}");
        json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
    });
    let mut spec = json!({
        "containers": containers.collect::<Value>(),
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "serviceAccountName": "default",
        "tolerations": tolerations,
        "volumes": [
            {"name": "settings", "configMap": {"name": workload.id.name, "defaultMode": 420}},
            {"name": "keys", "secret": {"secretName": workload.id.name, "defaultMode": 420}},
        ],
    });
    if workload.number.is_multiple_of(SPREAD_EVERY) {
        let own = json!({"matchLabels": {"app.kubernetes.io/name": workload.id.name}});
        spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
            json!([{"labelSelector": own, "topologyKey": HOST}]);
        spec["topologySpreadConstraints"] = json!([
            {"labelSelector": own, "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"},
        ]);
    }
    spec
}

fn mounts() -> [Value; 2] {
    ["settings", "keys"]
        .map(|name| json!({"name": name, "mountPath": format!("/etc/{name}"), "readOnly": true}))
}

fn labels(workload: &Workload) -> Value {
    json!({
        "app.kubernetes.io/name": workload.id.name,
        "app.kubernetes.io/part-of": workload.id.namespace,
        "app.kubernetes.io/managed-by": "Helm",
        "tier": "backend",
    })
}

fn owner(kind: &str, name: &str, uid: String) -> Value {
    let uid = Value::from(uid);
    json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true})
}

fn condition(kind: &str, status: &str) -> Value {
    json!({"type": kind, "status": status, "lastTransitionTime": LONG_AGO})
}
