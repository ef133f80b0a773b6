//! Making sure that a lab ends with the command that started it.

use std::{
    process,
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
};

use anyhow::Result;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use super::Lab;
use crate::progress;

/// Takes its lab down when it is dropped, and when the process is told to end.
#[must_use]
pub(crate) struct Lease(Option<Lab>);

/// The labs that a signal must take down. Whoever holds the lock does the work, so that a Ctrl-C,
/// which also makes the main thread's child fail, does not have two threads at it.
static LEASED: Mutex<Vec<Lab>> = Mutex::new(Vec::new());

fn leased() -> MutexGuard<'static, Vec<Lab>> {
    LEASED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Lease {
    pub(super) fn new(lab: Lab) -> Result<Self> {
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
        thread::spawn(move || {
            if let Some(signal) = signals.forever().next() {
                let mut labs = leased();
                labs.drain(..).for_each(|lab| take_down(&lab));
                process::exit(128 + signal);
            }
        });
        leased().push(lab.clone());
        Ok(Self(Some(lab)))
    }

    /// Leaves the lab running after this process has ended.
    pub(crate) fn keep(mut self) {
        if let Some(lab) = self.0.take() {
            leased().retain(|other| other.name != lab.name);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(lab) = self.0.take() {
            let mut labs = leased();
            labs.retain(|other| other.name != lab.name);
            take_down(&lab);
        }
    }
}

fn take_down(lab: &Lab) {
    progress(format_args!("taking lab {} down", lab.name));
    if let Err(error) = lab.down() {
        eprintln!("error: {error:#}");
    }
}
