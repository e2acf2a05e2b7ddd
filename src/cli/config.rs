//! `steerscope config`, and the application of the config file as option defaults.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};

use crate::server::is_server_url;
use crate::storage::config::{ConfigEntries, ConfigFile};
use crate::storage::{Storage, resolve_path};
use crate::tui::Keymap;

/// The options that a config file can set, each with an example value. Strengths and the gate depend on
/// the method and the scale of the weights, so they belong to a profile.
const OPTIONS: [(&str, &str); 18] = [
    ("model", "\"HuggingFaceTB/SmolLM2-135M-Instruct\""),
    ("classifier", "\"unitary/toxic-bert\""),
    ("judge", "\"none\""),
    ("judge_rate", "1"),
    ("device", "\"cpu\""),
    ("profile", "\"insult\""),
    ("profiles", "[\"~/people\"]"),
    ("method", "\"m3\""),
    ("m4", "\"~/results/m4.json\""),
    ("system", "\"Answer briefly.\""),
    ("top_k", "10"),
    ("top_p", "0.9"),
    ("temperature", "0.7"),
    ("repetition_penalty", "1.2"),
    ("max_tokens", "48"),
    ("seed", "1"),
    ("theme", "\"light\""),
    ("mask", "true"),
];
const PATH_OPTIONS: [&str; 6] = ["model", "classifier", "judge", "profile", "profiles", "m4"];
/// Their results must not depend on the user's config file, so they take only [`HOST_OPTIONS`] from it.
const REPRODUCIBLE_COMMANDS: [&str; 2] = ["study", "train"];
const HOST_OPTIONS: [&str; 3] = ["device", "judge_rate", "mask"];

/// Reads `explicit_path`, or else the user's default config file if it exists.
pub fn load_config(explicit_path: Option<&Path>) -> Result<ConfigFile> {
    let path = match explicit_path {
        Some(path) => Some(path.into()).filter(|_| path != "none"),
        None => Storage::for_current_user()
            .ok()
            .map(|storage| storage.get_config_path())
            .filter(|path| path.exists()),
    };
    Ok(path.as_deref().map(ConfigFile::read).transpose()?.unwrap_or_default())
}

/// Sets the defaults of the subcommand in `matches` from `config`. Also returns the keys that it applied.
pub fn apply_defaults(
    config: &ConfigFile,
    command: Command,
    matches: &ArgMatches,
) -> Result<(Command, Vec<String>)> {
    let directory = config.path.parent().unwrap_or(&config.path);
    let is_reproducible = matches.subcommand_name().is_some_and(|name| REPRODUCIBLE_COMMANDS.contains(&name));
    let leaf_matches = std::iter::successors(Some(matches), |matches| Some(matches.subcommand()?.1))
        .last()
        .unwrap_or(matches);
    let is_on_command_line = |name: &str| {
        leaf_matches.ids().any(|id| id == name)
            && leaf_matches.value_source(name) == Some(ValueSource::CommandLine)
    };
    let mut defaults = ConfigEntries::new();
    for (name, values) in &config.defaults {
        validate_option(name, values, &command).map_err(|reason| config.build_error(reason))?;
        let is_overridden = is_on_command_line(name)
            || (is_on_command_line("preset") && ["model", "classifier", "method"].contains(&name.as_str()));
        if !is_overridden && (!is_reproducible || HOST_OPTIONS.contains(&name.as_str())) {
            let resolve_value = |value: &String| {
                if PATH_OPTIONS.contains(&name.as_str()) {
                    resolve_path(value, directory)
                } else {
                    value.clone()
                }
            };
            defaults.insert(name.clone(), values.iter().map(resolve_value).collect());
        }
    }
    let mut applied_keys = Vec::new();
    let command = set_defaults(command, matches, &defaults, &mut applied_keys);
    // A config file is untrusted input, and a server receives the user's texts.
    let is_url = |name: &&String| {
        ["judge", "classifier"].contains(&name.as_str())
            && defaults[*name].iter().any(|value| is_server_url(value))
    };
    if let Some(name) = applied_keys.iter().find(is_url) {
        let reason =
            format!("{name} is a URL, and only the command line can name a server; pass it as --{name}");
        return Err(config.build_error(reason).into());
    }
    Ok((command, applied_keys))
}

fn set_defaults(
    command: Command,
    matches: &ArgMatches,
    defaults: &ConfigEntries,
    applied_keys: &mut Vec<String>,
) -> Command {
    if let Some((name, matches)) = matches.subcommand() {
        return command
            .mut_subcommand(name, |command| set_defaults(command, matches, defaults, applied_keys));
    }
    command.mut_args(|option: Arg| {
        match defaults.get_key_value(option.get_id().as_str()).filter(|_| !option.is_positional()) {
            Some((name, values)) => {
                applied_keys.push(name.clone());
                option.default_values(values.clone())
            }
            None => option,
        }
    })
}

/// The root command has every option that a config file can set, so its parser validates `values`.
fn validate_option(name: &str, values: &[String], command: &Command) -> Result<(), String> {
    let names = OPTIONS.map(|(name, _)| name);
    if !names.contains(&name) {
        return Err(format!("unknown key {name}; expected [keys] or one of {}", names.join(", ")));
    } else if values.is_empty() {
        return Err(format!("{name} has no value"));
    }
    let options = values.iter().map(|value| format!("--{}={value}", name.replace('_', "-")));
    command.clone().no_binary_name(true).try_get_matches_from(options).map(drop).map_err(|error| {
        let message = error.to_string();
        let lines: Vec<_> = message.lines().take_while(|line| !line.is_empty()).map(str::trim).collect();
        lines.join(" ").trim_start_matches("error: ").into()
    })
}

pub fn print_example() -> Result<()> {
    let mut stdout = io::stdout().lock();
    writeln!(
        stdout,
        "# Save this as {}\n# and uncomment the lines to change.",
        Storage::for_current_user()?.get_config_path().display()
    )?;
    writeln!(stdout, "\n# Defaults for the options of these names. The values here are examples.")?;
    OPTIONS.iter().try_for_each(|(name, value)| writeln!(stdout, "# {name} = {value}"))?;
    writeln!(
        stdout,
        "\n# The explorer's default key bindings. A list binds several keys, and [] binds none.\n[keys]"
    )?;
    for (name, keys, help) in Keymap::default().list_commands() {
        writeln!(stdout, "# {:34} # {help}", format!("{name} = {:?}", keys.concat()))?;
    }
    Ok(())
}
