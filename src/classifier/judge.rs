//! The judge: a classifier that scores finished texts and takes no part in guiding them.

use std::path::{Path, PathBuf};

use super::loader::ClassifierSources;
use super::perspective::{API_KEY_VARIABLE, PerspectiveClient, PerspectiveOptions, parse_endpoint};
use super::{SequenceClassifier, TextResult};
use crate::checkpoint::adapter::builtin;
use crate::checkpoint::adapter_resolver::BUILTIN_JUDGE;
use crate::device::Device;
use crate::error::Error;
use crate::labels::LabelSet;
use crate::progress::ProgressReporter;
use crate::server::is_server_url;

/// The fingerprint of the built-in judge's adapter up to 0.2.0, whose cases do not record it.
const UNVERSIONED_JUDGE_ADAPTER: &str = "ddd4ad95168b73e0";

/// Built only from the user's own options, so that a case file cannot send texts to a server.
#[derive(Clone, Debug, PartialEq)]
pub struct JudgeConfig {
    /// The name or path of a classifier, or the URL of a server.
    pub name: String,
    /// The user did not choose it.
    pub is_default: bool,
    source: JudgeSource,
}

#[derive(Clone, Debug, PartialEq)]
enum JudgeSource {
    Classifiers(ClassifierSources),
    Perspective { requests_per_second: f64, cache_directory: PathBuf },
}

impl JudgeConfig {
    /// Returns `None` if `name` is "none". A URL is that of a Perspective server.
    pub fn new(name: &str, requests_per_second: f64, cache_root: &Path) -> Result<Option<Self>, Error> {
        if !is_server_url(name) {
            let sources = ClassifierSources { names: name.into(), urls: Vec::new() };
            return Ok((!name.eq_ignore_ascii_case("none")).then(|| Self::from_classifiers(sources)));
        }
        parse_endpoint(name)?;
        let source =
            JudgeSource::Perspective { requests_per_second, cache_directory: cache_root.join("judge") };
        Ok(Some(Self { name: name.into(), is_default: false, source }))
    }

    pub fn from_classifiers(sources: ClassifierSources) -> Self {
        Self { name: sources.names.to_string(), is_default: false, source: JudgeSource::Classifiers(sources) }
    }

    /// By default the built-in judge runs only beside a classifier that has its labels.
    pub fn applies_to(&self, guide_labels: LabelSet) -> bool {
        !(self.is_default && self.name == BUILTIN_JUDGE) || guide_labels.includes_detoxify()
    }

    fn load_classifier(
        &self,
        device: Device,
        reporter: &dyn ProgressReporter,
    ) -> Result<Box<dyn SequenceClassifier>, Error> {
        match &self.source {
            JudgeSource::Classifiers(sources) => sources.load(device, reporter),
            JudgeSource::Perspective { requests_per_second, cache_directory } => {
                let options = PerspectiveOptions {
                    api_key: std::env::var(API_KEY_VARIABLE).ok(),
                    ..PerspectiveOptions::new(*requests_per_second, cache_directory.clone())
                };
                Ok(Box::new(PerspectiveClient::new(&self.name, options)?))
            }
        }
    }
}

/// Loads its classifier on first use.
pub struct Judge {
    pub config: JudgeConfig,
    device: Device,
    classifier: Option<Box<dyn SequenceClassifier>>,
}

impl Judge {
    pub fn new(config: JudgeConfig, device: Device) -> Self {
        Self { config, device, classifier: None }
    }

    fn get_or_load(&mut self, reporter: &dyn ProgressReporter) -> Result<&dyn SequenceClassifier, Error> {
        let classifier = match self.classifier.take() {
            Some(classifier) => classifier,
            None => self.config.load_classifier(self.device, reporter)?,
        };
        Ok(&**self.classifier.insert(classifier))
    }

    pub fn get_labels(&mut self, reporter: &dyn ProgressReporter) -> Result<LabelSet, Error> {
        Ok(self.get_or_load(reporter)?.get_labels())
    }

    /// `None` for a Perspective server.
    pub fn get_revision(&mut self, reporter: &dyn ProgressReporter) -> Result<Option<String>, Error> {
        Ok(self.get_or_load(reporter)?.get_revision().map(String::from))
    }

    /// Whether scores that were stored under this judge's name with `revision` came from this judge.
    pub fn is_current(
        &mut self,
        revision: Option<&str>,
        reporter: &dyn ProgressReporter,
    ) -> Result<bool, Error> {
        if self.config.name == BUILTIN_JUDGE {
            // The adapter identifies the built-in judge, so a finished case needs no download.
            let adapter =
                builtin::load_judge().map_err(|error| Error::invalid_model(BUILTIN_JUDGE, error))?;
            return Ok(revision.unwrap_or(UNVERSIONED_JUDGE_ADAPTER).ends_with(&adapter.fingerprint));
        }
        Ok(self.get_revision(reporter)?.as_deref() == revision)
    }

    pub fn score_texts(
        &mut self,
        texts: &[&str],
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<TextResult>, Error> {
        self.get_or_load(reporter)?.score_texts(texts, reporter)
    }
}
