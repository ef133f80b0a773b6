//! Makes sure that a lab ends with the command that started it.

use std::{process, thread};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use super::Lab;
use crate::progress;

/// Takes the lab down when it is dropped, and when the process is told to end.
#[must_use]
pub(crate) struct LabGuard(&'static Mutex<Option<Lab>>);

/// The lab that this process has started. Whoever holds the lock takes it down, so that a Ctrl-C,
/// which also makes the main thread's child fail, does not have two threads at it.
static GUARDED: Mutex<Option<Lab>> = Mutex::new(None);

impl LabGuard {
    pub(super) fn new(lab: Lab) -> Result<Self> {
        ensure!(GUARDED.lock().is_none(), "this command has a lab up already");
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
        thread::spawn(move || {
            if let Some(signal) = signals.forever().next() {
                let mut guarded = GUARDED.lock();
                take_down(&mut guarded);
                process::exit(128 + signal);
            }
        });
        *GUARDED.lock() = Some(lab);
        Ok(Self(&GUARDED))
    }

    /// Leaves the lab running after this process has ended.
    pub(crate) fn keep(self) {
        *self.0.lock() = None;
    }
}

impl Drop for LabGuard {
    fn drop(&mut self) {
        take_down(&mut self.0.lock());
    }
}

fn take_down(guarded: &mut Option<Lab>) {
    let Some(lab) = guarded.take() else { return };
    progress(format_args!("taking lab {} down", lab.name));
    if let Err(error) = lab.down() {
        eprintln!("error: {error:#}");
    }
}
