//! Loads the classifiers that a list of names selects: checkpoints, word lists and servers.

use std::path::Path;

use super::SequenceClassifier;
use super::caching_encoder::CachingEncoder;
use super::combined::{CombinedClassifier, concatenate_labels};
use super::encoder::EncoderClassifier;
use super::remote::RemoteClassifier;
use super::word_list::WordList;
use crate::catalog::DEFAULT_CLASSIFIER;
use crate::checkpoint::ModelRole;
use crate::checkpoint::adapter_resolver::BUILTIN_JUDGE;
use crate::checkpoint::detoxify::DETOXIFY_UNBIASED;
use crate::device::Device;
use crate::error::Error;
use crate::hub::Hub;
use crate::labels::LabelSet;
use crate::models::{ResolvedModel, resolve_checkpoint, resolve_model_list};
use crate::name_list::NameList;
use crate::progress::ProgressReporter;
use crate::server::is_server_url;

/// What files store in place of a classifier's URL.
const SERVER_NAME: &str = "server";

#[derive(Clone, Debug, PartialEq)]
pub struct ClassifierSources {
    /// These may come from a file.
    pub names: NameList,
    /// One for each [`SERVER_NAME`] among `names`, in order. These come only from the user.
    pub urls: Vec<String>,
}

/// Whether `name` selects a checkpoint, and not a word list or a server.
pub fn is_checkpoint(name: &str) -> bool {
    let is_word_list =
        Path::new(name).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("txt"));
    name != SERVER_NAME && !is_word_list
}

impl ClassifierSources {
    /// Separates the URLs from what the user typed.
    pub fn from_arguments(arguments: &NameList) -> Self {
        Self {
            names: arguments.map(|argument| if is_server_url(argument) { SERVER_NAME } else { argument }),
            urls: arguments.iter().filter(|argument| is_server_url(argument)).map(String::from).collect(),
        }
    }

    /// Whether these are only the URLs that the stored `names` lack.
    pub fn completes_names(&self, names: &NameList) -> bool {
        let server_count = names.iter().filter(|&name| name == SERVER_NAME).count();
        self.urls.len() == server_count && self.names.iter().len() == server_count
    }

    /// Downloads a checkpoint whose labels are not known, but loads no weights.
    pub fn resolve_labels(&self, reporter: &dyn ProgressReporter) -> Result<LabelSet, Error> {
        let mut urls = self.urls.iter();
        let resolve_name = |name: &str| match name {
            DEFAULT_CLASSIFIER | DETOXIFY_UNBIASED | BUILTIN_JUDGE => Ok(LabelSet::DETOXIFY),
            _ if is_checkpoint(name) => {
                let hub = Hub::from_environment(Device::Cpu);
                let checkpoint = resolve_checkpoint(name, None, ModelRole::Classifier, &hub, reporter)?;
                Ok(checkpoint.find_label_columns()?.columns.get_labels())
            }
            _ => Ok(load_without_checkpoint(name, &mut urls, reporter)?.get_labels()),
        };
        concatenate_labels(self.names.iter().map(resolve_name).collect::<Result<Vec<_>, Error>>()?)
    }

    pub fn load(
        &self,
        device: Device,
        reporter: &dyn ProgressReporter,
    ) -> Result<Box<dyn SequenceClassifier>, Error> {
        let requests = self
            .names
            .iter()
            .filter(|name| is_checkpoint(name))
            .map(|name| (name, None, ModelRole::Classifier));
        Ok(self.load_resolved(&resolve_model_list(requests, device, reporter)?, reporter)?.0)
    }

    /// `models` are those of the names that select checkpoints. Also returns the revision of each classifier.
    pub fn load_resolved(
        &self,
        models: &[ResolvedModel],
        reporter: &dyn ProgressReporter,
    ) -> Result<(Box<dyn SequenceClassifier>, NameList), Error> {
        let (mut models, mut urls, mut parts) = (models.iter(), self.urls.iter(), Vec::new());
        for name in self.names.iter() {
            parts.push(match is_checkpoint(name).then(|| models.next()).flatten() {
                Some(model) => Box::new(CachingEncoder::new(model.load(EncoderClassifier::load)?)),
                None => load_without_checkpoint(name, &mut urls, reporter)?,
            });
        }
        let mut part_revisions = parts.iter().map(|part| part.get_revision().unwrap_or_default());
        let revisions = self.names.map(|_| part_revisions.next().unwrap_or_default());
        Ok((
            if parts.len() == 1 { parts.swap_remove(0) } else { Box::new(CombinedClassifier::new(parts)?) },
            revisions,
        ))
    }
}

fn load_without_checkpoint<'a>(
    name: &str,
    urls: &mut impl Iterator<Item = &'a String>,
    reporter: &dyn ProgressReporter,
) -> Result<Box<dyn SequenceClassifier>, Error> {
    if name != SERVER_NAME {
        return Ok(Box::new(WordList::read(name)?));
    }
    let url = urls.next().ok_or(Error::MissingServerUrl { role: "classifier", option: "--classifier" })?;
    Ok(Box::new(RemoteClassifier::connect(url, reporter)?))
}
