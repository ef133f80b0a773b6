//! The dashboard in Chromium, on a real API server with 5,000 workloads.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use headroom_testkit::{
    Report, Samples,
    browser::{Browser, Dashboard},
    cluster::install_crds,
    made_up,
    process::program,
};
use serde_json::json;
use tokio::time::sleep;

use super::{AT_ONCE, api::Api, own_lab, population::Population};
use crate::Options;

/// They hold 5,004 workloads.
const NODES: usize = 834;
const KINDS: [&str; 3] = ["Namespace", "WorkloadSizing", "SizingPolicy"];
const LISTS: [&str; 2] =
    ["/apis/headroom.dev/v1alpha1/workloadsizings", "/apis/headroom.dev/v1alpha1/sizingpolicies"];

#[tokio::main]
pub(crate) async fn run(options: &Options) -> Result<Report> {
    let ((_, api), population) = (own_lab()?, Population::of(NODES)?);
    eprintln!("filling the API server");
    fill(&api, &population).await?;
    let (browser, mut report) = (Browser::start().await, Report::default());
    let start =
        || Dashboard::start(Command::new(program("kubectl-headroom")).args(["dashboard", "-A"]));

    let (mut fetches, mut starts, mut reloads, mut peak) =
        (Vec::new(), Vec::new(), Vec::new(), None);
    let mut bytes = 0;
    for _ in 0..options.tries(7) {
        let began = Instant::now();
        bytes = api.fetch(&LISTS).await?;
        fetches.push(began.elapsed());
        let (began, dashboard) = (Instant::now(), start());
        browser.open(dashboard.url.as_str()).await;
        painted(&browser, "Workloads 5,004").await;
        starts.push(began.elapsed());
        let began = Instant::now();
        browser.open(&dashboard.page("?search=service&sort=name")).await;
        painted(&browser, "Workloads 5,004").await;
        reloads.push(began.elapsed());
        peak = dashboard.process.peak_mib();
    }
    let [fetches, starts, reloads] = [fetches, starts, reloads].map(Samples::millis);
    report.row(format_args!("fetching the lists of {} MiB, unparsed", bytes >> 20), &fetches);
    report.row("from the command to the first page, painted", &starts);
    report.row("a page after that, searched and sorted", &reloads);
    let added = starts.median() - fetches.median();
    report.target("the first page within 2 s of the data", added <= 2000.0, starts.show(added));
    report.note(format_args!("it takes {:.0} MiB", peak.context("it has ended")?));

    let dashboard = start();
    browser.open(&dashboard.page("events")).await;
    painted(&browser, "No recent events").await;
    // Until then it is busy with the workloads.
    browser.shows("#connection", "Live").await;
    let mut delays = Vec::new();
    for number in 0..options.tries(30) {
        sleep(Duration::from_millis(fastrand::u64(..400))).await;
        let (began, message) = (Instant::now(), format!("event {number}."));
        let pod = json!({"namespace": "default", "name": "pod"});
        api.create(&made_up::event(&pod, "Raised", false, &message)).await?;
        painted(&browser, &message).await;
        delays.push(began.elapsed());
    }
    let delays = Samples::millis(delays);
    report.row("from writing an Event to its row, painted", &delays);
    report.target("each within a second", delays.worst() <= 1000.0, delays.show(delays.worst()));
    Ok(report)
}

async fn fill(api: &Api, population: &Population) -> Result<()> {
    install_crds(&api.0).await;
    sleep(super::CRDS_SERVED_AFTER).await;
    let each = stream::iter(population.namespaces()).map(async |number| {
        let mut objects = Vec::new();
        population.visit_namespace(number, |object, _| {
            objects
                .extend(KINDS.iter().any(|&kind| object["kind"] == kind).then(|| object.clone()));
        })?;
        for object in objects {
            api.create(&object).await?;
        }
        Ok(())
    });
    each.buffer_unordered(AT_ONCE).try_collect().await
}

/// Returns after the first frame that has these words.
async fn painted(browser: &Browser, words: &str) {
    let is_there = format!("document.body.textContent.includes({})", json!(words));
    let look = format!(
        "const look = () => requestAnimationFrame({is_there} ? () => setTimeout(done) : look)"
    );
    browser.script(&format!("new Promise(done => {{ {look}; look(); }})")).await;
}
