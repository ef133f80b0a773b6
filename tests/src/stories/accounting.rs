//! What the agent counts as unreclaimable, beside what the kernel really cannot take back.

use anyhow::{Context, Result, ensure};
use headroom_model::{Amount, Bytes};
use serde_json::Value;

use crate::{
    env::TestEnv,
    kubectl::text,
    node,
    programs::{
        GENEROUS, Load, Program, Running, size,
        trials::{Lru, MemoryStat},
    },
};

const MUCH: Bytes = Bytes::mib(6);

/// With these settings, jemalloc gives memory back with `MADV_FREE` and in no other way.
pub fn given_up(env: &TestEnv) -> Result<()> {
    let writes = Load::Writes { bytes: 48 << 10, seconds: 5 };
    let program = Program::REDIS.with("", writes, 200).running(
        "MALLOC_CONF=dirty_decay_ms:500,muzzy_decay_ms:-1 \
         exec redis-server --port 8080 --protected-mode no --save ''",
    );
    let mut redis = Running::start(env, "redis", program, GENEROUS, None)?;
    redis.load()?;
    redis.program.rate = 1;
    is_counted(env, &mut redis, "leave out what was given up", |counted, anon| {
        counted < anon.scale(0.5)
    })
}

pub fn locked(env: &TestEnv) -> Result<()> {
    let program = Program::REDIS.running(
        "dd if=/dev/zero of=/data/file bs=7M count=1; httpd -p 8080; exec vmtouch -l /data/file",
    );
    let mut app = Running::start(env, "locked", program, GENEROUS, None)?;
    is_counted(env, &mut app, "count a locked file", |counted, anon| counted > anon + MUCH)
}

/// Waits until the agent's unreclaimable memory and the kernel's `anon` compare as expected.
fn is_counted(
    env: &TestEnv,
    app: &mut Running,
    what: &str,
    fits: fn(Bytes, Bytes) -> bool,
) -> Result<()> {
    app.load_until(&format!("the agent to {what}"), |app| {
        let (anon, counted) = (MemoryStat::of(app)?.get("anon")?, unreclaimable(app)?);
        ensure!(fits(counted, anon), "it counts {counted}, and anon is {anon}");
        let [counted, anon] = [counted, anon].map(Bytes::approximate);
        env.log(format!("{counted} is unreclaimable, though anon is {anon}"));
        Ok(())
    })
}

pub fn read_twice(env: &TestEnv) -> Result<()> {
    let program = Program::NGINX.running(
        "dd if=/dev/zero of=/data/file bs=1M count=100 conv=fsync
        for pass in 1 2; do dd if=/data/file of=/dev/null bs=1M; done
        exec httpd -f -p 8080",
    );
    for (name, lru) in [("classic-lru", Lru::Classic), ("mglru", Lru::MultiGenerational)] {
        lru.during(|| {
            let mut app = Running::start(env, name, program, size([100, 2000], [16, 256]), None)?;
            app.load()?;
            let (stat, counted) = (MemoryStat::of(&app)?, unreclaimable(&app)?);
            let [file, active, counted] =
                [stat.get("file")?, stat.get("active_file")?, counted].map(Bytes::approximate);
            env.log(format!("{counted} is unreclaimable beside {file} of files, {active} active"));
            ensure!(
                file >= Bytes::mib(100) && counted < MUCH,
                "the file is counted, or not cached"
            );
            Ok(())
        })?;
    }
    Ok(())
}

/// As the agent's own debug port has it.
fn unreclaimable(app: &Running) -> Result<Bytes> {
    let page = node::shell(
        "nsenter --net --target $(pgrep --exact headroom-agent) \
         busybox wget -q -O - http://127.0.0.1:7080/containers",
    )?;
    let all: Vec<Value> = serde_json::from_str(&page)?;
    let ours =
        all.iter().find(|row| text(&row["pod"]) == app.pod.name && !row["container"].is_null());
    let bytes = ours.and_then(|row| row["unreclaimable_bytes"].as_u64());
    bytes.map(Bytes).context("the agent has not measured it")
}
