//! `nodes`, beside the real scheduler. The nodes are only API objects, and keep other tests' pods off.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use headroom_sizing::facts::WorkloadKind;
use headroom_testkit::wait;
use serde_json::{Value, json};

use crate::{
    fixtures::{Fixture, documents, rows, yaml},
    test_env::{TestEnv, assert_has},
};

const NODES: usize = 12;
const POOL: &str = "packed";

/// A workload's name, its replicas, its CPU request now and under Auto, and more of its pods' spec.
type Workload = (&'static str, usize, [&'static str; 2], &'static str);

const NOW: usize = 0;
const REACHABLE: usize = 1;

const WORKLOADS: [Workload; 7] = [
    ("db", 1, ["1", "1"], "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]"),
    ("apart", 5, ["200m", "200m"], APART),
    ("spread", 5, ["1", "300m"], SPREAD),
    ("fast", 3, ["1500m", "500m"], "nodeSelector: {disk: ssd}"),
    ("beside", 1, ["100m", "100m"], BESIDE),
    ("plain", 17, ["1", "250m"], ""),
    ("licensed", 1, ["100m", "100m"], "schedulerName: other"),
];
const APART: &str = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
    {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: apart}}}]}}";
const BESIDE: &str = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
    {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: db}}}]}}";
const SPREAD: &str = "topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone,
    maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: spread}}}]";

struct Cluster(TestEnv);

impl Cluster {
    /// Twelve nodes in three zones, with the pods dealt out over all but the first.
    fn new() -> Self {
        let cluster = Self(TestEnv::new());
        cluster.0.apply(&documents(&(0..NODES).map(node).collect::<Vec<_>>()));
        cluster.0.apply(&format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {POOL}}}, spec: {{
              capacity: {{storage: 1Gi}}, accessModes: [ReadWriteOnce], hostPath: {{path: /data}},
              nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [
                {{key: topology.kubernetes.io/zone, operator: In, values: [zone-1]}}]}}]}}}}}}}}
---
            {{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{
              volumeName: {POOL}, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}"
        ));
        for (name, _, [_, cpu], _) in WORKLOADS {
            let mut sized = Fixture::new(&cluster.0, name, "");
            sized.status.id.kind = WorkloadKind::Other("Rollout".into());
            sized.advice[0]["reachable"] = json!({"requests": {"cpu": cpu}});
            cluster.0.apply(&sized.sizing().to_string());
        }
        cluster.deal(NOW);
        cluster
    }

    fn deal(&self, size: usize) {
        let names =
            WORKLOADS.iter().flat_map(|it| (0..it.1).map(move |at| format!("{}-{at}", it.0)));
        for (name, node) in names.zip((1..NODES).cycle()) {
            let mut pod = pod(&name, size);
            pod["spec"]["nodeName"] = json!(format!("{POOL}-{node}"));
            self.0.apply(&pod.to_string());
        }
    }

    /// Waits until every pod has a node, and returns those.
    fn placed(&self) -> BTreeMap<String, String> {
        let placed = |pod: &Value| {
            let node =
                pod["spec"]["nodeName"].as_str().with_context(|| pod["status"].to_string())?;
            Ok((text(&pod["metadata"]["name"]).into(), node.into()))
        };
        let all = || items(&self.0.get("pods")["items"]).map(placed).collect();
        wait::until("the scheduler to place every pod", all).unwrap()
    }

    /// Makes a pod at its reachable size that only this node can take, and only if the scheduler agrees.
    fn offer(&self, name: &str, node: &str) {
        let mut pod = pod(name, REACHABLE);
        pod["spec"]["containers"][0]["resources"]["limits"] =
            json!({format!("test.example/{node}"): "1"});
        self.0.apply(&pod.to_string());
    }

    fn delete_pods(&self, selector: &str) {
        self.0.kubectl(&["delete", "pods", selector, "--force", "--wait=false"]);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.0.kubectl(&["delete", "nodes", &format!("--selector=team={POOL}"), "--wait=false"]);
        self.0.kubectl(&["delete", "persistentvolume", POOL, "--wait=false"]);
    }
}

