//! Running other programs, with errors that name the command.

use std::{
    io::Write,
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context, Result, ensure};

pub trait Run {
    /// Runs to a successful end, on our own output streams.
    fn run(&mut self) -> Result<()>;

    /// Runs to a successful end on the given input, and returns what it printed.
    fn feed(&mut self, input: &[u8]) -> Result<String>;

    /// Runs to a successful end, and returns what it printed.
    fn read(&mut self) -> Result<String> {
        self.feed(&[])
    }
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start `{}`", line(self)))?;
        ensure!(status.success(), "`{}` ended with {status}", line(self));
        Ok(())
    }

    fn feed(&mut self, input: &[u8]) -> Result<String> {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().with_context(|| format!("cannot start `{}`", line(self)))?;
        let stdin = child.stdin.take();
        let output = thread::scope(|scope| {
            // A program that stops reading early says why in its exit status.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            child.wait_with_output()
        })?;
        ensure!(
            output.status.success(),
            "`{}` ended with {}: {}",
            line(self),
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
