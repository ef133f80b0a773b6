//! A load that can be changed while it runs, and that notes what happens to its cgroup.

mod burner;
mod cgroup;
mod controlled;
mod grow;
mod healthy;
mod mode;
mod remote;
mod service;

use std::{
    env,
    hint::black_box,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
    time::Instant,
};

use anyhow::{Context, Result};
use clap::Parser;
use headroom_model::{Bytes, Millicores};
use headroom_tests::journal::{Entry, Fact, Journal};
use parking_lot::Mutex;

use crate::{burner::Burner, mode::Mode};

#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Options {
    /// CPU to burn, such as 250m
    #[arg(long, default_value = "0")]
    cpu: Millicores,
    /// Memory to hold, such as 64Mi
    #[arg(long, default_value = "0")]
    memory: Bytes,
    /// Reply on port 8080: GET /journal and /ready; POST /ready, /burn/CPU, /hold/MEMORY,
    /// /worker/MEMORY and /grow/MEMORY/THREADS/SECONDS
    #[arg(long)]
    serve: bool,
    #[command(subcommand)]
    mode: Option<Mode>,
}

struct Workload {
    started: Instant,
    burner: Burner,
    held: Mutex<Vec<u8>>,
    journal: Mutex<Journal>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(mode) = options.mode {
        return mode.run();
    }
    let workload: &Workload = Box::leak(Box::new(Workload {
        started: Instant::now(),
        burner: Burner::default(),
        held: Mutex::default(),
        journal: Mutex::default(),
    }));
    workload.hold(options.memory)?;
    println!("holding {}", options.memory);
    workload.burn(options.cpu);
    if options.serve {
        let listener = remote::listen()?;
        thread::spawn(|| cgroup::watch(|fact| workload.note(fact)));
        thread::spawn(move || remote::serve(&listener, workload));
    }
    workload.burner.run()
}

impl Workload {
    fn note(&self, fact: Fact) {
        self.journal.lock().0.push(Entry { at: self.started.elapsed(), fact });
    }

    fn burn(&self, rate: Millicores) {
        self.note(Fact::Burning(rate));
        self.burner.set(rate);
    }

    fn hold(&self, amount: Bytes) -> Result<()> {
        let mut held = self.held.lock();
        *held = Vec::new();
        // Zeroed pages would never be touched, and so never charged to the cgroup.
        *held = black_box(vec![1; usize::try_from(amount.0)?]);
        self.note(Fact::Holding(amount));
        Ok(())
    }

    /// Runs a second process that holds `amount`, until it is killed.
    fn run_worker(&self, amount: Bytes) -> Result<()> {
        self.note(Fact::WorkerStarted);
        let mut worker = Command::new(env::current_exe()?)
            .arg(format!("--memory={amount}"))
            .stdout(Stdio::piped())
            .spawn()?;
        let output = worker.stdout.take().context("the worker has no output")?;
        if BufReader::new(output).lines().next().is_some() {
            self.note(Fact::WorkerHolding(amount));
        }
        worker.wait()?;
        self.note(Fact::WorkerKilled);
        Ok(())
    }
}
