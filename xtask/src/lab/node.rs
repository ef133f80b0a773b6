//! The node: cgroup v2, containerd and a kubelet.

use std::{fs, path::PathBuf};

use anyhow::{Result, ensure};

use serde_json::json;

use super::{
    CgroupDriver, Lab, Options,
    disk::{System, make_disk},
    machine,
    network::{HOST, NODE, PODS},
    pki::Authority,
};
use crate::{archive::Image, progress, tools};

const BUSYBOX_IMAGE: &str = "headroom.local/busybox:1";

impl Lab {
    pub(super) fn start_node(&self, authority: &Authority, options: &Options) -> Result<()> {
        ensure!(cfg!(target_arch = "x86_64"), "the lab's node needs an x86-64 host");
        tools::require_system(&[("mkfs.ext4", "e2fsprogs")])?;
        let system = System::prepare()?;
        let settings = self.write_settings_disk(&system, authority, options)?;
        self.boot(&system, &settings, &options.kernel_arguments)
    }

    pub(super) fn wait_for_node(&self) -> Result<()> {
        progress("waiting for the node");
        self.wait_for(machine::DAEMON, "the node's shell", || {
            self.shell("true", &[], &mut Vec::new())
        })?;
        self.wait_for(machine::DAEMON, "the node to be ready", || {
            let ready = ["wait", "node/node-1", "--for=condition=Ready", "--timeout=5s"];
            self.kubectl().run(&ready).map(drop)
        })
    }

    /// The disk that the node mounts at `/lab`: all that differs from one lab to the next.
    fn write_settings_disk(
        &self,
        system: &System,
        authority: &Authority,
        options: &Options,
    ) -> Result<PathBuf> {
        let staging = tempfile::tempdir_in(&self.directory)?;
        let file = |name: &str| staging.path().join(name);
        for program in ["kubelet", "kube-proxy"] {
            fs::copy(tools::kubernetes(program, &options.kubernetes)?, file(program))?;
        }
        fs::create_dir(file("static-pods"))?;
        fs::create_dir(file("cni"))?;
        for (name, text) in [
            ("network", network_commands()),
            ("cni/lab.conflist", pod_network()),
            ("containerd.toml", containerd_config(options.cgroup_driver)),
            ("kubelet.json", kubelet_config(options.cgroup_driver)),
            ("kubelet.kubeconfig", authority.kubeconfig("system:node:node-1", "system:nodes")?),
            ("kube-proxy.kubeconfig", authority.kubeconfig("system:kube-proxy", "lab")?),
        ] {
            fs::write(file(name), text)?;
        }
        let sandbox = Image {
            name: BUSYBOX_IMAGE,
            entrypoint: &["/bin/busybox", "sleep", "inf"],
            files: [("bin/busybox".into(), system.busybox.clone())].into(),
        };
        sandbox.write(&file("busybox.tar"))?;

        let disk = self.directory.join("settings.img");
        make_disk(staging.path(), &disk, "1G")?;
        Ok(disk)
    }
}

fn network_commands() -> String {
    format!("link set eth0 up\naddress add {NODE}/24 dev eth0\nroute add default via {HOST}\n")
}

fn pod_network() -> String {
    let bridge = json!({
        "type": "bridge",
        "isDefaultGateway": true,
        "hairpinMode": true,
        "ipam": {"type": "host-local", "subnet": PODS},
    });
    json!({"cniVersion": "1.0.0", "name": "lab", "plugins": [bridge]}).to_string()
}

fn containerd_config(driver: CgroupDriver) -> String {
    format!(
        r#"version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX_IMAGE}"
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "/lab/cni" }}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ SystemdCgroup = {} }}
"#,
        driver == CgroupDriver::Systemd
    )
}

fn kubelet_config(driver: CgroupDriver) -> String {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": match driver {
            CgroupDriver::Systemd => "systemd",
            CgroupDriver::Cgroupfs => "cgroupfs",
        },
        "staticPodPath": "/lab/static-pods",
        "resolvConf": "",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
    });
    config.to_string()
}
