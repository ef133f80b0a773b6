//! The controller in a process of its own, seen from outside.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use headroom_tests::bench::Samples;
use nix::{
    sys::signal::{Signal, kill},
    time::ClockId,
    unistd::Pid,
};
use procfs::process::Process;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::sleep,
};

/// An `EndpointSlice` may not name loopback. Nothing connects to this address, which is reserved.
const POD_IP: &str = "192.0.2.1";
/// The soft limit with which containerd 2 starts a container.
const DESCRIPTORS: u32 = 1024;
const POLL_EVERY: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_mins(10);

/// Dropping it is a crash.
pub(crate) struct Controller {
    child: Child,
    process: Process,
    log: PathBuf,
    health: SocketAddr,
    pub(crate) feed_port: u16,
}

impl Controller {
    pub(crate) fn start(
        program: &Path,
        kubeconfig: &Path,
        folder: &Path,
        name: &str,
    ) -> Result<Self> {
        let free = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (feed, health) = (free()?, free()?);
        let (feed, health) = ({ feed }.local_addr()?, { health }.local_addr()?);
        let log = folder.join(format!("{name}.log"));
        let child = Command::new("sh")
            .args(["-c", &format!(r#"ulimit -Sn {DESCRIPTORS} && exec "$0" "$@""#)])
            .arg(program)
            .args(["--pod-name", name, "--pod-ip", POD_IP, "--webhook-address=127.0.0.1:0"])
            .args([format!("--feed-address={feed}"), format!("--health-address={health}")])
            .env("KUBECONFIG", kubeconfig)
            .stderr(File::create(&log)?)
            .spawn()?;
        let process = Process::new(child.id().try_into()?)?;
        Ok(Self { child, process, log, health, feed_port: feed.port() })
    }

    pub(crate) async fn until_ready(&mut self) -> Result<()> {
        self.until("ready", "/readyz", |page| page.starts_with("HTTP/1.0 200")).await
    }

    /// Waits until it has listed everything anew, as a leader does.
    pub(crate) async fn until_caught_up(&mut self) -> Result<()> {
        let log = self.log.clone();
        let says_so = |_: &str| fs::read_to_string(&log).is_ok_and(|it| it.contains("caught up"));
        self.until("caught up", "/healthz", says_so).await
    }

    /// Waits until each metric's series add up to its value.
    pub(crate) async fn until_it_shows(&mut self, metrics: &[(&str, usize)]) -> Result<()> {
        let shows = |page: &str| metrics.iter().all(|&(name, value)| sum(page, name) == value);
        self.until(&format!("at {metrics:?}"), "/metrics", shows).await
    }

    pub(crate) async fn metric(&self, name: &str) -> Result<usize> {
        Ok(sum(&self.get("/metrics").await?, name))
    }

    /// The share of a core that it uses in each of the next seconds.
    pub(crate) async fn cpu_over(&self, span: Duration) -> Result<Samples> {
        let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(self.process.pid))?;
        let (began, mut shares) = (Instant::now(), Vec::new());
        while began.elapsed() < span {
            let (since, before) = (Instant::now(), clock.now()?);
            sleep(Duration::from_secs(1)).await;
            let used = Duration::from(clock.now()? - before);
            shares.push(100.0 * used.div_duration_f64(since.elapsed()));
        }
        Ok(Samples::new("%", shares))
    }

    /// One that is starved of CPU loses its lease, and what was measured then means nothing.
    pub(crate) fn ensure_one_term(&self) -> Result<()> {
        let terms = fs::read_to_string(&self.log)?.matches(r#""message":"leading""#).count();
        ensure!(terms == 1, "the controller led {terms} times; is the machine busy?");
        Ok(())
    }

    /// The most that has been resident at once.
    pub(crate) fn peak_mib(&self) -> Result<u64> {
        Ok(self.process.status()?.vmhwm.context("the controller has ended")? / 1024)
    }

    /// Sends SIGTERM, and returns [`Self::peak_mib`] as it last was.
    pub(crate) async fn stop(mut self) -> Result<u64> {
        let mut peak = self.peak_mib()?;
        kill(Pid::from_raw(self.process.pid), Signal::SIGTERM)?;
        while self.child.try_wait()?.is_none() {
            peak = self.peak_mib().unwrap_or(peak);
            sleep(POLL_EVERY / 10).await;
        }
        Ok(peak)
    }

    async fn until(&mut self, what: &str, path: &str, holds: impl Fn(&str) -> bool) -> Result<()> {
        let began = Instant::now();
        while !self.get(path).await.is_ok_and(|page| holds(&page)) {
            if self.child.try_wait()?.is_some() || began.elapsed() > PATIENCE {
                let log = fs::read_to_string(&self.log)?;
                let last: Vec<_> = log.lines().rev().take(5).collect();
                bail!("the controller was never {what}; last in its log:\n{}", last.join("\n"));
            }
            sleep(POLL_EVERY).await;
        }
        Ok(())
    }

    async fn get(&self, path: &str) -> Result<String> {
        let mut socket = TcpStream::connect(self.health).await?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        let mut page = String::new();
        socket.read_to_string(&mut page).await?;
        Ok(page)
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        // This fails only if it has ended already.
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn sum(page: &str, name: &str) -> usize {
    let rests = page.lines().filter_map(|line| line.strip_prefix("headroom_")?.strip_prefix(name));
    let series = rests.filter(|rest| rest.starts_with([' ', '{']));
    series.filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>() as usize
}
