//! `steerscope` and `steerscope open`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::interrupted::Interrupted;
use super::model_options::{CaseServerOptions, HardwareOptions};
use super::options::{AppearanceOptions, GenerationOptions, JudgeOptions, PredictorOptions};
use crate::case::Case;
use crate::checkpoint::adapter_resolver::BUILTIN_JUDGE;
use crate::engine::EngineOptions;
use crate::guidance::Profile;
use crate::storage::cases::CaseSource;
use crate::storage::{Storage, cases, examples, list_files};
use crate::study::StudyResults;
use crate::tui::{self, App, Keymap};

#[derive(Args)]
pub struct ExploreCommand {
    /// The prompt to explore [default: a mild example, with a profile for it]
    pub prompt: Option<String>,
    #[command(flatten)]
    options: GenerationOptions,
    #[command(flatten)]
    explorer: ExplorerOptions,
}

#[derive(Args)]
pub struct OpenCommand {
    /// A case file, a study directory, or a recorded case: roommate, religion or villain
    #[arg(value_name = "FILE|DIR")]
    case: PathBuf,
    /// Play it back from the start, at this many tokens per second
    #[arg(long, value_name = "PACE", value_parser = tui::parse_playback_rate)]
    play: Option<f64>,
    #[command(flatten)]
    servers: CaseServerOptions,
    #[command(flatten)]
    explorer: ExplorerOptions,
}

#[derive(Args)]
struct ExplorerOptions {
    /// A directory of additional profiles, such as the output of `profile build`
    #[arg(long, value_name = "DIR", help_heading = "Profiles")]
    profiles: Vec<PathBuf>,
    #[command(flatten)]
    appearance: AppearanceOptions,
    #[command(flatten)]
    predictor: PredictorOptions,
    #[command(flatten)]
    judge: JudgeOptions,
    #[command(flatten)]
    hardware: HardwareOptions,
}

impl ExploreCommand {
    pub fn run(self, keymap: Keymap) -> Result<()> {
        let storage = self.explorer.open_storage()?;
        let is_first_example = self.prompt.is_none() && !self.options.has_profile_or_messages();
        let engine_options = self.options.build_engine_options(self.explorer.hardware.device);
        let mut config = self.options.build_config(self.prompt, examples::FIRST_PROMPT, &storage)?;
        let profile = &mut config.guidance.profile;
        if let Some(example) =
            examples::build_first_profile(profile.weights.get_labels()).filter(|_| is_first_example)
        {
            *profile = Profile { gate: profile.gate, strengths: profile.strengths.clone(), ..example };
        }
        let mut app = self.explorer.build_app(Case::new(config), None, BUILTIN_JUDGE, storage)?;
        app.offer_session_recovery();
        run_explorer(app, keymap, engine_options)
    }
}

impl OpenCommand {
    pub fn run(self, keymap: Keymap) -> Result<()> {
        let storage = self.explorer.open_storage()?;
        let mut app = if self.case.is_dir() {
            let results = StudyResults::read(&self.case, &[])?;
            let case = results.rows.first().context("the study has no results yet")?.build_case();
            let mut app = self.explorer.build_app(case, None, results.get_local_judge(), storage)?;
            app.open_study(results);
            app
        } else {
            let (case, source) = cases::resolve_case(&self.case)?;
            self.explorer.build_app(case, Some(source), BUILTIN_JUDGE, storage)?
        };
        self.play.into_iter().for_each(|tokens_per_second| app.start_playback(tokens_per_second));
        run_explorer(app, keymap, self.servers.build_engine_options(self.explorer.hardware.device))
    }
}

fn run_explorer(app: App, keymap: Keymap, options: EngineOptions) -> Result<()> {
    tui::run_explorer(app, keymap, options)?.map_or(Ok(()), |signal| Err(Interrupted(signal).into()))
}

impl ExplorerOptions {
    fn open_storage(&self) -> Result<Storage> {
        let mut storage = Storage::for_current_user()?;
        for directory in &self.profiles {
            ensure!(
                !list_files(directory, "toml").is_empty(),
                "--profiles {} is not a directory with .toml files",
                directory.display()
            );
        }
        storage.profile_directories.clone_from(&self.profiles);
        Ok(storage)
    }

    fn build_app(
        &self,
        case: Case,
        source: Option<CaseSource>,
        default_judge: &str,
        storage: Storage,
    ) -> Result<App> {
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal(),
            "the explorer needs a terminal; in a script or a pipe, use `steerscope generate PROMPT`"
        );
        let (judge, predictor) = (
            self.judge.build_config_or(default_judge, &storage)?,
            self.predictor.load_predictor(&case.config, &storage)?,
        );
        let app = match source {
            Some(source) => App::from_source(case, source, storage, self.appearance.build_display_options()),
            None => App::new(case, storage, self.appearance.build_display_options()),
        };
        Ok(app.with_judge_and_predictor(judge, predictor))
    }
}