fn node(number: usize) -> Value {
    let name = format!("{POOL}-{number}");
    let room =
        json!({"cpu": "4", "memory": "8Gi", "pods": "9", format!("test.example/{name}"): "99"});
    let mut taints = vec![json!({"key": POOL, "effect": "NoSchedule"})];
    taints.extend((number == 0).then(|| json!({"key": "reserved", "effect": "NoSchedule"})));
    let labels = json!({
        "team": POOL,
        "node.kubernetes.io/instance-type": POOL,
        "kubernetes.io/hostname": name,
        "topology.kubernetes.io/zone": format!("zone-{}", number % 3),
        "disk": if number < 4 { "ssd" } else { "hdd" },
    });
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// The pod `WORKLOAD-NUMBER`, with its request of `NOW` or the `REACHABLE` one.
fn pod(name: &str, size: usize) -> Value {
    let (app, _, cpu, more) = WORKLOADS.into_iter().find(|it| name.starts_with(it.0)).unwrap();
    let mut pod = crate::fixtures::pod(name, app, <_>::default(), None);
    pod.as_object_mut().unwrap().remove("status");
    pod["metadata"]["labels"] = json!({"app": app});
    pod["spec"] = yaml(&format!(
        "{{containers: [{{name: app, image: app, resources: {{requests: {{cpu: '{}'}}}}}}],
        tolerations: [{{key: {POOL}, operator: Exists}}], {more}}}",
        cpu[size]
    ));
    pod
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
#[ignore = "needs an API server"]
fn the_scheduler_takes_every_move_of_the_plan_and_the_nodes_that_are_counted_go() {
    let cluster = Cluster::new();
    let (env, before) = (&cluster.0, cluster.placed());
    env.headroom("nodes --pool-label absent").assert_fails(1, "no node has the label absent");
    let plan = env.headroom("nodes --pool-label team -o json").json();
    let pool = items(&plan["pools"]).find(|pool| pool["name"] == POOL).unwrap();
    let count = |name: &str| pool[name].as_u64().unwrap() as usize;
    // The pods request 28.7 cores now and 9.5 under Auto, and five of them keep apart.
    assert_eq!(["byRepacking", "byHeadroom", "couldGo"].map(count), [4, 3, 7]);
    let table = rows(&env.headroom("nodes").ok()).join("\n");
    assert_has(&table, &["packed|12|7|4|3|pods|", "rollout/apart|1|pod anti-affinity"]);
    assert_has(&env.headroom("report -A -o -").ok(), &["could go", POOL, "rollout/apart"]);
    assert_eq!(cluster.placed(), before, "it has changed something");

    cluster.delete_pods("--all");
    cluster.deal(REACHABLE);
    for step in items(&plan["steps"]).filter(|step| step["remove"].to_string().contains(POOL)) {
        let node = text(&step["remove"]);
        cluster.delete_pods(&format!("--field-selector=spec.nodeName={node}"));
        env.kubectl(&["delete", "node", node]);
        for moved in items(&step["moves"]) {
            cluster.offer(text(&moved["pod"]), text(&moved["to"]));
            cluster.placed();
        }
    }
    let after = cluster.placed();
    let left = env.kubectl(&["get", "nodes", &format!("--selector=team={POOL}"), "--output=name"]);
    assert_eq!((after.len(), left.lines().count()), (before.len(), NODES - count("couldGo")));
    assert_eq!(after["licensed-0"], "packed-11");

    // The scheduler would have refused a move against the rules.
    cluster.offer("apart-9", &after["apart-0"]);
    wait::until("a refusal", || {
        let status = env.get("pod/apart-9")["status"].to_string();
        ensure!(status.contains("anti-affinity"), "it has {status}");
        Ok(())
    })
    .unwrap();
}
