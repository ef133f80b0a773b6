use headroom_model::{Allotment, Bytes, Capacity, Millicores, Size, Timestamp};
use headroom_sizing::facts::ResizeCondition;
use serde_json::{Value, json};

use super::*;
use crate::native::yaml;

const POD: &str = "
metadata: {name: api-1, namespace: shop, uid: u1, resourceVersion: '41', generation: 3}
spec:
  nodeName: worker
  initContainers:
  - {name: migrate, resources: {requests: {cpu: '2'}}}
  - {name: proxy, restartPolicy: Always, resources: {requests: {cpu: 10m, memory: '0'}}}
  containers:
  - name: app
    resources: {requests: {cpu: '0.25', memory: 64Mi}, limits: {memory: 1e9}}
    resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]
status:
  phase: Running
  initContainerStatuses:
  - name: proxy
    containerID: cri-o://p1
    state: {running: {startedAt: '1970-01-01T00:01:40Z'}}
    resources: {requests: {cpu: 10m}}
  containerStatuses:
  - name: app
    containerID: containerd://a2
    restartCount: 2
    state: {waiting: {reason: CrashLoopBackOff}}
    lastState: {terminated: {containerID: 'containerd://a2', exitCode: 137, reason: Error,
      startedAt: '1970-01-01T00:01:00Z', finishedAt: '1970-01-01T00:01:30Z'}}
    resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 1G}}
";

fn facts(edit: impl FnOnce(&mut Value)) -> PodFacts {
    let mut object: Value = yaml(&POD.replace("1e9", "'1e9'"));
    edit(&mut object);
    pod(&serde_json::from_value(object).unwrap(), "headroom-system").unwrap()
}

#[test]
fn containers_come_in_the_order_of_their_roles() {
    let pod = facts(|_| ());
    let request = |cpu| Size { cpu: Allotment::request_only(Millicores(cpu)), ..Size::default() };
    let [app, proxy, init] = pod.containers.as_slice() else { panic!("{:?}", pod.containers) };
    assert_eq!((app.role, proxy.role), (Role::App, Role::Sidecar));
    assert_eq!(proxy.spec, request(10), "a request of zero is no request");
    assert_eq!(proxy.id, Some("p1".into()));
    assert_eq!(proxy.running_since, Some(Timestamp::from_unix_seconds(100)));
    assert_eq!((init.role, init.spec), (Role::Init { after_sidecars: 0 }, request(2000)));
}

#[test]
fn a_crash_looping_container_keeps_its_last_run_and_137_counts_as_killed() {
    let app = facts(|_| ()).containers.remove(0);
    assert_eq!(app.spec.cpu, Allotment::request_only(Millicores(250)));
    assert_eq!(app.spec.memory, Allotment::new(Bytes::mib(64), Bytes(1_000_000_000)));
    assert_eq!((app.running_since, app.restarts), (None, 2));
    let (at, ran) = (Timestamp::from_unix_seconds(90), Duration::from_secs(30));
    assert_eq!(
        app.last_exit.map(|exit| *exit),
        Some(Exit { id: "a2".into(), killed: true, out_of_memory: false, failed: true, at, ran })
    );
    assert_eq!((app.restart_on_cpu_resize, app.restart_on_memory_resize), (false, true));
}

fn pending(reason: &str, generation: Option<i64>) -> Value {
    json!({"type": "PodResizePending", "status": "True", "reason": reason, "message": "full",
           "observedGeneration": generation})
}

#[test]
fn a_resize_condition_counts_only_for_the_current_generation() {
    let resize = |conditions| facts(|pod| pod["status"]["conditions"] = conditions).resize;
    let failing = json!({"type": "PodResizeInProgress", "status": "True", "reason": "Error",
                         "message": "in use", "observedGeneration": 3});
    assert_eq!(resize(json!([pending("Deferred", Some(2))])), None);
    assert_eq!(resize(json!([failing])), Some(ResizeCondition::Error("in use".into())));
    assert_eq!(
        resize(json!([failing, pending("Infeasible", Some(3))])),
        Some(ResizeCondition::Infeasible("full".into()))
    );
}

