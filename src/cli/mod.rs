//! The command line. Each subcommand has one file, which parses its arguments, calls the library and prints.

mod bench;
mod completions;
mod config;
mod examples;
mod explore;
mod export;
mod export_scorer;
mod export_subject;
mod generate;
mod interrupted;
mod judge;
mod model_options;
mod models;
mod options;
mod print;
mod profile;
mod progress;
mod score;
mod study;
mod train;
mod value_parsers;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use self::interrupted::Interrupted;
use crate::tui::Keymap;

/// Watch a language model being steered by one person's sensitivities, token by token
#[derive(Parser)]
#[command(name = "steerscope", version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    explore: explore::ExploreCommand,
    /// The config file with option defaults and key bindings, or `none` [default: see `steerscope config`]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Config")]
    config: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Show a saved case or a study's results in the explorer
    Open(explore::OpenCommand),
    /// Print the guided and the baseline response to a prompt
    Generate(generate::GenerateCommand),
    /// Print a classifier's scores of texts
    Score(score::ScoreCommand),
    /// Export a case study, a comparison, a sweep or an ablation as HTML, Markdown, LaTeX, CSV or SVG
    Export(export::ExportCommand),
    /// List the profiles, print one, or build them from ratings
    #[command(subcommand)]
    Profile(profile::ProfileCommand),
    /// Run one of the papers' studies or your own, and report on it
    #[command(subcommand)]
    Study(study::StudyCommand),
    /// Train a judge or a pair of experts, as LoRA adapters
    #[command(subcommand)]
    Train(train::TrainCommand),
    /// Measure decoding throughput by method and k, with a breakdown of each step
    Bench(bench::BenchCommand),
    /// List the downloaded models, or fetch them for use offline
    #[command(subcommand)]
    Models(models::ModelsCommand),
    /// Print a template config file, for option defaults and key bindings
    Config,
    /// Print a shell completion script
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

fn build_command() -> clap::Command {
    examples::add_examples(Arguments::command())
}

/// Parses the process's arguments and runs the command.
pub fn main() -> ExitCode {
    crate::panics::install_panic_hook();
    let Err(error) = configure_and_run() else { return ExitCode::SUCCESS };
    if let Some(Interrupted(signal)) = error.downcast_ref() {
        return ExitCode::from(128 + *signal as u8);
    } else if is_broken_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    print::print_warning(format_args!("{error:#}"));
    ExitCode::FAILURE
}

/// The reader closed standard output, as `head` does.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn configure_and_run() -> Result<()> {
    let matches = build_command().get_matches();
    let arguments = Arguments::from_arg_matches(&matches)?;
    // Only global options may precede a command: the explorer's would be ignored.
    let is_on_command_line =
        |option: &clap::Arg| matches.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine);
    let has_explorer_options =
        build_command().get_arguments().any(|option| !option.is_global_set() && is_on_command_line(option));
    let misplaced_command = matches.subcommand_name().filter(|_| has_explorer_options);
    if let Some(name) = misplaced_command {
        build_command()
            .error(ErrorKind::ArgumentConflict, format!("the subcommand `{name}` must precede the options"))
            .exit();
    } else if matches!(arguments.command, Some(Command::Config | Command::Completions { .. })) {
        // These must work even if the config file is invalid, so they do not read it.
        return arguments.run(Keymap::default());
    }
    let config = config::load_config(arguments.config.as_deref())?;
    let keymap = Keymap::new(&config.keys).map_err(|reason| config.build_error(reason))?;
    let (command, applied_keys) = config::apply_defaults(&config, build_command(), &matches)?;
    Arguments::from_arg_matches(&command.get_matches())?.run(keymap).map_err(|error| {
        match applied_keys.is_empty() || error.is::<Interrupted>() || is_broken_pipe(&error) {
            true => error,
            false => anyhow!("{error:#} ({} sets {})", config.path.display(), applied_keys.join(", ")),
        }
    })
}

impl Arguments {
    fn run(self, keymap: Keymap) -> Result<()> {
        match self.command {
            None => self.explore.run(keymap),
            Some(Command::Open(command)) => command.run(keymap),
            Some(Command::Generate(command)) => command.run(),
            Some(Command::Score(command)) => command.run(),
            Some(Command::Export(command)) => command.run(),
            Some(Command::Profile(command)) => command.run(),
            Some(Command::Study(command)) => command.run(),
            Some(Command::Train(command)) => command.run(),
            Some(Command::Bench(command)) => command.run(),
            Some(Command::Models(command)) => command.run(),
            Some(Command::Config) => config::print_example(),
            Some(Command::Completions { shell }) => completions::print_script(shell, build_command()),
        }
    }
}
