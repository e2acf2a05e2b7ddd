//! `steerscope completions`

use std::io::{self, Write};

use anyhow::Result;
use clap::Command;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;

use crate::storage::BUILTIN_PROFILES;
use crate::storage::cases::BUILTIN_CASES;
use crate::study::BUILTIN_STUDIES;

pub fn print_script(shell: Shell, command: Command) -> Result<()> {
    let mut command = match shell {
        // Only bash falls back to file names when no listed value matches.
        Shell::Bash => add_value_hints(command),
        Shell::Zsh => remove_prompt_argument(&command),
        _ => command,
    };
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "steerscope", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Lists the built-in names for each option that accepts a name or a file.
fn add_value_hints(command: Command) -> Command {
    let command = command.mut_args(|option| {
        let names: PossibleValuesParser = match option.get_id().as_str() {
            "profile" => BUILTIN_PROFILES.map(|(name, _)| name).into(),
            "case" | "cases" => BUILTIN_CASES.map(|case| case.name).into(),
            "study" => BUILTIN_STUDIES.map(|(name, _)| name).into(),
            _ => return option,
        };
        option.value_parser(names)
    });
    command.mut_subcommands(add_value_hints)
}

/// zsh would complete the first word as the explorer's prompt, and never as a subcommand.
fn remove_prompt_argument(command: &Command) -> Command {
    Command::new(command.get_name().to_owned())
        .version(env!("CARGO_PKG_VERSION"))
        .args(command.get_arguments().filter(|argument| !argument.is_positional()))
        .subcommands(command.get_subcommands())
}
