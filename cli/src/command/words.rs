//! Reads the words of a command line before clap does.

use std::ffi::OsString;

use clap::{Arg, Command};

/// Finds the flag that a word such as `--context` or `-An` ends in, if its value is the next word.
pub(super) fn awaiting_value<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let mut flags = command.get_arguments().filter(|flag| flag.get_action().takes_values());
    if let Some(long) = word.strip_prefix("--") {
        return flags.find(|flag| flag.get_long() == Some(long));
    }
    let mut letters = word.strip_prefix('-')?.chars();
    loop {
        // A letter that this command does not know may begin a value, as in `-ojson`.
        let letter = letters.next()?;
        let flag = command.get_arguments().find(|flag| flag.get_short() == Some(letter))?;
        if flag.get_action().takes_values() {
            return letters.next().is_none().then_some(flag);
        }
    }
}

/// Moves the command to just after the program's name. Each flag belongs to the commands that use
/// it, but kubectl's users also write `-n shop status`.
pub(crate) fn command_first(root: &Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let mut at = 1;
    while let Some(word) = words.get(at).and_then(|word| word.to_str()) {
        if !word.starts_with('-') {
            // A misspelled command is moved too, so that the error is about it and not about a flag.
            let is_command = |word: &OsString| root.find_subcommand(word).is_some();
            if is_command(&words[at]) || !words[at..].iter().any(is_command) {
                words[1..=at].rotate_right(1);
            }
            break;
        }
        let has_value =
            root.get_subcommands().any(|command| awaiting_value(command, word).is_some());
        at += if has_value { 2 } else { 1 };
    }
    words
}
