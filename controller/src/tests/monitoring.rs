//! The dashboard, the alerts and the manual, against what the controller and the agent export.

mod query;

use std::{
    collections::BTreeSet, env, fmt::Write, fs, net::SocketAddr, process::Command, sync::Arc,
};

use headroom_testkit::{
    Run, agent::Agent, cgroup::FakeRoot, cluster::yaml, http, wait::eventually,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::telemetry::health::Health;
use query::Query;

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../chart/files");
const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/metrics.md");

/// The health ports of a controller and an agent that have only just started.
struct Exporters {
    controller: SocketAddr,
    agent: SocketAddr,
    _cgroups: FakeRoot,
}

impl Exporters {
    async fn start() -> Self {
        let ((socket, controller), cgroups) = (http::listen().await, FakeRoot::default());
        tokio::spawn(Arc::new(Health::default()).serve(socket));
        // With no CA file, it never dials.
        let agent = Agent::start(&cgroups, controller, "unused").health;
        Self { controller, agent, _cgroups: cgroups }
    }
}

fn file(name: &str) -> String {
    fs::read_to_string(format!("{FILES}/{name}")).unwrap()
}

/// A Markdown table of the metrics on a page.
fn table(page: &str) -> String {
    let mut table = String::from("| Metric | Type | Label | Meaning |\n|---|---|---|---|\n");
    for family in page.split("# HELP ").skip(1) {
        let mut lines = family.lines();
        let (name, help) = lines.next().unwrap().split_once(' ').unwrap();
        let kind = lines.next().unwrap().rsplit(' ').next().unwrap();
        let suffix = if kind == "counter" { "_total" } else { "" };
        let labelled = lines.next().and_then(|sample| sample.split_once('{')?.1.split_once('='));
        let label = labelled.map(|(label, _)| format!("`{label}`")).unwrap_or_default();
        let help = help.trim_end_matches('.');
        writeln!(table, "| `{name}{suffix}` | {kind} | {label} | {help} |").unwrap();
    }
    table
}

#[tokio::test]
async fn the_manual_lists_every_metric() {
    let exporters = Exporters::start().await;
    let manual = fs::read_to_string(MANUAL).unwrap();
    let expected = format!(
        "{}## Controller\n\n{}\n## Agent\n\n{}",
        manual.split("## Controller").next().unwrap(),
        table(&http::get(exporters.controller, "/metrics").await.unwrap()),
        table(&http::get(exporters.agent, "/metrics").await.unwrap()),
    );
    if env::var_os("HEADROOM_WRITE_DOCS").is_some() {
        return fs::write(MANUAL, expected).unwrap();
    }
    assert!(manual == expected, "run this with HEADROOM_WRITE_DOCS=1 to write:\n{expected}");
}

/// `increase` misses the first count of a series that did not exist before it.
#[tokio::test]
async fn every_reason_that_an_alert_names_is_exported_from_zero() {
    let exporters = Exporters::start().await;
    let page = http::get(exporters.controller, "/metrics").await.unwrap();
    let alerts = yaml(&file("alerts.yaml"));
    let mut expected = Vec::new();
    for selector in Query::all_in(&alerts).iter().flat_map(Query::selectors) {
        let Some((metric, rest)) = selector.split_once("{reason=") else { continue };
        let reasons = rest.split('"').nth(1).unwrap().split('|');
        expected.extend(reasons.map(|reason| format!("{metric}{{reason=\"{reason}\"}} 0")));
    }
    assert!(!expected.is_empty());
    for series in expected {
        assert!(page.lines().any(|line| line == series), "no {series}");
    }
}

async fn ask(prometheus: SocketAddr, query: &str) -> Value {
    let query =
        form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish();
    let answer =
        http::response(prometheus, &format!("/api/v1/query?{query}")).await.unwrap_or_default();
    let body = answer.split_once("\r\n\r\n").map(|(_, body)| body);
    serde_json::from_str(body.unwrap_or_default()).unwrap_or_default()
}

#[tokio::test]
#[ignore = "needs prometheus"]
async fn every_query_runs_in_prometheus_and_uses_only_metrics_and_labels_that_it_scraped() {
    let (exporters, folder) = (Exporters::start().await, TempDir::new().unwrap());
    let targets = [exporters.controller, exporters.agent];
    let config = json!({"scrape_configs": [{
        "job_name": "headroom",
        "scrape_interval": "1s",
        "static_configs": [{"targets": targets, "labels": {"cluster": query::CLUSTER}}],
    }]});
    fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
    let (_prometheus, address) =
        headroom_testkit::prometheus::run(folder.path(), "127.0.0.1", &[]).await;
    let up = async || ask(address, "sum(up)").await["data"]["result"][0]["value"][1].clone();
    eventually("both scrapes", async || up().await == "2").await;

    let panels = Query::all_in(&serde_json::from_str(&file("dashboard.json")).unwrap());
    let alerts = Query::all_in(&yaml(&file("alerts.yaml")));
    assert!(!panels.is_empty() && !alerts.is_empty());
    for query in panels.iter().chain(&alerts) {
        let answer = ask(address, &query.expression).await;
        assert_eq!(answer["status"], "success", "{query:?}: {answer}");
        let mut exported = BTreeSet::new();
        for selector in query.selectors() {
            let found = ask(address, selector).await;
            let labels = found["data"]["result"][0]["metric"].as_object();
            exported.extend(labels.unwrap_or_else(|| panic!("no {selector}")).keys().cloned());
        }
        assert!(!exported.is_empty(), "{query:?} uses none of our metrics");
        for label in query.labels() {
            assert!(exported.contains(label), "{query:?} uses the label {label}");
        }
    }
}

#[test]
#[ignore = "needs promtool"]
fn every_alert_fires_when_it_should_and_not_before() {
    for arguments in ["check rules --lint-fatal alerts.yaml", "test rules alerts.test.yaml"] {
        Command::new("promtool").args(arguments.split(' ')).current_dir(FILES).read().unwrap();
    }

    let (tests, manual) = (file("alerts.test.yaml"), file("../../docs/operations.md"));
    for rule in yaml::<Value>(&file("alerts.yaml"))["groups"][0]["rules"].as_array().unwrap() {
        let name = rule["alert"].as_str().unwrap();
        assert!(tests.contains(name) && manual.contains(name), "{name} lacks a test or its row");
    }
}
