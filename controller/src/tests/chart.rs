//! A controller with the flags and the permissions that a real `helm install` gives it.

use std::{fs, path::Path, process::Command};

use clap::Parser;
use headroom_api::{SizingPolicy, WorkloadSizing};
use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration,
    apps::v1::Deployment,
    autoscaling::v2::HorizontalPodAutoscaler,
    core::v1::{ConfigMap, Pod, Secret, ServiceAccount},
    discovery::v1::EndpointSlice,
    rbac::v1::RoleBinding,
};
use kube::{
    Api, Config, ResourceExt,
    api::{DeleteParams, ListParams},
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    client::{Client, throttled},
    controls::{events, evictable_pod, held_by, raised_limit, refuse_the_raise},
    eventually,
    sources::{History, edit_policy},
    stage::{Controller, Stage, reason},
};
use crate::{Options, names};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../chart");

/// A folder like a mounted `kubernetes.io/tls` Secret, from a new CA.
pub(crate) fn issue(hosts: &[String]) -> TempDir {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "a company's CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let served = CertificateParams::new(hosts).unwrap().signed_by(&key, &authority).unwrap();
    let folder = TempDir::new().unwrap();
    for (file, text) in
        [("ca.crt", authority.pem()), ("tls.crt", served.pem()), ("tls.key", key.serialize_pem())]
    {
        fs::write(folder.path().join(file), text).unwrap();
    }
    folder
}

/// Uninstalled when dropped, since a cluster takes only one.
struct Release<'a> {
    stage: &'a Stage,
    namespace: String,
}

impl<'a> Release<'a> {
    /// It has no pods: the test runs the controller.
    async fn install(stage: &'a Stage, namespace: &str, values: &str) -> Self {
        // The chart makes its own.
        let accounts = stage.api::<ServiceAccount>();
        accounts.delete(names::AGENT_ACCOUNT, &DeleteParams::default()).await.unwrap();
        let release = Self { stage, namespace: namespace.into() };
        let podless = "crds.install=false,controller.replicas=0,agent.nodeSelector.none=none";
        let arguments = ["--create-namespace", "--set", podless, "--set", values];
        let output = release.helm("install").arg(CHART).args(arguments).output();
        let output = output.expect("helm must be on PATH");
        assert!(output.status.success(), "{output:?}");
        release
    }

    fn helm(&self, verb: &str) -> Command {
        let mut helm = Command::new("helm");
        helm.args([verb, "headroom", "--namespace", &self.namespace]);
        helm
    }

    /// Started with the Deployment's flags, but for what only a pod has.
    async fn controller(&self, tls: Option<&Path>) -> Controller {
        let deployments = Api::<Deployment>::namespaced(self.stage.client.clone(), &self.namespace);
        let deployment = json!(deployments.get(names::CONTROLLER).await.unwrap());
        let pod = &deployment["spec"]["template"]["spec"];
        let flags = pod["containers"][0]["args"].as_array().unwrap().iter().map(|flag| {
            let flag = flag.as_str().unwrap();
            match flag.split_once('=') {
                Some((name, "$(POD_NAMESPACE)")) => format!("{name}={}", self.namespace),
                Some((name, "$(POD_IP)")) => format!("{name}=192.0.2.1"),
                Some((name, _)) if name.ends_with("-address") => format!("{name}=127.0.0.1:0"),
                Some((name @ "--tls-directory", _)) => format!("{name}={}", tls.unwrap().display()),
                _ => flag.replace("$(POD_NAME)", "only"),
            }
        });
        let options = Options::parse_from(["controller".to_owned()].into_iter().chain(flags));
        let mut config = Config::infer().await.unwrap();
        let account = pod["serviceAccountName"].as_str().unwrap();
        config.auth_info.impersonate =
            Some(format!("system:serviceaccount:{}:{account}", self.namespace));
        self.stage.run(config, options).await.leading().await
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        let output = self.helm("uninstall").output();
        assert!(std::thread::panicking() || output.unwrap().status.success());
    }
}

async fn throttle(stage: &Stage, controller: &Controller, pod: &Pod) -> Client {
    let client = controller.feed.open(&stage.agent_token().await, 1).await.unwrap();
    client.send(throttled(1, &pod.uid().unwrap().as_str().into()));
    client
}

#[tokio::test]
#[ignore = "needs an API server and helm"]
async fn with_a_companys_ca_it_raises_a_pod_publishes_that_ca_and_makes_none() {
    let stage = Stage::new().await;
    let release = Release::install(&stage, &stage.name, "controller.tlsSecret=ours").await;
    let tls = issue(&[names::feed_host(&stage.name), names::webhook_host(&stage.name)]);
    let ca = fs::read_to_string(tls.path().join("ca.crt")).unwrap();
    let pod = stage.managed_pod().await;
    let controller = release.controller(Some(tls.path())).await;
    assert_eq!(controller.feed.bundle, ca);

    let _agent = throttle(&stage, &controller, &pod).await;
    raised_limit(&stage).await;
    eventually("the webhook's caBundle", async || {
        let all = stage.all::<MutatingWebhookConfiguration>();
        let mut hooks = all.get(names::WEBHOOK_CONFIGURATION).await.unwrap().webhooks?;
        hooks.remove(0).client_config.ca_bundle.filter(|it| it.0 == ca.as_bytes())
    })
    .await;
    assert_eq!(stage.api::<Secret>().get_opt(names::AUTHORITY).await.unwrap(), None);
    controller.stop().await;
}

