//! Against a real Prometheus, filled by `promtool`. Both must be on PATH.

use std::{fmt::Write, fs, process::Command, time::Duration};

use headroom_api::{SourceProblem, SourceState, built_in_settings};
use headroom_model::{Amount, Bytes, Millicores, Size};
use headroom_sizing::{
    facts::{
        WorkloadId,
        WorkloadKind::{CronJob, DaemonSet, Deployment, Other, StatefulSet},
    },
    recommend::{Recommendation, Subject, recommend},
};
use headroom_testkit::{Run, process::Process, prometheus, wait::soon};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{api, assert_no_data, first_read, without_cluster, workload};
use crate::{
    client::clock::wall_time,
    sources::{Sources, Update},
};

/// A pod's namespace and name, and its steady use in millicores and in MiB.
type Pod<'a> = (&'a str, &'a str, f64);

pub(crate) struct Prometheus {
    address: String,
    ca: String,
    sources: Sources,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    /// Serves TLS, and holds `span` of history for each pod.
    pub(crate) async fn start(span: Duration, pods: &[Pod<'_>]) -> Self {
        Self::holding(history(span, "", pods)).await
    }

    pub(super) async fn holding(series: String) -> Self {
        let folder = TempDir::new().unwrap();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        for (name, content) in [
            ("history", series + "# EOF\n"),
            ("prometheus.yml", String::new()),
            ("web.yml", "tls_server_config: {cert_file: cert, key_file: key}".into()),
            ("cert", identity.cert.pem()),
            ("key", identity.signing_key.serialize_pem()),
        ] {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let backfill = "tsdb create-blocks-from openmetrics --max-block-duration=200h history data";
        Command::new("promtool").args(backfill.split(' ')).current_dir(&folder).read().unwrap();

        let (process, socket) =
            prometheus::run(folder.path(), "127.0.0.1", &["--web.config.file=web.yml"]).await;
        let address = format!("https://{socket}");
        let sources = without_cluster(&address, None);
        let ca = identity.cert.pem();
        let mut started = Self { address, ca, sources, _process: process, _folder: folder };
        soon(started.ready()).await;
        started
    }

    async fn ready(&mut self) {
        let source = self.source();
        while let SourceState::NoData(SourceProblem::Unreachable, _) =
            first_read(&mut self.sources, &api(), &source).await.state
        {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    pub(crate) fn source(&self) -> Value {
        json!({"prometheus": {"address": self.address, "tls": {"ca": self.ca}}})
    }
}

/// The kubelet's series, scraped each minute. Half of a working set is cache, and the namespace
/// `thrifty` drops the series that shows it. An empty `cluster` is no label.
pub(super) fn history(span: Duration, cluster: &str, pods: &[Pod<'_>]) -> String {
    let now = wall_time().unix_seconds();
    let mut text = String::new();
    for time in (now - span.as_secs()..=now).step_by(60) {
        for (namespace, pod, used) in pods {
            let labels = format!(
                r#"{{cluster="{cluster}",namespace="{namespace}",pod="{pod}",container="app"}}"#
            );
            let (cpu, memory) = (used / 1000.0 * time as f64, used * f64::from(1 << 20));
            writeln!(text, "container_cpu_usage_seconds_total{labels} {cpu} {time}").unwrap();
            writeln!(text, "container_memory_working_set_bytes{labels} {memory} {time}").unwrap();
            if *namespace != "thrifty" {
                writeln!(text, "container_memory_rss{labels} {} {time}", memory / 2.0).unwrap();
            }
        }
    }
    text
}

fn recommendation(update: &Update) -> Recommendation {
    recommendation_from(Bytes::gib(8), update)
}

fn recommendation_from(memory: Bytes, update: &Update) -> Recommendation {
    let [(_, profile)] = &update.profiles[..] else { panic!("{:?}", update.state) };
    let mut size = Size::default();
    size.cpu.request = Some(Millicores(8000));
    size.memory.request = Some(memory);
    let mut tuning = built_in_settings().containers.tuning;
    tuning.memory.allow_decrease = true;
    let subject = Subject { current: size, original: size, ..Subject::default() };
    recommend(profile, &subject, &tuning, wall_time()).unwrap()
}

/// Margins are the recommender's business. Every wrong pod in these tests uses ten times as much.
#[track_caller]
pub(super) fn assert_sized_for(update: &Update, used: u64) {
    let target = recommendation(update).target;
    let (cpu, memory) =
        (target.cpu.request.unwrap().get(), target.memory.request.unwrap().get() >> 20);
    assert!(
        [cpu, memory].iter().all(|amount| (used..used * 4).contains(amount)),
        "{target} for {}",
        update.id
    );
}

#[tokio::test]
#[ignore = "needs prometheus and promtool"]
async fn a_week_in_prometheus_gives_a_confident_recommendation_for_the_busiest_pod() {
    let pods = [("shop", "api-5d8f7c9b64-x2k4p", 200.0), ("shop", "api-7b9c6d5f8-qq7zn", 20.0)];
    let mut prometheus = Prometheus::start(Duration::from_hours(8 * 24), &pods).await;
    let mut source = prometheus.source();
    for rate_window in ["5m", "150s"] {
        source["rateWindow"] = rate_window.into();
        let update = first_read(&mut prometheus.sources, &api(), &source).await;
        assert_sized_for(&update, 200);
        let found = recommendation(&update);
        assert_eq!(found.collecting, None);
        assert!(found.confidence.fraction() > 0.9, "{}", found.confidence);
    }
}

#[tokio::test]
#[ignore = "needs prometheus and promtool"]
async fn rss_can_raise_memory_and_the_working_set_only_holds_it_up() {
    let pods = ["shop", "thrifty"].map(|namespace| (namespace, "api-5d8f7c9b64-x2k4p", 200.0));
    let mut prometheus = Prometheus::start(Duration::from_hours(72), &pods).await;
    let source = prometheus.source();
    for (namespace, expected) in [("shop", [112, 150, 225]), ("thrifty", [50, 150, 225])] {
        let id = WorkloadId { namespace: namespace.into(), ..api() };
        let update = first_read(&mut prometheus.sources, &id, &source).await;
        let target = |mib| recommendation_from(Bytes::mib(mib), &update).target.memory.request;
        assert_eq!([50, 150, 900].map(target), expected.map(|mib| Some(Bytes::mib(mib))));
    }
}

#[tokio::test]
#[ignore = "needs prometheus and promtool"]
async fn only_a_workloads_own_pods_count() {
    let long = "a".repeat(52);
    let [cut_hash, cut_time] = [format!("{long}-5d8f7x2k4p"), format!("{long}-29951x2k4p")];
    let pods = [
        ("shop", "api-5d8f7c9b64-x2k4p", 100.0),
        ("shop", "api-gateway-5d8f7c9b64-x2k4p", 9000.0),
        ("shop", "api-worker-x2k4p", 9000.0),
        ("bank", "api-5d8f7c9b64-x2k4p", 9000.0),
        ("shop", "api-29951234-x2k4p", 1000.0),
        ("shop", "db-0", 100.0),
        ("shop", "db-1-0", 9000.0),
        ("shop", "log.v1-x2k4p", 100.0),
        ("shop", "log-v1-x2k4p", 9000.0),
        ("shop", &cut_hash, 100.0),
        ("shop", &cut_time, 1000.0),
        ("shop", "broken-0", f64::NAN),
    ];
    let mut prometheus = Prometheus::start(Duration::from_hours(6), &pods).await;
    let (source, sources) = (prometheus.source(), &mut prometheus.sources);
    for (kind, name, used) in [
        (Deployment, "api", 100),
        (Other("Rollout".into()), "api", 100),
        (Other("Cluster".into()), "log.v1", 100),
        (CronJob, "api", 1000),
        (StatefulSet, "db", 100),
        (DaemonSet, "log.v1", 100),
        (Deployment, &long, 100),
        (CronJob, &long, 1000),
    ] {
        assert_sized_for(&first_read(sources, &workload(kind, name), &source).await, used);
    }
    for name in ["absent", "broken", ".*", "db-0|db", r#"x"} or {pod=~"db"#, "db\\", "db\n"] {
        let update = first_read(sources, &workload(StatefulSet, name), &source).await;
        assert_no_data(&update, SourceProblem::Empty, "has no container_cpu_usage_seconds_total");
    }
    let update = first_read(sources, &workload(Deployment, &"a".repeat(58)), &source).await;
    assert_no_data(&update, SourceProblem::NotFound, "cannot tell them from another's");
}

#[tokio::test]
#[ignore = "needs prometheus and promtool"]
async fn a_server_is_verified_unless_the_policy_says_otherwise() {
    let pods = [("shop", "api-5d8f7c9b64-x2k4p", 100.0)];
    let mut prometheus = Prometheus::start(Duration::from_hours(6), &pods).await;
    let mut source = prometheus.source();
    let stranger = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();

    source["prometheus"]["tls"] = json!({"ca": stranger.cert.pem()});
    let update = first_read(&mut prometheus.sources, &api(), &source).await;
    assert_no_data(&update, SourceProblem::Unreachable, "certificate");

    source["prometheus"]["tls"] = json!({"insecureSkipVerify": true});
    assert_sized_for(&first_read(&mut prometheus.sources, &api(), &source).await, 100);
}
