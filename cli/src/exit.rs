//! What is said on standard error, and the exit code that follows from it.
//!
//! The code belongs to the process, so that a command can report a failure and carry on.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::output::harmless;

pub(crate) const CODES: &str = "Exit codes:
  0  success
  1  something failed; what could be read or done is still printed
  2  the command line is wrong
  3  a command that checks something found a fault
`diff` has the codes of `kubectl diff` instead.";

static FAILED: AtomicBool = AtomicBool::new(false);
static FOUND: AtomicBool = AtomicBool::new(false);
static AS_IN_DIFF: AtomicBool = AtomicBool::new(false);

/// Swaps the codes for those that scripts expect of any diff: 1 for a finding, 2 for a failure.
pub(crate) fn as_in_diff() {
    AS_IN_DIFF.store(true, Relaxed);
}

/// Prints the error, and makes the exit code 1.
pub(crate) fn fail(error: impl Display) {
    FAILED.store(true, Relaxed);
    note(format_args!("error: {error:#}"));
}

/// Makes the exit code 3, unless something fails as well.
pub(crate) fn found() {
    FOUND.store(true, Relaxed);
}

/// For what a person should know, and a pipe should not get.
pub(crate) fn note(text: impl Display) {
    let text = text.to_string();
    let mut stderr = io::stderr().lock();
    for line in text.lines() {
        // With standard error closed, there is nobody left to tell.
        writeln!(stderr, "{}", harmless(line)).unwrap_or_default();
    }
}

pub(crate) fn code(result: anyhow::Result<()>) -> ExitCode {
    // A reader such as `head` has seen all that it wants.
    let closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    if let Some(error) = result.err().filter(|error| !error.downcast_ref().is_some_and(closed)) {
        fail(error);
    }
    let (failed, found) = if AS_IN_DIFF.load(Relaxed) { (2, 1) } else { (1, 3) };
    ExitCode::from(match (FAILED.load(Relaxed), FOUND.load(Relaxed)) {
        (true, _) => failed,
        (false, true) => found,
        (false, false) => 0,
    })
}