#[tokio::test]
#[ignore = "needs an API server and helm"]
async fn by_default_it_neither_evicts_nor_tunes_and_names_the_value_that_would_let_it() {
    let stage = Stage::new().await;
    let release = Release::install(&stage, &stage.name, "size=small").await;
    let pod = evictable_pod(&stage, 1).await;
    let controller = release.controller(None).await;
    let lacks = async |expected| {
        let says = |policy: Value| (reason(&policy, "Permitted") == expected).then_some(());
        stage.awaits::<SizingPolicy, _>("web", says).await;
    };
    lacks(Some("NoEviction")).await;
    let _agent = throttle(&stage, &controller, &pod).await;
    refuse_the_raise(&stage).await;
    held_by(&stage, "controller.eviction=true").await;

    edit_policy(&stage, json!({"updateStrategy": {"resizeMethod": "InPlaceOnly"}})).await;
    lacks(None).await;
    let hpa = "
        metadata: {name: web, annotations: {headroom.dev/auto-tune: 'true'}}
        spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}
        ";
    stage.create::<HorizontalPodAutoscaler>(hpa).await;
    lacks(Some("NoHpaTuning")).await;
    for kind in ["eviction", "autoscaler"] {
        let errors = format!("headroom_write_errors_total{{kind=\"{kind}\"}}");
        assert_eq!(controller.metric(&errors).await, 0, "{kind}");
    }
    controller.stop().await;
}

#[tokio::test]
#[ignore = "needs an API server and helm"]
async fn installed_to_recommend_only_it_says_why_auto_does_nothing_and_tries_no_write() {
    let stage = Stage::new().await;
    let release = Release::install(&stage, &stage.name, "recommendOnly=true").await;
    let pod = stage.managed_pod().await;
    let controller = release.controller(None).await;
    let _agent = throttle(&stage, &controller, &pod).await;

    let explained = |policy: Value| {
        let is_explained = reason(&policy, "ModeAllowed") == Some("RecommendOnly");
        is_explained.then(|| policy["status"]["type"].clone())
    };
    assert_eq!(stage.awaits::<SizingPolicy, _>("web", explained).await, "Recommend");
    eventually("a report", async || events(&stage, "WouldRaise").await.pop()).await;
    for kind in ["undo_record", "resize", "eviction"] {
        let errors = format!("headroom_write_errors_total{{kind=\"{kind}\"}}");
        assert_eq!(controller.metric(&errors).await, 0, "{kind}");
    }
    let slices = stage.api::<EndpointSlice>();
    let advertised = eventually("the feed's endpoint", async || {
        Some(slices.list(&ListParams::default()).await.unwrap().items).filter(|it| !it.is_empty())
    });
    assert_eq!(
        advertised.await.iter().map(ResourceExt::name_any).collect::<Vec<_>>(),
        [names::FEED]
    );
    controller.stop().await;
}

#[tokio::test]
#[ignore = "needs an API server, helm, prometheus and promtool"]
async fn an_export_is_forbidden_until_the_namespace_binds_the_charts_role() {
    const MAP: &str = "headroom-deployment-web";
    let stage = Stage::new().await;
    let history = History::start(&stage).await;
    history.allow(&stage).await;
    let home = format!("{}-system", stage.name);
    let release = Release::install(&stage, &home, "webhook.enabled=false").await;
    edit_policy(&stage, json!({"updateStrategy": {"export": {"configMap": true}}})).await;
    let controller = release.controller(None).await;
    let forbidden = |it: Value| (reason(&it, "Exported") == Some("Forbidden")).then_some(());
    stage.awaits::<WorkloadSizing, _>("deployment-web", forbidden).await;

    let binding = format!(
        "
        metadata: {{name: headroom-export}}
        roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-export}}
        subjects: [{{kind: ServiceAccount, name: headroom-controller, namespace: {home}}}]
        "
    );
    stage.create::<RoleBinding>(&binding).await;
    stage.awaits::<ConfigMap, _>(MAP, Some).await;
    edit_policy(&stage, json!({"cpu": {"minAllowed": "150m"}})).await;
    let raised = |map: Value| (map["data"]["app.cpu-request"] == "150m").then_some(());
    stage.awaits::<ConfigMap, _>(MAP, raised).await;

    for (size, millicores) in [("original", 100), ("recommended", 150)] {
        let series = format!("headroom_requested_cpu_cores{{size=\"{size}\"}}");
        let cores = controller.fractional_metric(&series).await;
        assert_eq!((cores * 1000.0).round() as u64, millicores, "{size}");
    }
    assert_eq!(controller.metric("headroom_recommendations").await, 1);

    stage.api::<SizingPolicy>().delete("web", &DeleteParams::default()).await.unwrap();
    let maps = stage.api::<ConfigMap>();
    eventually("its removal", async || maps.get_opt(MAP).await.unwrap().is_none().then_some(()))
        .await;
    assert_eq!(controller.metric("headroom_recommendations").await, 0);
    history.end(&stage).await;
    controller.stop().await;
}
