//! etcd and the Kubernetes control plane. They need no cgroups, so they run on the host.

use std::fs;

use anyhow::Result;

use super::{
    Lab, Options,
    pki::{Authority, SERVER_FLAGS},
};
use crate::{progress, tools};

impl Lab {
    pub(super) fn start_api_server(&self, authority: &Authority, options: &Options) -> Result<()> {
        let version = &options.kubernetes;
        let services: Vec<_> =
            options.ip_family.of_services().iter().map(|it| it.services()).collect();
        fs::write(self.directory.join("admission.yaml"), LIMITED_CLASSES)?;
        authority.write_server_files(&self.directory)?;
        fs::write(self.kubeconfig(), authority.kubeconfig("admin", "system:masters")?)?;
        fs::create_dir(self.programs())?;
        self.add_program(&tools::kubernetes("kubectl", version)?, "kubectl")?;
        let mut etcd = self.command(tools::named("etcd")?);
        let mut api_server = self.command(tools::kubernetes("kube-apiserver", version)?);

        progress(format_args!("starting the Kubernetes {version} control plane"));
        self.start("etcd", etcd.args(["--data-dir=etcd", "--unsafe-no-fsync"]))?;
        self.start(
            "kube-apiserver",
            api_server
                .arg(format!("--advertise-address={}", authority.api_server.ip()))
                .arg(format!("--service-cluster-ip-range={}", services.join(",")))
                .args(SERVER_FLAGS)
                .args(API_SERVER),
        )?;
        self.wait_for("kube-apiserver", "the API server", || {
            self.kubectl().run(&["get", "--raw=/readyz"]).map(drop)
        })
    }

    pub(super) fn start_controllers(&self, version: &str) -> Result<()> {
        let component = |name| tools::kubernetes(name, version).map(|path| self.command(path));
        self.start("kube-scheduler", component("kube-scheduler")?.args(API_CLIENT))?;
        self.start(
            "kube-controller-manager",
            component("kube-controller-manager")?.args(API_CLIENT).args(CONTROLLER_MANAGER),
        )?;
        self.wait_for("kube-controller-manager", "the default service account", || {
            self.kubectl().run(&["get", "serviceaccount", "default"]).map(drop)
        })
    }
}

/// As on GKE, a pod of a system priority class needs a quota for that class.
const LIMITED_CLASSES: &str = "
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes:
            - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
";

const API_SERVER: &[&str] = &[
    "--etcd-servers=http://127.0.0.1:2379",
    "--authorization-mode=Node,RBAC",
    // OpenShift has the second.
    "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
    "--admission-control-config-file=admission.yaml",
    "--allow-privileged",
    "--kubelet-preferred-address-types=InternalIP",
    "--enable-aggregator-routing",
];

const API_CLIENT: &[&str] = &["--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0"];

const CONTROLLER_MANAGER: &[&str] = &[
    "--root-ca-file=ca.crt",
    "--service-account-private-key-file=tokens.key",
    // An emulated node on a busy host misses heartbeats without being dead.
    "--node-monitor-grace-period=10m",
    // Each decision of an HPA also waits for the adapter's window.
    "--horizontal-pod-autoscaler-sync-period=2s",
    "--horizontal-pod-autoscaler-downscale-stabilization=25s",
    "--horizontal-pod-autoscaler-initial-readiness-delay=1s",
    "--horizontal-pod-autoscaler-cpu-initialization-period=10s",
];
