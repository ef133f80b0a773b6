//! Does nothing at all until a benchmark tells it to, and says when it began by the node's clock.

use std::{
    fs,
    hint::black_box,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result};
use headroom_tests::cue::{Answer, Cue};

use crate::remote;

const LONGEST_SPIN: Duration = Duration::from_secs(30);

pub(crate) fn run() -> Result<()> {
    for client in remote::listen()?.incoming() {
        let client = client?;
        client.set_nodelay(true)?;
        for line in BufReader::new(&client).lines().map_while(Result::ok) {
            follow(serde_json::from_str(&line)?, &client)?;
        }
    }
    Ok(())
}

fn follow(cue: Cue, mut client: &TcpStream) -> Result<()> {
    let mut answer = |throttled_periods| {
        let answer = Answer { at: SystemTime::now(), throttled_periods };
        anyhow::Ok(client.write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?)
    };
    match cue {
        Cue::TellTime => answer(None),
        Cue::Spin(time) => {
            answer(Some(throttled_periods()?))?;
            spin(time);
            Ok(())
        }
        Cue::SpinUntilResized => {
            let (limit, began) = (read("cpu.max")?, Instant::now());
            answer(None)?;
            while began.elapsed() < LONGEST_SPIN {
                if read("cpu.max")? != limit {
                    return answer(None);
                }
                spin(Duration::from_millis(2));
            }
            anyhow::bail!("cpu.max is still {limit}")
        }
        Cue::Gorge => {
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

fn throttled_periods() -> Result<u64> {
    let stat = read("cpu.stat")?;
    let count = stat.lines().find_map(|line| line.strip_prefix("nr_throttled "));
    Ok(count.context("cpu.stat has no nr_throttled")?.parse()?)
}

fn read(file: &str) -> Result<String> {
    Ok(fs::read_to_string(format!("/sys/fs/cgroup/{file}"))?)
}
