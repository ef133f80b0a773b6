//! Questions on standard error, and answers from standard input, a line each.
//!
//! The terminal stays in its usual mode, so Ctrl-C leaves nothing to restore.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use crate::{
    problem::problem,
    render::{escaped, note},
};

/// A word to answer with, and what it means.
pub(super) type Choice = (&'static str, &'static str);

/// Asks a question, and reads the answer. A person is asked again after a bad one. In a pipe, each
/// later line would then answer the wrong question, so it is an error.
pub(super) fn ask<T>(question: &str, default: &str, read: impl Fn(&str) -> Result<T>) -> Result<T> {
    let is_typed = io::stdin().is_terminal();
    let hint = if default.is_empty() { String::new() } else { format!(" [{}]", escaped(default)) };
    loop {
        write!(io::stderr(), "{question}{hint}: ")?;
        let mut line = String::new();
        if io::stdin().read_line(&mut line).context("cannot read the answer")? == 0 {
            writeln!(io::stderr())?;
            bail!(problem!("the answers ended before the questions did", "nothing was written"));
        }
        let answer = line.trim_start_matches('\u{feff}').trim();
        if !is_typed {
            writeln!(io::stderr(), "{}", escaped(answer))?;
        }
        match read(if answer.is_empty() { default } else { answer }) {
            Err(error) if is_typed => note(format!("  {error:#}")),
            result => return result.with_context(|| format!("cannot use the answer {answer:?}")),
        }
    }
}

/// Asks for one of the choices, by number or by word. The first is the default.
pub(super) fn choose(question: &str, choices: &[Choice]) -> Result<&'static str> {
    note(" ");
    for (number, (word, meaning)) in (1..).zip(choices) {
        note(format!("  {number}) {word:<10} {meaning}"));
    }
    ask(question, choices[0].0, |answer| {
        let is_named = |(word, _): &&Choice| word.eq_ignore_ascii_case(answer);
        let choice = numbered(choices, answer).or_else(|| choices.iter().find(is_named));
        let words = choices.iter().map(|(word, _)| word).join(", ");
        Ok(choice.with_context(|| format!("write one of {words}"))?.0)
    })
}

pub(super) fn numbered<'a, T>(list: &'a [T], answer: &str) -> Option<&'a T> {
    list.get(answer.parse::<usize>().ok()?.checked_sub(1)?)
}

/// Asks for yes or no, which is the default.
pub(super) fn confirm(question: &str) -> Result<bool> {
    ask(question, "no", |answer| {
        let answer = answer.to_lowercase();
        ensure!(matches!(&*answer, "y" | "yes" | "n" | "no"), "write yes or no");
        Ok(answer.starts_with('y'))
    })
}
