//! One of Headroom's programs, running.

use std::{
    env::consts::ARCH,
    fs::{self, File},
    net::SocketAddr,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
    time::timeout,
};

use super::{eventually, soon};

const LOG_LINES_SHOWN: usize = 40;

/// Dropping it is a SIGKILL.
pub(crate) struct Process {
    child: Child,
    log: PathBuf,
}

/// Cargo builds the agent beside the controller, given `--workspace --tests`.
pub(super) fn program(name: &str) -> Command {
    Command::new(Path::new(env!("CARGO_BIN_EXE_headroom-controller")).with_file_name(name))
}

/// Shifts the program's wall clock by what this file says at any moment, such as `+2d`.
pub(super) fn shift_clock(command: &mut Command, file: &Path) {
    let library = format!("/usr/lib/{ARCH}-linux-gnu/faketime/libfaketimeMT.so.1");
    assert!(Path::new(&library).exists(), "{library} is missing; install faketime");
    command.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", file);
    command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
}

impl Process {
    pub(super) async fn start(command: &mut Command, log: PathBuf) -> Self {
        let child = command.stderr(File::create(&log).unwrap()).kill_on_drop(true).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let process = Self { child, log };
        eventually("a program to start", async || process.address("health_address")).await;
        process
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().unwrap().cast_signed()), signal).unwrap();
    }

    pub(crate) async fn end(&mut self, signal: Signal) {
        self.signal(signal);
        let status = soon("a program to end", self.child.wait()).await.unwrap();
        assert_eq!(status.success(), signal == Signal::SIGTERM, "{status}");
    }

    fn lines(&self) -> Vec<Value> {
        let log = fs::read_to_string(&self.log).unwrap();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Waits for a line of the log that has these words, and gives the last such.
    pub(crate) async fn says(&self, words: &str) -> Value {
        let look = async || self.lines().into_iter().rfind(|line| line.to_string().contains(words));
        eventually(&format!("a log line with {words:?}"), look).await
    }

    fn address(&self, field: &str) -> Option<SocketAddr> {
        self.lines().iter().find_map(|line| line[field].as_str()?.parse().ok())
    }

    async fn page(&self, port: &str, path: &str) -> Option<String> {
        let fetch = async {
            let mut socket = TcpStream::connect(self.address(port)?).await.ok()?;
            socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
            let mut answer = String::new();
            socket.read_to_string(&mut answer).await.ok()?;
            let (head, body) = answer.split_once("\r\n\r\n")?;
            head.starts_with("HTTP/1.0 200").then(|| body.to_owned())
        };
        timeout(Duration::from_secs(10), fetch).await.ok()?
    }

    pub(super) async fn is_ready(&self) -> bool {
        self.page("health_address", "/readyz").await.is_some()
    }

    /// A page of the agent's debug port.
    pub(super) async fn debug(&self, path: &str) -> Option<Value> {
        serde_json::from_str(&self.page("debug_address", path).await?).ok()
    }

    /// The sum of the series that begin with `headroom_` and this.
    pub(crate) async fn metric(&self, name: &str) -> u64 {
        let page = eventually("metrics", async || self.page("health_address", "/metrics").await);
        let (page, prefix) = (page.await, format!("headroom_{name}"));
        let series = page.lines().filter(|line| line.starts_with(&prefix));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64).sum()
    }

    pub(crate) async fn reaches(&self, name: &str, wanted: impl Fn(u64) -> bool) {
        eventually(name, async || wanted(self.metric(name).await).then_some(())).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            eprintln!("--- {}\n{last}", self.log.display());
        }
    }
}
