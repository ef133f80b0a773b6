//! Does nothing at all until a benchmark tells it to, and says when it began by the node's clock.

use std::{
    fs,
    hint::black_box,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use headroom_model::Thresholds;
use headroom_tests::control::{Cgroup, Reply, Request};

use crate::remote;

const LONGEST_SPIN: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(2);

pub(crate) fn run() -> Result<()> {
    for client in remote::listen()?.incoming() {
        let client = client?;
        client.set_nodelay(true)?;
        for line in BufReader::new(&client).lines().map_while(Result::ok) {
            execute(serde_json::from_str(&line)?, &client)?;
        }
    }
    Ok(())
}

fn execute(request: Request, mut client: &TcpStream) -> Result<()> {
    let mut answer = |cgroup| {
        let answer = Reply { at: SystemTime::now(), cgroup };
        anyhow::Ok(client.write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?)
    };
    match request {
        Request::Time => answer(None),
        Request::Cgroup => answer(Some(cgroup()?)),
        Request::Spin(time) => {
            let lost = || anyhow::Ok(Duration::from_micros(cpu_stat("throttled_usec")?));
            let (enough, began) = (lost()? + Thresholds::BRIEF_BURST, Instant::now());
            answer(Some(cgroup()?))?;
            while began.elapsed() < time && lost()? <= enough {
                spin(LOOK_EVERY);
            }
            answer(None)?;
            spin(time.saturating_sub(began.elapsed()));
            Ok(())
        }
        Request::SpinUntilResized => {
            let (limit, began) = (read("cpu.max")?, Instant::now());
            answer(None)?;
            while began.elapsed() < LONGEST_SPIN {
                if read("cpu.max")? != limit {
                    return answer(None);
                }
                spin(LOOK_EVERY);
            }
            anyhow::bail!("cpu.max is still {limit}")
        }
        Request::ExhaustMemory => {
            answer(None)?;
            loop {
                black_box(vec![1_u8; 1 << 20].leak());
            }
        }
    }
}

/// By the wall clock, so a quota shortens the work and not the burst.
pub(crate) fn spin(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {}
}

fn cgroup() -> Result<Cgroup> {
    let quota = read("cpu.max")?.split(' ').next().and_then(|usec| usec.parse().ok());
    let throttled_periods = cpu_stat("nr_throttled")?;
    Ok(Cgroup { quota: quota.map(Duration::from_micros), throttled_periods })
}

fn cpu_stat(key: &str) -> Result<u64> {
    let stat = read("cpu.stat")?;
    let value = stat.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
    Ok(value.with_context(|| format!("cpu.stat has no {key}"))?.parse()?)
}

fn read(file: &str) -> Result<String> {
    Ok(fs::read_to_string(format!("/sys/fs/cgroup/{file}"))?)
}
