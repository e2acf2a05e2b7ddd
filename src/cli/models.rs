//! `steerscope models`

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use indicatif::DecimalBytes;

use super::model_options::ModelOptions;
use super::options::JudgeOptions;
use super::print::{print_line, print_table};
use super::progress::ProgressBarReporter;
use crate::checkpoint::ModelRole;
use crate::checkpoint::adapter::LoraAdapter;
use crate::classifier::is_checkpoint;
use crate::device::Device;
use crate::engine::ModelSelection;
use crate::hub::Hub;
use crate::models::{list_cached_models, resolve_checkpoint};
use crate::progress::ProgressReporter;
use crate::server::is_server_url;
use crate::storage::{Storage, cases};

#[derive(Subcommand)]
pub enum ModelsCommand {
    /// List the cached models, with their sizes
    List,
    /// Download the models for a run or for cases, and verify the checksums of cached files
    Fetch(FetchCommand),
}

#[derive(Args)]
pub struct FetchCommand {
    /// Case files or recorded cases, whose models are fetched at their recorded revisions
    #[arg(value_name = "CASE", conflicts_with_all = ["model", "classifier", "preset"])]
    cases: Vec<PathBuf>,
    #[command(flatten)]
    models: ModelOptions,
    #[command(flatten)]
    judge: JudgeOptions,
}

impl ModelsCommand {
    pub fn run(self) -> Result<()> {
        let (hub, reporter) = (Hub::from_environment(Device::Cpu), ProgressBarReporter::default());
        match self {
            Self::List => print_cached_models(&hub, &reporter),
            Self::Fetch(fetch) => fetch.run(&hub.with_verification(), &reporter),
        }
    }
}

fn print_cached_models(hub: &Hub, reporter: &ProgressBarReporter) -> Result<()> {
    let cached_models = list_cached_models(hub, reporter);
    let rows = cached_models
        .iter()
        .map(|model| vec![model.name.clone(), DecimalBytes(model.bytes).to_string(), model.kind.into()]);
    if !cached_models.is_empty() {
        print_table(&rows.collect::<Vec<_>>(), &[0, 2])?;
    }
    let total = DecimalBytes(cached_models.iter().map(|model| model.bytes).sum());
    reporter.log_message(format!(
        "{total} in total. The cache directory is {}; `steerscope models fetch` downloads to it.",
        hub.get_cache_directory().display()
    ));
    Ok(())
}

impl FetchCommand {
    fn run(self, hub: &Hub, reporter: &ProgressBarReporter) -> Result<()> {
        let (mut selections, mut experts) = (Vec::new(), Vec::new());
        for path in &self.cases {
            for tree in cases::resolve_case(path)?.0.get_trees() {
                // A new prompt uses the latest revision, which is usually the same files.
                selections.extend([
                    ModelSelection::from_tree(tree),
                    ModelSelection { revisions: None, ..ModelSelection::from_tree(tree) },
                ]);
                experts.extend(
                    tree.context
                        .experts
                        .iter()
                        .filter(|name| !LoraAdapter::is_adapter_directory(name))
                        .cloned(),
                );
            }
        }
        selections.extend(
            self.cases
                .is_empty()
                .then(|| ModelSelection { names: self.models.get_model_pair(), revisions: None }),
        );
        let judge = self
            .judge
            .build_config(&Storage::for_current_user()?)?
            .filter(|judge| !is_server_url(&judge.name) && is_checkpoint(&judge.name));
        let requests = (selections.iter().flat_map(ModelSelection::list_checkpoints))
            .chain(experts.iter().map(|name| (name.as_str(), None, ModelRole::Expert)))
            .chain(judge.iter().map(|judge| (judge.name.as_str(), None, ModelRole::Classifier)));
        let (mut requested, mut ready) = (HashSet::new(), HashSet::new());
        for (name, revision, role) in requests.filter(|request| requested.insert(*request)) {
            let checkpoint = resolve_checkpoint(name, revision, role, hub, reporter)?;
            // Validates the headers of the weights, since a local directory has no checksums.
            if role != ModelRole::ServedModel {
                checkpoint.open_weights()?;
            }
            reporter.clear();
            if ready.insert((name, checkpoint.revision.clone())) {
                print_line(format_args!("{name} is ready, at {}", checkpoint.revision))?;
            }
        }
        Ok(())
    }
}
