//! `scan`: sizes from an existing Prometheus, with nothing installed.

mod prometheus;

use std::{io::Write, slice, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use headroom_api::{ClusterSizingDefaults, SizingPolicy, WorkloadSizing, settings_of};
use headroom_sizing::recommend::Lifetime;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kube::Resource;
use serde_json::{Value, json};

use super::flags::{self, Namespaces, OneCluster};
use crate::{
    cluster::WorkloadName,
    render::{self, Format, LocationColumns, Output, html, note},
    view::{
        Located,
        scan::{Scan, Scanner, Targets},
    },
};

/// The recommender needs four hours, and keeps the hours of one week.
const WINDOWS: std::ops::RangeInclusive<Duration> =
    Duration::from_hours(5)..=Duration::from_hours(7 * 24);

/// Size workloads from the history in an existing Prometheus, with nothing installed
///
/// It runs the controller's own recommender with the built-in settings, and changes nothing. CPU and
/// MEMORY are requests, from the current one to the reachable one, which for CPU covers the
/// week's busy hours. THROTTLED is the share of scheduler periods in which a container used up its
/// quota, and KILLS counts OOM kills. A dash is "not known".
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Only this workload, as NAME or KIND/NAME
    workload: Option<WorkloadName>,
    /// Only workloads with these labels, such as team=shop
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    #[command(flatten)]
    namespaces: Namespaces,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: ScanFormat,
    /// How much history to read, from 5h to 168h
    #[arg(long, value_name = "DURATION", default_value = "168h", value_parser = window)]
    history_window: Duration,
    /// Let memory fall too, as a policy's memory.allowDecrease does
    #[arg(long)]
    allow_memory_decrease: bool,
    #[command(flatten)]
    prometheus: prometheus::Flags,
    #[command(flatten)]
    cluster: OneCluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum ScanFormat {
    Table,
    Wide,
    /// All that was found, which `diff --scan` reads
    Json,
    /// The same in YAML
    Yaml,
    /// One page with plots
    Html,
    /// A policy for each workload, which only recommends
    Policies,
}

fn window(text: &str) -> Result<Duration, &'static str> {
    Some(flags::duration(text)?)
        .filter(|it| WINDOWS.contains(it))
        .ok_or("write a duration from 5h to 168h")
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let cluster = options.cluster.connect(&options.namespaces.scope(), out)?;
    let connection = options.prometheus.connect(&cluster).await?;
    let targets =
        Targets::read(&cluster, options.workload.as_ref(), options.selector.as_deref()).await?;
    note(format!(
        "Reading {}h of history from {}.",
        options.history_window.as_secs() / 3600,
        connection.server.address()
    ));

    let mut spec = options.policy_spec();
    spec["metricsSource"] =
        json!({"historyWindow": format!("{}s", options.history_window.as_secs())});
    let mut settings = settings_of(spec)?;
    Arc::make_mut(&mut settings).containers.tuning.history.lifetime = Lifetime::Lasting;
    let scanner = Scanner {
        cluster: &cluster,
        server: &connection.server,
        source: &connection.source,
        settings,
        now: jiff::Timestamp::now().into(),
    };
    // It is drawn only on a terminal.
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} workloads, {eta} left")?;
    let bar = ProgressBar::new(targets.count() as u64)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let scan = scanner.scan(targets, move || bar.inc(1)).await?;

    let left_out = scan.left_out();
    if scan.workloads.iter().all(|row| row.item.no_size.is_some()) {
        bail!(left_out.into_iter().map(|(_, line)| line).collect::<Vec<_>>().join("\n"));
    }
    let caveats = scan.caveats.clone();
    match options.output {
        ScanFormat::Json => out.encoded(Format::Json, &scan)?,
        ScanFormat::Yaml => out.encoded(Format::Yaml, &scan)?,
        ScanFormat::Html => {
            out.write_all(html::render(&scan.into_report(&cluster)).into_string().as_bytes())?
        }
        ScanFormat::Policies => options.policies(&scan, connection.for_policies, out)?,
        table => {
            let location = LocationColumns::of(slice::from_ref(&cluster));
            render::scan::write(&scan, location, table == ScanFormat::Wide, out)?;
        }
    }
    out.flush()?;
    note("\nWhat this cannot show:");
    for caveat in caveats {
        note(format!("- {caveat}"));
    }
    if !options.allow_memory_decrease {
        note(
            "- Memory only rises, as by default in a policy. --allow-memory-decrease lets it fall.",
        );
    }
    for (is_failure, line) in left_out {
        if is_failure { cluster.fail(line) } else { note(format!("warning: {line}")) }
    }
    Ok(())
}

impl Options {
    /// What the flags add to a policy.
    fn policy_spec(&self) -> Value {
        if self.allow_memory_decrease {
            json!({"memory": {"allowDecrease": true}})
        } else {
            json!({})
        }
    }

    /// `source` lets the controller start from the same history.
    fn policies(&self, scan: &Scan, source: Option<Value>, out: &mut Output) -> Result<()> {
        if let Some(source) = source {
            let spec = json!({"metricsSource": {"prometheus": source}});
            out.document(&object::<ClusterSizingDefaults>(&json!({"name": "prometheus"}), &spec))?;
        } else {
            note(
                "To start from this history, set metricsSource.prometheus in a ClusterSizingDefaults.",
            );
        }
        for Located { namespace, item, .. } in
            scan.workloads.iter().filter(|row| row.item.no_size.is_none())
        {
            let mut spec = self.policy_spec();
            spec["targetRef"] = json!(item.reference);
            let name = WorkloadSizing::name_of(&item.reference);
            out.document(&object::<SizingPolicy>(
                &json!({"name": name, "namespace": namespace}),
                &spec,
            ))?;
        }
        Ok(())
    }
}

fn object<K: Resource<DynamicType = ()>>(metadata: &Value, spec: &Value) -> Value {
    json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata, "spec": spec})
}
