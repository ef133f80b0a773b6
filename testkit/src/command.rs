//! Running other programs, with errors that name the command.

use std::{
    io::{Seek, Write},
    process::Command,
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
        // Unlike a pipe, a file needs no thread to fill it while the output is read.
        let mut file = tempfile::tempfile()?;
        file.write_all(input)?;
        file.rewind()?;
        let output =
            self.stdin(file).output().with_context(|| format!("cannot start `{}`", line(self)))?;
        let (status, error) = (output.status, String::from_utf8_lossy(&output.stderr));
        ensure!(status.success(), "`{}` ended with {status}: {}", line(self), error.trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
