//! `docs/cli-reference.md`, written from the same definitions as `--help`.

use std::io::{self, Write};

use clap::{Arg, Command};

pub(crate) fn write(mut root: Command, out: &mut impl Write) -> io::Result<()> {
    root = root.disable_help_subcommand(true);
    root.build();
    writeln!(out, "# Plugin reference\n")?;
    writeln!(out, "[The plugin](cli.md) is the guide. This page is generated:")?;
    writeln!(out, "`cargo run --bin kubectl-headroom reference > docs/cli-reference.md`.\n")?;
    writeln!(out, "```\n{}\n```", super::CODES)?;
    for command in root.get_subcommands_mut().filter(|command| !command.is_hide_set()) {
        section(command, out)?;
    }
    Ok(())
}

fn section(command: &mut Command, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\n## {}\n", command.get_name())?;
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string);
    for paragraph in about.unwrap_or_default().split("\n\n") {
        writeln!(out, "{}.\n", paragraph.trim_end_matches('.').replace('<', "\\<"))?;
    }
    let usage = command.render_usage().to_string();
    writeln!(out, "```\n{}\n```\n", usage.trim_start_matches("Usage: "))?;
    writeln!(out, "| Argument | Meaning | Default |\n|---|---|---|")?;
    let shown =
        command.get_arguments().filter(|flag| flag.get_id() != "help" && !flag.is_hide_set());
    let (positional, flags): (Vec<_>, Vec<_>) =
        shown.partition(|argument| argument.is_positional());
    for argument in positional.into_iter().chain(flags) {
        let cells = [format!("`{}`", spelling(argument)), meaning(argument), default(argument)];
        writeln!(out, "| {} |", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))?;
    }
    Ok(())
}

fn spelling(argument: &Arg) -> String {
    let short = argument.get_short().filter(|_| argument.get_long().is_some());
    format!("{}{argument}", short.map(|letter| format!("-{letter}, ")).unwrap_or_default())
}

fn meaning(argument: &Arg) -> String {
    let help = argument.get_help().map(|help| help.to_string().replace('<', "\\<"));
    let values = argument.get_possible_values();
    let values: Vec<_> = values.iter().map(|value| format!("`{}`", value.get_name())).collect();
    let values = (!values.is_empty()).then(|| values.join(", "));
    help.into_iter().chain(values).collect::<Vec<_>>().join(": ")
}

fn default(argument: &Arg) -> String {
    let value = argument.get_default_values().first();
    let value = value.filter(|_| argument.get_action().takes_values());
    value.map(|value| format!("`{}`", value.display())).unwrap_or_default()
}
