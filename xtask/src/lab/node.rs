//! The node: a virtual machine with cgroup v2, containerd and a kubelet.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use headroom_tests::process::Run;
use serde_json::json;

use super::{
    CgroupDriver, Lab, Options,
    disk::{System, make_disk},
    network::{HOST, NODE, PODS, TAP},
    pki::Authority,
};
use crate::{archive::Image, progress, tools};

const QEMU: &str = "qemu-system-x86_64";
const BUSYBOX_IMAGE: &str = "headroom.local/busybox:1";
const KVM: [&str; 4] = ["-accel", "kvm", "-cpu", "host"];
/// Vector extensions cost more to emulate than they save.
const EMULATION: [&str; 4] = ["-accel", "tcg,thread=multi", "-cpu", "Nehalem"];
const KERNEL_ARGUMENTS: &str =
    "root=/dev/vda rw systemd.unit=lab.target console=ttyS0 net.ifnames=0 mitigations=off quiet";

impl Lab {
    pub(super) fn start_node(&self, authority: &Authority, options: &Options) -> Result<()> {
        ensure!(cfg!(target_arch = "x86_64"), "the lab's node needs an x86-64 host");
        tools::require_system(&[(QEMU, "qemu-system-x86"), ("mkfs.ext4", "e2fsprogs")])?;
        let system = System::prepare()?;
        let settings = self.write_settings_disk(&system, authority, options)?;

        let accelerated = boots_under_kvm(&system.kernel);
        let machine = if accelerated { "under KVM" } else { "emulated (KVM cannot be used here)" };
        progress(format_args!("booting the node, {machine}"));
        let mut qemu = self.command(QEMU);
        qemu.args(if accelerated { KVM } else { EMULATION })
            .args(["-smp", "2", "-m", "4G", "-nographic", "-no-reboot"])
            .args(["-append", KERNEL_ARGUMENTS, "-kernel"])
            .arg(&system.kernel)
            .arg("-initrd")
            .arg(&system.initrd)
            .args(["-netdev", &format!("tap,id=lab,ifname={TAP},script=no,downscript=no")])
            .args(["-device", "virtio-net-pci,netdev=lab,romfile="]);
        for disk in [&system.disk, &settings] {
            let file = disk.display().to_string().replace(',', ",,");
            qemu.args(["-drive", &format!("file={file},format=raw,if=virtio,snapshot=on")]);
        }
        self.start("node", &mut qemu)
    }

    pub(super) fn wait_for_node(&self) -> Result<()> {
        progress("waiting for the node");
        self.wait_for("the node's shell", || self.shell("true", &[], &mut Vec::new()))?;
        self.wait_for("the node to be ready", || {
            let ready = ["wait", "node/node-1", "--for=condition=Ready", "--timeout=5s"];
            self.command("kubectl").args(ready).read().map(drop)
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

/// `/dev/kvm` can open and still be of no use, as under some nested hypervisors. So boot the
/// kernel with no disk, and see whether it soon gets far enough to miss one.
fn boots_under_kvm(kernel: &Path) -> bool {
    let mut probe = Command::new("timeout");
    probe.args(["--foreground", "5", QEMU]).args(KVM);
    probe.args(["-m", "256", "-nographic", "-no-reboot", "-nic", "none"]);
    probe.args(["-append", "console=ttyS0 panic=-1 quiet", "-kernel"]).arg(kernel);
    probe.read().is_ok_and(|console| console.contains("Unable to mount root"))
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
