//! The pods that the benchmarks measure, reached by their own addresses.

use std::{
    io::{BufRead, BufReader, Write},
    net::{IpAddr, SocketAddr, TcpStream},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    cue::{Answer, Cue},
    journal::PORT,
    kubectl::text,
    stage::Stage,
    wait,
    workload::{APP, container, pod_spec},
};

const PATIENCE: Duration = Duration::from_mins(1);

pub(super) struct Actor {
    pub name: String,
    pub uid: String,
    pub address: SocketAddr,
}

impl Stage {
    /// A container of the test workload in one of its roles, such as `puppet`.
    pub(super) fn role(&self, name: &str, role: &str, limits: &Value) -> Value {
        let arguments: Vec<_> = role.split(' ').map(String::from).collect();
        let resources = json!({"requests": {"cpu": "10m", "memory": "8Mi"}, "limits": limits});
        container(name, &self.image, &arguments, &resources)
    }

    pub(super) fn puppets(&self, name: &str, count: usize, limits: &Value) -> Result<Vec<Actor>> {
        self.cast(name, count, &[self.role(APP, "puppet", limits)])
    }

    /// Makes a Deployment, and waits until its pods are ready.
    pub(super) fn cast(
        &self,
        name: &str,
        count: usize,
        containers: &[Value],
    ) -> Result<Vec<Actor>> {
        let spec = pod_spec(containers);
        self.kubectl.apply(&json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name},
            "spec": {
                "replicas": count,
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": spec},
            },
        }))?;
        self.kubectl.run(&["rollout", "status", "deployment", name, "--timeout=10m"])?;
        let pods = self.kubectl.list(&["pods", &format!("--selector=app={name}")])?;
        pods.iter().map(Actor::of).collect()
    }
}

impl Actor {
    fn of(pod: &Value) -> Result<Self> {
        let [name, uid] = ["name", "uid"].map(|field| text(&pod["metadata"][field]).to_owned());
        let ip: IpAddr = text(&pod["status"]["podIP"]).parse().context("a pod has no address")?;
        Ok(Self { name, uid, address: (ip, PORT).into() })
    }

    /// Waits for it to listen, as it may be restarting.
    pub(super) fn call(&self) -> Result<Line> {
        let connect = || Ok(TcpStream::connect(self.address)?);
        let stream = wait::until(&format!("{} to listen", self.name), connect)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Line(BufReader::new(stream)))
    }
}

/// A connection to a puppet, which takes one at a time.
pub(super) struct Line(BufReader<TcpStream>);

impl Line {
    pub(super) fn cue(&mut self, cue: Cue) -> Result<Answer> {
        self.0.get_mut().write_all((serde_json::to_string(&cue)? + "\n").as_bytes())?;
        self.hear()
    }

    pub(super) fn hear(&mut self) -> Result<Answer> {
        let mut answer = String::new();
        ensure!(self.0.read_line(&mut answer)? > 0, "the puppet hung up; see its log");
        Ok(serde_json::from_str(&answer)?)
    }

    /// The best of a few round trips.
    pub(super) fn node_clock(&mut self) -> Result<NodeClock> {
        let mut ask = || {
            let sent = Instant::now();
            let there = self.cue(Cue::TellTime)?.at;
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
