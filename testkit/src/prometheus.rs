//! A real Prometheus, which must be on PATH, and made-up series for it.

use std::{fs, net::SocketAddr, path::Path, process::Command, time::Duration};

use headroom_model::Timestamp;
use kube::{Config, config::Kubeconfig};
use prost::Message;
use serde_json::Value;
use tempfile::TempDir;

use crate::{cluster::yaml, http, process::Process, wait::eventually};

pub const SCRAPE_EVERY: Duration = Duration::from_mins(1);
/// All series advance together, since Prometheus refuses what is an hour behind its latest sample.
const SCRAPES_AT_ONCE: usize = 30;

/// Starts it on a free port of `host`, with the `prometheus.yml` and `data` of this folder.
pub async fn run(folder: &Path, host: &str, flags: &[&str]) -> (Process, SocketAddr) {
    let address = SocketAddr::new(host.parse().unwrap(), http::listen().await.1.port());
    let mut command = Command::new("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]).args(flags);
    command.arg(format!("--web.listen-address={address}")).current_dir(folder);
    (Process::spawn(&mut command), address)
}

pub struct Series {
    /// With `__name__`.
    pub labels: Vec<(&'static str, String)>,
    /// It is asked for each scrape in turn.
    pub value: Box<dyn FnMut(Timestamp) -> Option<f64> + Send>,
}

pub struct Prometheus {
    pub address: SocketAddr,
    pub process: Process,
    _folder: TempDir,
}

impl Prometheus {
    /// Starts one on `host` that has scraped these series for the `span` before now.
    pub async fn holding(host: &str, mut series: Vec<Series>, span: Duration) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("prometheus.yml"), "").unwrap();
        let (process, address) =
            run(folder.path(), host, &["--web.enable-remote-write-receiver"]).await;
        eventually("Prometheus", async || http::get(address, "/-/ready").await).await;

        let now = Timestamp::from(jiff::Timestamp::now());
        let count = span.div_duration_f64(SCRAPE_EVERY) as u32;
        let times: Vec<_> = (0..=count).rev().map(|before| now - SCRAPE_EVERY * before).collect();
        for times in times.chunks(SCRAPES_AT_ONCE) {
            let request =
                WriteRequest { series: series.iter_mut().map(|it| it.scrape(times)).collect() };
            let body = snap::raw::Encoder::new().compress_vec(&request.encode_to_vec()).unwrap();
            let head = "POST /api/v1/write HTTP/1.0\r\nContent-Encoding: snappy\r\nContent-Type: application/x-protobuf";
            let response = http::exchange(address, head, &body).await;
            assert!(response.starts_with("HTTP/1.0 204"), "{response}");
        }
        Self { address, process, _folder: folder }
    }

    /// The API server's own address. Its proxy refuses loopback, but leads to this.
    pub fn host_beside(kubeconfig: &Path) -> String {
        let config = Config::try_from(Kubeconfig::read_from(kubeconfig).unwrap()).unwrap();
        config.cluster_url.host().unwrap().trim_matches(['[', ']']).into()
    }

    /// A Service with the port 9090, and then the pod and the Endpoints that make it lead here.
    pub fn service(&self, namespace: &str, name: &str) -> [Value; 3] {
        let (ip, port) = (self.address.ip(), self.address.port());
        let head = format!("apiVersion: v1, metadata: {{namespace: {namespace}, name: {name}}}");
        let address =
            format!("ip: '{ip}', targetRef: {{kind: Pod, namespace: {namespace}, name: {name}}}");
        [
            "kind: Service, spec: {ports: [{name: web, port: 9090}]}".into(),
            format!("kind: Pod, spec: {{containers: [{{name: app, image: app}}]}}, status: {{podIP: '{ip}'}}"),
            format!("kind: Endpoints, subsets: [{{ports: [{{name: web, port: {port}}}], addresses: [{{{address}}}]}}]"),
        ]
        .map(|rest| yaml(&format!("{{{head}, {rest}}}")))
    }
}

impl Series {
    fn scrape(&mut self, times: &[Timestamp]) -> TimeSeries {
        self.labels.sort();
        let label =
            |(name, value): &(&str, String)| Label { name: (*name).into(), value: value.clone() };
        let sample =
            |&at: &Timestamp| Some(Sample { value: (self.value)(at)?, millis: at.unix_millis() });
        TimeSeries {
            samples: times.iter().filter_map(sample).collect(),
            labels: self.labels.iter().map(label).collect(),
        }
    }
}

// The messages of remote write 1.0.

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<TimeSeries>,
}

#[derive(Message)]
struct TimeSeries {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Sample {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(uint64, tag = "2")]
    millis: u64,
}
