//! Starts a program, and reads its log, its metrics, and its use of CPU and memory.

use std::{
    env, fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    time::ClockId,
    unistd::Pid,
};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::{sync::OnceCell, time::sleep};

use crate::{
    Samples, http,
    wait::{PATIENCE, eventually, within},
};

/// Enough for a kernel's oops and the panic that follows it.
const LOG_LINES: usize = 100;

/// Returns the path of a program that was built along with the running test or benchmark.
pub fn program(name: &str) -> PathBuf {
    let own = env::current_exe().unwrap();
    own.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap().join(name)
}

/// Returns a command that runs a line of shell, such as `ulimit -n 9`, and then becomes `program`.
pub fn after_shell(line: &str, program: impl Into<PathBuf>) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{line} && exec "$0" "$@""#)]).arg(program.into());
    shell
}

/// Returns the last lines of a log, under a heading.
pub fn log_tail(name: &str, log: &Path) -> String {
    let log = fs::read(log).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let lines: Vec<_> = log.lines().collect();
    let tail = &lines[lines.len().saturating_sub(LOG_LINES)..];
    format!("--- the end of {name}\n{}\n", tail.join("\n"))
}

/// A running program whose standard error goes to a file. Dropping it is a SIGKILL.
pub struct Process {
    pub child: Child,
    log_name: String,
    log: NamedTempFile,
    health: OnceCell<SocketAddr>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let child = command.stderr(log.reopen().unwrap()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, log_name: format!("the log of {command:?}"), log, health: OnceCell::new() }
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Sends a signal, and waits for the exit, which must be clean exactly if that is SIGTERM.
    /// Returns the last reading of [`Self::peak_mib`].
    pub async fn end(&mut self, signal: Signal) -> Option<f64> {
        let mut peak = self.peak_mib();
        self.signal(signal);
        let exit = async {
            while !self.has_exited() {
                peak = self.peak_mib().or(peak);
                sleep(Duration::from_millis(10)).await;
            }
        };
        within(PATIENCE, "a program to end", exit).await;
        let status = self.child.wait().unwrap();
        assert_eq!(status.success(), signal == Signal::SIGTERM, "{status}");
        peak
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn log_tail(&self) -> String {
        log_tail(&self.log_name, self.log.path())
    }

    /// Waits for a line of a JSON log that has these words, and returns the last such.
    pub async fn says(&self, words: &str) -> Value {
        let parse = |line: &str| serde_json::from_str::<Value>(line).ok();
        let find = async || parse(self.log().lines().rfind(|line| line.contains(words))?);
        eventually(&format!("a log line with {words:?}"), find).await
    }

    /// Returns the address that it logged under this field as it started.
    pub async fn address(&self, field: &str) -> SocketAddr {
        self.says(&format!("\"{field}\":")).await[field].as_str().unwrap().parse().unwrap()
    }

    /// Returns the address of its health port, once it listens.
    pub async fn health(&self) -> SocketAddr {
        *self.health.get_or_init(|| self.address("health_address")).await
    }

    pub async fn metric(&self, prefix: &str) -> u64 {
        http::metric(self.health().await, prefix).await as u64
    }

    /// Waits until a metric is as wanted.
    pub async fn reaches(&self, prefix: &str, wanted: impl Fn(u64) -> bool) {
        eventually(prefix, async || wanted(self.metric(prefix).await)).await;
    }

    /// Returns the CPU time of all its threads, or `None` once it has been waited for.
    pub fn cpu_time(&self) -> Option<Duration> {
        Some(ClockId::pid_cpu_clock_id(self.pid()).ok()?.now().ok()?.into())
    }

    /// Measures the share of a core that all its threads use, in each of the next seconds.
    pub async fn cpu_over(&self, span: Duration) -> Samples {
        let (began, mut shares) = (Instant::now(), Vec::new());
        while began.elapsed() < span {
            let (since, before) = (Instant::now(), self.cpu_time().unwrap());
            sleep(Duration::from_secs(1)).await;
            let used = self.cpu_time().unwrap().saturating_sub(before);
            shares.push(100.0 * used.div_duration_f64(since.elapsed()));
        }
        Samples::new("%", shares)
    }

    /// Returns its folder in `/proc`.
    pub fn procfs(&self) -> procfs::ProcResult<procfs::process::Process> {
        procfs::process::Process::new(self.pid().as_raw())
    }

    /// Returns the most that has been resident at once, or `None` if it has ended.
    pub fn peak_mib(&self) -> Option<f64> {
        Some(self.procfs().ok()?.status().ok()?.vmhwm? as f64 / 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // This fails only if it has ended already.
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if thread::panicking() {
            eprintln!("{}", self.log_tail());
        }
    }
}
