//! The test workload's own accuracy, on which every other story leans.

use std::{thread, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{
    env::TestEnv,
    kubectl::text,
    node,
    workload::{bare_pod, container},
};

const MILLICORES: [u32; 13] = [10, 10, 15, 15, 15, 20, 20, 20, 20, 25, 25, 25, 30];
const WINDOW: Duration = Duration::from_secs(20);

pub fn thirteen_burners(env: &TestEnv) -> Result<()> {
    let burner = |(index, rate)| {
        let resources = json!({"requests": {"cpu": "50m"}});
        container(&format!("burner-{index}"), &env.image, &[format!("--cpu={rate}m")], &resources)
    };
    let burners: Vec<_> = MILLICORES.into_iter().enumerate().map(burner).collect();
    env.kubectl.apply(&bare_pod("burners", &burners))?;
    env.kubectl.run(&["wait", "pod/burners", "--for=condition=Ready", "--timeout=5m"])?;
    let cgroup = node::cgroup(text(&env.pod("burners").object()?["metadata"]["uid"]))?;

    let (start, used_before) = cpu_seconds(&cgroup)?;
    thread::sleep(WINDOW);
    let (end, used_after) = cpu_seconds(&cgroup)?;
    let measured = 1000.0 * (used_after - used_before) / (end - start);
    let asked = f64::from(MILLICORES.iter().sum::<u32>());
    env.log(format!("thirteen burners asked for {asked}m use {measured:.0}m"));
    ensure!((measured - asked).abs() <= asked / 10.0, "that is more than 10% off");
    Ok(())
}

/// The node's uptime, and the cgroup's CPU time. Builtins read them, so that little lies between.
fn cpu_seconds(cgroup: &str) -> Result<(f64, f64)> {
    let line = format!("read up _ </proc/uptime; read _ used <{cgroup}/cpu.stat; echo $up $used");
    let reply = node::shell(&line)?;
    let (uptime, microseconds) = reply.split_once(' ').context("cpu.stat cannot be read")?;
    Ok((uptime.parse()?, microseconds.parse::<f64>()? / 1e6))
}