#[test]
fn on_1_33_a_condition_counts_until_the_spec_asks_for_nothing_new() {
    let resize = |cpu: &str| {
        let pod = facts(|pod| {
            pod["status"]["conditions"] = json!([pending("Deferred", None)]);
            pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = cpu.into();
        });
        pod.resize
    };
    assert_eq!(resize("3"), Some(ResizeCondition::Deferred("full".into())));
    assert_eq!(resize("100m"), None);
}

#[test]
fn each_exemption_is_recognised() {
    let annotated = |key: &str, value: &str| {
        facts(|pod| pod["metadata"]["annotations"] = json!({key: value})).exempt
    };
    assert_eq!(annotated("headroom.dev/skip", "true"), Some(Exemption::SkipAnnotation));
    assert_eq!(annotated("headroom.dev/skip", "yes"), Some(Exemption::SkipAnnotation));
    assert_eq!(annotated("headroom.dev/skip", "false"), None);
    assert_eq!(annotated("kubernetes.io/config.mirror", "abc"), Some(Exemption::StaticPod));
    let windows = facts(|pod| pod["spec"]["os"] = json!({"name": "windows"}));
    assert_eq!(windows.exempt, Some(Exemption::Windows));

    let agent_in = |namespace: &str| {
        let pod = facts(|pod| {
            pod["metadata"]["namespace"] = namespace.into();
            pod["spec"]["serviceAccountName"] = "headroom-agent".into();
        });
        pod.exempt
    };
    assert_eq!(agent_in("headroom-system"), Some(Exemption::Headroom));
    assert_eq!(agent_in("shop"), None);
}

#[test]
fn pod_level_resources_count_as_one_more_container() {
    let pod = facts(|pod| {
        pod["spec"]["resources"] = json!({"requests": {"cpu": "3"}});
        pod["spec"]["overhead"] = json!({"cpu": "100m", "memory": "20Mi"});
    });
    let shared = pod.containers.last().unwrap();
    assert_eq!((shared.role, shared.spec.to_string().as_str()), (Role::Pod, "cpu 3/-, memory -/-"));
    assert_eq!(shared.running_since, Some(Timestamp::from_unix_seconds(100)));
    assert_eq!(pod.overhead, Capacity { cpu: Millicores(100), memory: Bytes::mib(20) });
}

#[test]
fn another_projects_stateful_set_is_not_taken_for_the_built_in_kind() {
    let owned_by = |api_version: &str| {
        let owner = json!({"apiVersion": api_version, "kind": "StatefulSet", "name": "db",
                           "uid": "o1", "controller": true});
        facts(|pod| pod["metadata"]["ownerReferences"] = json!([owner])).workload
    };
    assert_eq!(owned_by("apps/v1").unwrap().to_string(), "StatefulSet shop/db");
    assert_eq!(owned_by("apps.kruise.io/v1beta1"), None);
}

#[test]
fn a_node_autoscalers_annotation_keeps_a_pod_from_eviction_for_ever_or_for_a_while() {
    let until = |key: &str, value: &str| {
        let pod = facts(|pod| {
            pod["metadata"]["annotations"] = serde_json::json!({key: value});
            pod["status"]["startTime"] = "1970-01-01T01:00:00Z".into();
        });
        pod.do_not_disrupt_until
    };
    let [soon, never] = [9_000_000, u64::MAX].map(|at| Some(Timestamp::from_unix_millis(at)));
    assert_eq!(until("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), never);
    assert_eq!(until("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"), None);
    let karpenter =
        ["true", "1h30m", "false"].map(|value| until("karpenter.sh/do-not-disrupt", value));
    assert_eq!(karpenter, [never, soon, None]);
}
