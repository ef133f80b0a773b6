//! The pods that the benchmarks measure, reached by their own addresses.

use std::{
    io::{BufRead, BufReader, Write},
    net::{IpAddr, SocketAddr, TcpStream},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use headroom_testkit::wait;
use headroom_tests::{
    control::{Reply, Request},
    env::TestEnv,
    journal::PORT,
    kubectl::text,
    workload::{APP, Kind, container, pod_spec},
};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_mins(1);

pub(super) struct BenchPod {
    pub name: String,
    pub uid: String,
    pub address: SocketAddr,
}

/// Returns a container of the test workload in one of its modes, such as `controlled`.
pub(super) fn in_mode(env: &TestEnv, mode: &str, limits: &Value) -> Value {
    let arguments: Vec<_> = mode.split(' ').map(String::from).collect();
    let resources = json!({"requests": {"cpu": "10m", "memory": "8Mi"}, "limits": limits});
    container(APP, &env.image, &arguments, &resources)
}

/// Deploys pods that wait for [`Request`]s.
pub(super) fn controlled(
    env: &TestEnv,
    name: &str,
    count: usize,
    limits: &Value,
) -> Result<Vec<BenchPod>> {
    deploy(env, name, count, in_mode(env, "controlled", limits))
}

/// Makes a Deployment, and waits until its pods are ready.
pub(super) fn deploy(env: &TestEnv, name: &str, count: usize, app: Value) -> Result<Vec<BenchPod>> {
    env.kubectl.apply(&Kind::Deployment.manifest(name, count, &pod_spec(&[app])))?;
    env.kubectl.run(&["rollout", "status", "deployment", name, "--timeout=10m"])?;
    let pods = env.kubectl.list(&["pods", &format!("--selector=app={name}")])?;
    pods.iter().map(BenchPod::of).collect()
}

impl BenchPod {
    fn of(pod: &Value) -> Result<Self> {
        let [name, uid] = ["name", "uid"].map(|field| text(&pod["metadata"][field]).to_owned());
        let ip: IpAddr = text(&pod["status"]["podIP"]).parse().context("a pod has no address")?;
        Ok(Self { name, uid, address: (ip, PORT).into() })
    }

    /// Waits for it to listen, as it may be restarting.
    pub(super) fn connect(&self) -> Result<Connection> {
        let connect = || Ok(TcpStream::connect(self.address)?);
        let stream = wait::until(&format!("{} to listen", self.name), connect)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Connection(BufReader::new(stream)))
    }
}

/// A connection to a controlled pod, which takes one at a time.
pub(super) struct Connection(BufReader<TcpStream>);

impl Connection {
    pub(super) fn request(&mut self, request: Request) -> Result<Reply> {
        self.0.get_mut().write_all((serde_json::to_string(&request)? + "\n").as_bytes())?;
        self.reply()
    }

    pub(super) fn reply(&mut self) -> Result<Reply> {
        let mut answer = String::new();
        ensure!(self.0.read_line(&mut answer)? > 0, "the pod hung up; see its log");
        Ok(serde_json::from_str(&answer)?)
    }

    /// The best of a few round trips.
    pub(super) fn node_clock(&mut self) -> Result<NodeClock> {
        let mut ask = || {
            let sent = Instant::now();
            let there = self.request(Request::Time)?.at;
            let error = sent.elapsed() / 2;
            Ok(NodeClock { here: sent + error, there, error })
        };
        let readings = (0..8).map(|_| ask()).collect::<Result<Vec<_>>>()?;
        readings.into_iter().min_by_key(|clock| clock.error).context("no round trip was made")
    }
}

/// One moment by both clocks, so that what is seen here can be given the node's time.
#[derive(Clone, Copy)]
pub(super) struct NodeClock {
    here: Instant,
    there: SystemTime,
    pub error: Duration,
}

impl NodeClock {
    /// For a moment soon after this one, since the clocks drift.
    pub(super) fn at(&self, moment: Instant) -> SystemTime {
        self.there + moment.duration_since(self.here)
    }
}

/// Negative if `to` came first.
pub(super) fn millis_between(from: SystemTime, to: SystemTime) -> f64 {
    let seconds = to.duration_since(from);
    1e3 * seconds.map_or_else(|early| -early.duration().as_secs_f64(), |late| late.as_secs_f64())
}
