//! What follows from the command line's own grammar: completion, the reference, and flag order.

pub(crate) mod completion;
pub(crate) mod reference;

use std::ffi::OsString;

use clap::{Arg, Command};

/// The flag that a word such as `--context`, `-n` or `-An` ends in, if its value is the next word.
fn awaiting_value<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let mut flags = command.get_arguments().filter(|it| it.get_action().takes_values());
    if let Some(long) = word.strip_prefix("--") {
        return flags.find(|it| it.get_long() == Some(long));
    }
    let mut letters = word.strip_prefix('-')?.chars();
    loop {
        // A letter that this command does not know may begin a value, as in `-ojson`.
        let letter = letters.next()?;
        let flag = command.get_arguments().find(|it| it.get_short() == Some(letter))?;
        if flag.get_action().takes_values() {
            return letters.next().is_none().then_some(flag);
        }
    }
}

/// Each flag belongs to the commands that use it, but kubectl's users also write `-n shop status`.
/// `words` has the program's name first.
pub(crate) fn command_first(root: &Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let mut at = 1;
    while let Some(word) = words.get(at).and_then(|it| it.to_str()) {
        if !word.starts_with('-') {
            // A misspelled command is moved too, so that the error is about it and not about a flag.
            let is_command = |it: &OsString| root.find_subcommand(it).is_some();
            if is_command(&words[at]) || !words[at..].iter().any(is_command) {
                words[1..=at].rotate_right(1);
            }
            break;
        }
        let has_value = root.get_subcommands().any(|it| awaiting_value(it, word).is_some());
        at += if has_value { 2 } else { 1 };
    }
    words
}
