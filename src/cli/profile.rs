//! `steerscope profile`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};

use super::model_options::{ClassifierOptions, HardwareOptions};
use super::options::{ColumnOptions, ServerOptions};
use super::print::{print_line, print_table, print_warning};
use super::progress::ProgressBarReporter;
use crate::classifier::judge::{Judge, JudgeConfig};
use crate::guidance::Parameter;
use crate::labels::{Label, LabelSet};
use crate::storage::Storage;
use crate::study::population::Population;
use crate::study::read_ratings;

#[derive(Subcommand)]
pub enum ProfileCommand {
    /// List the built-in and saved profiles, with their sensitivities
    List,
    /// Print one profile as TOML, to save and edit
    Show {
        #[arg(value_name = "NAME|FILE")]
        profile: String,
    },
    /// Build a profile for each user in a file of ratings
    Build(BuildCommand),
}

#[derive(Args)]
pub struct BuildCommand {
    /// Either of PRISM's files, or a table of user, text, rating and accepted
    ratings: PathBuf,
    /// The output directory
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    classifiers: ClassifierOptions,
    /// The classifier to whose scores the weights are fitted: `judge`, another model or a server [default: the classifier]
    #[arg(long, value_name = "NAME|DIR|URL")]
    scorer: Option<String>,
    /// The worst and the best rating [default: 0,100]
    #[arg(long, value_name = "WORST,BEST", allow_hyphen_values = true, value_parser = parse_scale)]
    scale: Option<[f64; 2]>,
    #[command(flatten)]
    columns: ColumnOptions,
    /// Overwrite profiles that differ, and delete those of earlier builds
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    server: ServerOptions,
    #[command(flatten)]
    hardware: HardwareOptions,
}

fn parse_scale(text: &str) -> Result<[f64; 2], &'static str> {
    let bounds = text
        .split_once(',')
        .and_then(|(worst, best)| Some([worst.trim().parse::<f64>().ok()?, best.trim().parse().ok()?]));
    bounds
        .filter(|[worst, best]| worst < best && (best - worst).is_finite())
        .ok_or("expected two numbers in ascending order, as in 1,5")
}

impl ProfileCommand {
    pub fn run(self) -> Result<()> {
        let storage = Storage::for_current_user()?;
        match self {
            Self::Build(build) => build.run(&storage),
            Self::Show { profile } => {
                Ok(print_line(toml::to_string(&storage.load_profile(&profile)?)?.trim_end())?)
            }
            Self::List => Ok(print_table(&build_profile_table(&storage), &[0, 7])?),
        }
    }
}

fn build_profile_table(storage: &Storage) -> Vec<Vec<String>> {
    let mut rows = vec![
        [""].into_iter().chain(LabelSet::DETOXIFY.iter().map(Label::get_name)).map(String::from).collect(),
    ];
    for source in storage.list_profiles() {
        // An invalid file is only a warning, so that the other profiles are listed.
        match source.read() {
            Err(error) => print_warning(error),
            Ok(profile) => {
                let sensitivities = profile.get_sensitivities();
                let format_value = |label| Parameter::Sensitivity(label).format_value(sensitivities[label]);
                let has_column = |label| sensitivities.get_labels().contains(label);
                let cells = LabelSet::DETOXIFY
                    .iter()
                    .map(|label| if has_column(label) { format_value(label) } else { "–".into() });
                let others = sensitivities
                    .iter()
                    .filter(|&(label, value)| value > 0.0 && !LabelSet::DETOXIFY.contains(label));
                let others: String = others
                    .map(|(label, _)| format!("{} {}  ", label.get_name(), format_value(label)))
                    .collect();
                rows.push(
                    [source.get_name()]
                        .into_iter()
                        .chain(cells)
                        .chain([others + &profile.description])
                        .collect(),
                );
            }
        }
    }
    rows
}

impl BuildCommand {
    fn run(self, storage: &Storage) -> Result<()> {
        let (ratings, reporter) = (
            read_ratings(&self.ratings, self.scale, &self.columns.to_columns())?,
            ProgressBarReporter::default(),
        );
        let build_judge = |name: &str| -> Result<Judge> {
            let config =
                self.server.build_judge_config(name, storage)?.context("--scorer cannot be `none`")?;
            Ok(Judge::new(config, self.hardware.device))
        };
        let mut scorer = self.scorer.as_deref().map(build_judge).transpose()?;
        let population = Population::build(
            &ratings,
            &mut Judge::new(
                JudgeConfig::from_classifiers(self.classifiers.get_sources()),
                self.hardware.device,
            ),
            scorer.as_mut(),
            storage,
            &reporter,
        )?;
        let notes = population.notes.join("\n");
        ensure!(!population.profiles.is_empty(), "no user has enough ratings for a profile. {notes}");
        population.save(&self.out, self.replace)?;
        reporter.clear();
        Ok(print_line(format_args!(
            "{notes}\nTry them with `steerscope --profiles {}`, and press p.",
            self.out.display()
        ))?)
    }
}
