//! A real kill, as the dashboard and `explain` show it.

use std::{process::Command, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use headroom_model::Bytes;
use headroom_testkit::{
    Run,
    browser::{Browser, Dashboard},
};
use tokio::runtime::Runtime;

use crate::{
    env::TestEnv,
    install,
    policy::Policy,
    workload::{APP, Workload},
};

const CALM_FOR: Duration = Duration::from_secs(20);
const GROWS_FOR: Duration = Duration::from_secs(25);
const MEMORY: &str = "JSON.parse([...document.querySelectorAll('.recording')]\
    .find(it => it.textContent.includes('OOM kill')).querySelector('.plot').dataset.plot).series[0].values";

pub fn shown_after_its_pod_and_controller_are_gone(env: &TestEnv) -> Result<()> {
    let [pod] = env.deploy(Workload::SMALL)?;
    env.apply_policy(&Policy::new("Auto").growing_on("oomKill"))?;
    let namespace = env.kubectl.namespace();
    let plugin = |arguments: &[&str]| {
        let mut command = Command::new("kubectl-headroom");
        command.args(arguments).args(["--namespace", namespace]);
        command
    };
    let (runtime, dashboard) = (Runtime::new()?, Dashboard::start(&mut plugin(&["dashboard"])));
    let browser = runtime.block_on(Browser::start());
    let open = |path: &str| runtime.block_on(browser.open(&dashboard.page(path)));
    let shows = |selector, words| env.log(runtime.block_on(browser.shows(selector, words)));
    open("events");
    thread::sleep(CALM_FOR);

    ensure!(pod.grow(Bytes::mib(70), 1, GROWS_FOR)?.is_none(), "it was not killed");
    shows("#events li", "oom_kill");
    shows("#events li", "ResizeConfirmed");
    runtime.block_on(browser.screenshot("real-events"));
    open("");
    shows("#attention li", "OOM kill");
    let workload = format!("workload?namespace={namespace}&name=deployment-{APP}");
    open(&workload);
    shows(".recording", "ResizeConfirmed");

    env.replace(&pod)?;
    install::without_controller(&env.kubectl, || Ok(()))?;
    env.status_shows("the new pod", |status| {
        status["pods"]["unguarded"] == 0 && status["pods"]["running"] == 1
    })?;
    open(&workload);
    shows(".recording", &pod.name);
    runtime.block_on(browser.screenshot("real-workload"));
    let memory: Vec<Option<u64>> =
        serde_json::from_value(runtime.block_on(browser.script(MEMORY)))?;
    let mib: Vec<_> = memory.into_iter().flatten().map(|bytes| bytes >> 20).collect();
    let (first, last) = mib.first().zip(mib.iter().max()).context("it has no samples")?;
    ensure!(mib.len() > 30 && *first < 20 && (50..=64).contains(last), "it shows {mib:?} MiB");

    let explained = plugin(&["explain", APP]).read()?;
    env.log(&explained);
    ensure!(explained.contains("OOM kill at") && explained.contains('█'), "explain draws nothing");
    Ok(())
}
