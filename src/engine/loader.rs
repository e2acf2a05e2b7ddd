//! Loads an engine's models, or connects to their servers.

use super::inference::Engine;
use super::model_selection::ModelSelection;
use crate::case::ModelPair;
use crate::checkpoint::ModelRole;
use crate::classifier::ClassifierSources;
use crate::device::Device;
use crate::error::Error;
use crate::language_model::LanguageModel;
use crate::language_model::local::LocalModel;
use crate::language_model::model_runner::ModelRunner;
use crate::language_model::remote::RemoteModel;
use crate::models::resolve_model_list;
use crate::name_list::NameList;
use crate::progress::ProgressReporter;

/// Where the models run. It comes only from the user's options, so that no file can send a text anywhere.
#[derive(Clone, Default)]
pub struct EngineOptions {
    pub device: Device,
    /// Of the language model.
    pub server_url: Option<String>,
    pub classifier_urls: Vec<String>,
}

impl EngineOptions {
    pub fn get_classifier_sources(&self, names: &NameList) -> ClassifierSources {
        ClassifierSources { names: names.clone(), urls: self.classifier_urls.clone() }
    }
}

impl Engine {
    /// Downloads the checkpoints that are not cached.
    pub fn load(
        selection: &ModelSelection,
        options: &EngineOptions,
        reporter: &dyn ProgressReporter,
    ) -> Result<Self, Error> {
        let names = &selection.names;
        if selection.is_served() && options.server_url.is_none() {
            return Err(Error::MissingServerUrl { role: "language model", option: "--server" });
        }
        let remote = options
            .server_url
            .as_ref()
            .map(|url| RemoteModel::connect(url, &names.language, reporter))
            .transpose()?;
        let requests = selection
            .list_checkpoints()
            .filter(|&(.., role)| role == ModelRole::Classifier || remote.is_none());
        let mut models = resolve_model_list(requests, options.device, reporter)?;
        let (language_model, language, model_bytes): (Box<dyn LanguageModel>, _, _) = match remote {
            Some(model) => {
                let revision = model.revision.clone();
                (Box::new(model), revision, 0)
            }
            None => {
                let model = models.remove(0);
                let runner = ModelRunner::new(model.load(LocalModel::load)?, options.device);
                (Box::new(runner), model.checkpoint.revision, model.weight_bytes)
            }
        };
        let (classifier, revisions) =
            options.get_classifier_sources(&names.classifier).load_resolved(&models, reporter)?;
        let loaded = ModelSelection {
            names: names.clone(),
            revisions: Some(ModelPair { language, classifier: revisions }),
        };
        match loaded.find_changed_model(selection) {
            Some(name) => Err(Error::RevisionMismatch { name: name.into() }),
            None => Ok(Self { model_bytes, ..Self::new(loaded, language_model, classifier) }),
        }
    }
}
