//! Which language model and classifier an engine has loaded, or a prefix tree requires.

use crate::case::{ModelPair, PrefixTree};
use crate::checkpoint::ModelRole;
use crate::checkpoint::revision::matches_revision;
use crate::classifier::is_checkpoint;
use crate::language_model::remote::is_served_revision;

#[derive(Clone, Debug, PartialEq)]
pub struct ModelSelection {
    pub names: ModelPair,
    /// `None` accepts any revision.
    pub revisions: Option<ModelPair>,
}

impl ModelSelection {
    pub fn from_tree(tree: &PrefixTree) -> Self {
        Self { names: tree.context.models.clone(), revisions: tree.revisions.clone() }
    }

    /// Whether the recorded language model ran on a server.
    pub fn is_served(&self) -> bool {
        self.revisions.as_ref().is_some_and(|revisions| is_served_revision(&revisions.language))
    }

    /// `(name, revision, role)` of the language model, then of each classifier that is a checkpoint.
    pub fn list_checkpoints(&self) -> impl Iterator<Item = (&str, Option<&str>, ModelRole)> {
        let mut revisions = self.revisions.iter().flat_map(iter_models);
        let (name, revision) = (self.names.language.as_str(), revisions.next());
        let language = if self.is_served() {
            (name, None, ModelRole::ServedModel)
        } else {
            (name, revision, ModelRole::LanguageModel)
        };
        let classifiers =
            self.names.classifier.iter().map(move |name| (name, revisions.next(), ModelRole::Classifier));
        [language].into_iter().chain(classifiers.filter(|(name, ..)| is_checkpoint(name)))
    }

    /// The name of the first model whose revision is not the one that `required` records.
    pub(super) fn find_changed_model(&self, required: &Self) -> Option<&str> {
        let mut current = self.revisions.iter().flat_map(iter_models);
        let mut recorded = iter_models(&self.names).zip(iter_models(required.revisions.as_ref()?));
        recorded
            .find(|(_, revision)| current.next().is_none_or(|current| !matches_revision(revision, current)))
            .map(|(name, _)| name)
    }

    pub fn satisfies(&self, required: &Self) -> bool {
        self.names == required.names && self.find_changed_model(required).is_none()
    }
}

fn iter_models(pair: &ModelPair) -> impl Iterator<Item = &str> {
    [pair.language.as_str()].into_iter().chain(pair.classifier.iter())
}
