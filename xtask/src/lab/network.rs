//! The lab's network namespace. Nothing leads into or out of it, so what runs there can go without
//! credentials, and every lab can use the same addresses. They are those set aside for examples.

use std::{
    ffi::OsStr,
    fs::File,
    net::{Ipv4Addr, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Result, anyhow};
use headroom_testkit::Run;
use nix::{
    sched::{CloneFlags, setns},
    unistd::Pid,
};
use socket2::{SockRef, TcpKeepalive};

pub(super) const HOST: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
pub(super) const NODE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
pub(super) const PODS: &str = "198.51.100.0/24";
pub(super) const SERVICES: &str = "203.0.113.0/24";
pub(super) const API_SERVICE: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 1);
pub(super) const TAP: &str = "tap0";

#[derive(Clone)]
pub(super) struct Network {
    name: String,
}

impl Network {
    pub(super) fn of_lab(lab: &str) -> Self {
        Self { name: format!("headroom-{lab}") }
    }

    fn handle(&self) -> PathBuf {
        Path::new("/run/netns").join(&self.name)
    }

    pub(super) fn exists(&self) -> bool {
        self.handle().exists()
    }

    pub(super) fn create(&self) -> Result<()> {
        Command::new("ip").args(["netns", "add", &self.name]).read()?;
        let setup = format!(
            "link set lo up
             tuntap add {TAP} mode tap
             address add {HOST}/24 dev {TAP}
             link set {TAP} up
             route add {PODS} via {NODE} dev {TAP} onlink
             route add {SERVICES} via {NODE} dev {TAP} onlink\n"
        );
        self.command("ip").args(["-batch", "-"]).feed(setup.as_bytes()).map(drop)
    }

    pub(super) fn delete(&self) -> Result<()> {
        Command::new("ip").args(["netns", "delete", &self.name]).read().map(drop)
    }

    pub(super) fn processes(&self) -> Result<Vec<Pid>> {
        let list = Command::new("ip").args(["netns", "pids", &self.name]).read()?;
        list.lines().map(|pid| Ok(Pid::from_raw(pid.parse()?))).collect()
    }

    /// A command that runs inside the namespace, where no proxy can be reached.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.name]).arg(program);
        for proxy in ["http_proxy", "https_proxy", "all_proxy"] {
            command.env_remove(proxy).env_remove(proxy.to_uppercase());
        }
        command
    }

    /// Runs `work` on a thread inside the namespace. What it starts or opens stays there.
    pub(super) fn within<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let enter_and_work = || {
            setns(File::open(self.handle())?, CloneFlags::CLONE_NEWNET)?;
            work()
        };
        thread::scope(|scope| scope.spawn(enter_and_work).join())
            .map_err(|_| anyhow!("a thread in the lab's network panicked"))?
    }

    pub(super) fn connect_to_node(&self, port: u16) -> Result<TcpStream> {
        let timeout = Duration::from_secs(10);
        let stream =
            self.within(|| Ok(TcpStream::connect_timeout(&(NODE, port).into(), timeout)?))?;
        // A node that dies closes nothing, and a read would wait for ever.
        let probes = TcpKeepalive::new().with_time(timeout).with_interval(timeout);
        SockRef::from(&stream).set_tcp_keepalive(&probes)?;
        Ok(stream)
    }
}
