//! Headroom itself, installed from daemonset.yaml.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use headroom_testkit::{Run, wait};

use crate::{kubectl::Kubectl, pod::Pod};

const MANIFEST: &str = include_str!("../../daemonset.yaml");
const BRAKING_AGENT: &str = include_str!("../../brake.yaml");
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../chart");
pub const NAMESPACE: &str = "headroom-system";
pub(crate) const AGENT: &str = "daemonset/headroom-agent";
pub(crate) const CONTROLLER: &str = "deployment/headroom-controller";

/// What comes before the names of the images.
#[derive(Clone, smart_default::SmartDefault)]
pub struct Registry(#[default = "headroom.local"] pub String);

impl Registry {
    /// The product's image without a tag.
    pub fn repository(&self) -> String {
        format!("{}/headroom", self.0.trim_end_matches('/'))
    }

    pub fn headroom(&self) -> String {
        format!("{}:{}", self.repository(), env!("CARGO_PKG_VERSION"))
    }

    pub fn workload(&self) -> String {
        format!("{}-workload:{}", self.repository(), env!("CARGO_PKG_VERSION"))
    }

    fn manifest(&self) -> String {
        self.localise(MANIFEST)
    }

    fn localise(&self, manifest: &str) -> String {
        manifest.replace(&Self::default().headroom(), &self.headroom())
    }
}

/// Installs into a lab. It replaces any pods of an earlier install, since an image may have changed
/// under the same name.
pub fn afresh(kubectl: &Kubectl, registry: &Registry) -> Result<()> {
    let kubectl = kubectl.within(NAMESPACE);
    kubectl.run(&["delete", AGENT, CONTROLLER, "--ignore-not-found", "--cascade=foreground"])?;
    apply(&kubectl, registry, &with_a_long_lease(&registry.manifest()))
}

/// An emulated node can stall for longer than the default Lease. A leader that loses it in the middle
/// of a write makes no Event for that write, and the stories wait for Events.
fn with_a_long_lease(manifest: &str) -> String {
    manifest.replace("--lease-duration-seconds=15", "--lease-duration-seconds=90")
}

/// Leaves alone an install that its owner may have tuned.
pub fn unless_present(kubectl: &Kubectl, registry: &Registry) -> Result<()> {
    let kubectl = kubectl.within(NAMESPACE);
    let controllers =
        ["deployments", "--all-namespaces", "--field-selector=metadata.name=headroom-controller"];
    if !kubectl.list(&controllers)?.is_empty() {
        return Ok(());
    }
    apply(&kubectl, registry, &registry.manifest())
}

fn apply(kubectl: &Kubectl, registry: &Registry, manifest: &str) -> Result<()> {
    kubectl.feed(&["apply", "--filename=-"], manifest)?;
    until_running(kubectl).with_context(|| format!("can the nodes get {}?", registry.headroom()))
}

/// Waits until both parts have rolled out, and an agent has connected.
pub fn until_running(kubectl: &Kubectl) -> Result<()> {
    let kubectl = kubectl.within(NAMESPACE);
    for part in [CONTROLLER, AGENT] {
        kubectl.run(&["rollout", "status", part, "--timeout=5m"])?;
    }
    wait::until("an agent to connect", || {
        let log = kubectl.run(&["logs", AGENT])?;
        ensure!(log.contains("the feed is connected"), "its log says:\n{log}");
        Ok(())
    })
}

/// Leaves the cluster to `meanwhile` with no trace of Headroom, and then applies daemonset.yaml again.
pub fn from_scratch(kubectl: &Kubectl, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
    let kubectl = kubectl.within(NAMESPACE);
    let remove = || kubectl.feed(&["delete", "--ignore-not-found", "--filename=-"], MANIFEST);
    remove()?;
    kubectl.run(&["create", "namespace", NAMESPACE])?;
    kubectl.run(&[
        "label",
        "namespace",
        NAMESPACE,
        "pod-security.kubernetes.io/enforce=privileged",
    ])?;
    let outcome = meanwhile().inspect_err(|_| println!("{}", diagnosis(&kubectl)));
    remove().and_then(|_| unless_present(&kubectl, &Registry::default())).and(outcome)
}

/// Runs `meanwhile` with agents that can brake, and then puts those of daemonset.yaml back.
pub fn with_brake<T>(
    kubectl: &Kubectl,
    registry: &Registry,
    meanwhile: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let kubectl = kubectl.within(NAMESPACE);
    let roll_out = |manifest| {
        let apply = ["apply", "--filename=-", "--selector=app.kubernetes.io/component=agent"];
        kubectl.feed(&apply, &registry.localise(manifest))?;
        kubectl.run(&["rollout", "status", AGENT, "--timeout=5m"])
    };
    let outcome = roll_out(BRAKING_AGENT).and_then(|_| meanwhile());
    roll_out(MANIFEST)?;
    outcome
}

/// Runs `meanwhile` with a controller that has this chart value, and then puts daemonset.yaml's back.
pub fn with_value(
    kubectl: &Kubectl,
    registry: &Registry,
    value: &str,
    meanwhile: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let kubectl = kubectl.within(NAMESPACE);
    let roll_out = |manifest: &str| {
        kubectl.feed(&["apply", "--filename=-"], &registry.localise(manifest))?;
        kubectl.run(&["rollout", "status", CONTROLLER, "--timeout=5m"]).map(drop)
    };
    let mut helm = Command::new("helm");
    helm.args(["template", "headroom", CHART, "--namespace", NAMESPACE, "--set", value]);
    let outcome = roll_out(&helm.arg("--kube-version=1.34.0").read()?).and_then(|()| meanwhile());
    roll_out(MANIFEST).and(outcome)
}

/// Removes the agents and the controller, and installs them again after `meanwhile`.
pub fn uninstalled(
    kubectl: &Kubectl,
    registry: &Registry,
    meanwhile: impl FnOnce() -> Result<()>,
) -> Result<()> {
    kubectl.within(NAMESPACE).run(&["delete", AGENT, CONTROLLER, "--cascade=foreground"])?;
    let outcome = meanwhile();
    unless_present(kubectl, registry).and(outcome)
}

/// Stops every replica of the controller, and starts new ones after `meanwhile`.
pub fn without_controller(kubectl: &Kubectl, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
    let kubectl = kubectl.within(NAMESPACE);
    let replicas = format!("--replicas={}", kubectl.get(&[CONTROLLER])?["spec"]["replicas"]);
    kubectl.run(&["scale", CONTROLLER, "--replicas=0"])?;
    let stopped = wait::until_true("the controller to stop", || {
        let pods = kubectl.list(&["pods", "--selector=app.kubernetes.io/component=controller"])?;
        Ok(pods.is_empty())
    });
    let outcome = stopped.and_then(|()| meanwhile());
    kubectl.run(&["scale", CONTROLLER, &replicas])?;
    kubectl.run(&["rollout", "status", CONTROLLER, "--timeout=5m"])?;
    outcome
}

/// Asked for the Deployment's log, kubectl may pick a standby's.
pub fn leaders_log(kubectl: &Kubectl) -> Result<String> {
    kubectl.within(NAMESPACE).run(&["logs", &leader(kubectl)?.name])
}

pub fn leader(kubectl: &Kubectl) -> Result<Pod> {
    let kubectl = kubectl.within(NAMESPACE);
    let lease = kubectl.get(&["lease/headroom-controller"])?;
    let name = lease["spec"]["holderIdentity"].as_str().context("no replica leads")?.into();
    Ok(Pod { kubectl, name })
}

/// The webhook fails open within seconds, and an emulated node can stall for longer.
pub fn be_patient_with_the_webhook(kubectl: &Kubectl) -> Result<()> {
    let patch = r#"--patch={"webhooks": [{"name": "pods.headroom.dev", "timeoutSeconds": 30}]}"#;
    kubectl.run(&["patch", "mutatingwebhookconfiguration/headroom", patch]).map(drop)
}

pub fn diagnosis(kubectl: &Kubectl) -> String {
    let kubectl = kubectl.within(NAMESPACE);
    let logs = |part| kubectl.show(&["logs", part, "--all-pods", "--tail=150"]);
    [kubectl.show(&["get", "pods,events"]), logs(CONTROLLER), logs(AGENT)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_pods_of_the_manifest_run_the_image_that_we_build() {
        let manifest = Registry("registry.example/team/".into()).manifest();
        let images: Vec<_> =
            manifest.lines().filter_map(|line| line.trim().strip_prefix("image: ")).collect();
        let expected = format!("\"registry.example/team/headroom:{}\"", env!("CARGO_PKG_VERSION"));
        assert_eq!(images, [&expected, &expected]);
    }

    #[test]
    fn the_manifest_has_the_lease_that_the_lab_lengthens() {
        assert_ne!(with_a_long_lease(MANIFEST), MANIFEST);
    }
}
