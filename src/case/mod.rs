//! The record of a run. It stores model outputs, from which transcripts, ranks and penalties are derived.

mod config;
mod node_id;
mod prefix_tree;
mod sequence;
mod step;
mod sweep;
mod transcript;
mod word_boundary;
mod word_cache;
mod word_dependency;
mod word_exclusion;
mod word_query;
mod word_resolver;

use std::sync::Arc;

pub use config::{ChatHistory, ChatTurn, GenerationConfig, ModelPair, PrefixToken, PromptContext};
pub use node_id::{NodeId, PrefixId};
pub use prefix_tree::{InferenceOutput, PrefixTree, Tokenization, WordAblation};
pub use sequence::{
    FinishReason, MissingData, SelectedToken, SelectionReason, Sequence, Side, StabilityInterval,
};
use serde::{Deserialize, Serialize};
pub use step::Step;
pub use sweep::{Sweep, SweepStatus};
pub use transcript::{Intervention, Transcript};
pub use word_boundary::split_alphanumeric;
pub use word_dependency::MissingWordData;
pub use word_query::WordQuery;
pub use word_resolver::WordResolver;

use crate::guidance::{GuidanceConfig, Method, OutOfRange, Profile, SelectiveRevision};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// The config that is on screen.
    #[serde(rename = "setup")]
    pub config: GenerationConfig,
    pub branches: Vec<Branch>,
    /// One for each context that has been used.
    trees: Vec<PrefixTree>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    #[serde(rename = "setup")]
    pub config: GenerationConfig,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TreeId(usize);

impl Case {
    pub fn new(config: GenerationConfig) -> Self {
        Self { config, branches: Vec::new(), trees: Vec::new() }
    }

    pub fn validate(&self) -> Result<(), OutOfRange> {
        self.branches.iter().map(|branch| &branch.config).chain([&self.config]).try_for_each(|config| {
            let tree = self.trees.iter().find(|tree| tree.context == config.context);
            tree.map_or(Ok(()), |tree| config.guidance.profile.check_labels(tree.labels))?;
            config.validate()
        })
    }

    /// For a case that was stored under `revision`. If it used the selective method, its texts follow from those
    /// rules, or from any earlier ones that a context already has.
    pub fn mark_selective_revision(&mut self, revision: SelectiveRevision) {
        let configs = Vec::from_iter(
            self.branches.iter_mut().map(|branch| &mut branch.config).chain([&mut self.config]),
        );
        if configs.iter().any(|config| config.guidance.method.scores_words())
            || self.trees.iter().any(PrefixTree::has_spans)
        {
            let contexts = configs.into_iter().map(|config| &mut config.context);
            for context in contexts.chain(self.trees.iter_mut().map(|tree| &mut tree.context)) {
                if context.selective_revision == SelectiveRevision::Current {
                    Arc::make_mut(context).selective_revision = revision;
                }
            }
        }
    }

    pub fn get_trees(&self) -> &[PrefixTree] {
        &self.trees
    }

    pub fn get_current_tree_id(&mut self) -> TreeId {
        self.get_or_insert_tree(&self.config.context.clone())
    }

    /// Returns the `TreeId` for `context`, inserting an empty `PrefixTree` if none exists.
    pub fn get_or_insert_tree(&mut self, context: &Arc<PromptContext>) -> TreeId {
        TreeId(self.trees.iter().position(|tree| tree.context == *context).unwrap_or_else(|| {
            let mut tree = PrefixTree::new(context.clone());
            let sibling = self.trees.iter().find(|other| {
                other.revisions.is_some() && other.context.models.classifier == context.models.classifier
            });
            // Until the classifier has loaded, the profile's labels stand for its own.
            tree.labels =
                sibling.map_or(self.config.guidance.profile.weights.get_labels(), |other| other.labels);
            self.trees.push(tree);
            self.trees.len() - 1
        }))
    }

    /// The current config, and the tree of its context.
    pub fn get_config_and_tree_mut(&mut self) -> (&GenerationConfig, &mut PrefixTree) {
        let TreeId(index) = self.get_current_tree_id();
        (&self.config, &mut self.trees[index])
    }

    /// Gives each config the labels of its classifier. A profile or a target that does not fit is reset.
    pub fn adapt_configs(&mut self) {
        self.get_current_tree_id();
        for config in self.branches.iter_mut().map(|branch| &mut branch.config).chain([&mut self.config]) {
            let Some(tree) = self.trees.iter().find(|tree| tree.context == config.context) else { continue };
            let (guidance, labels) = (&mut config.guidance, tree.labels);
            if !guidance.profile.has_labels(labels) {
                guidance.profile = guidance
                    .profile
                    .adapt_to_labels(labels)
                    .unwrap_or_else(|_| Profile::create_blank(labels));
            }
            if guidance.target.is_some_and(|target| !labels.contains(target)) {
                *guidance = GuidanceConfig::new(Method::SELECTIVE, guidance.profile.clone());
            }
        }
    }

    pub fn add_branch(&mut self, name: String, config: &GenerationConfig) {
        if !self.branches.iter().any(|branch| branch.config == *config) {
            self.branches.push(Branch { name, config: config.clone() });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.trees.iter().all(|tree| tree.get_step(NodeId::ROOT).is_none())
    }

    /// Whether it has notes or branches, which the models cannot reproduce.
    pub fn has_user_edits(&self) -> bool {
        !self.branches.is_empty() || self.trees.iter().any(|tree| tree.iter_notes().next().is_some())
    }

    /// The current conversation alone, so that a shared file discloses no other prompts.
    pub fn extract_conversation(&self) -> Self {
        let is_current_conversation =
            |context: &PromptContext| context.shares_conversation(&self.config.context);
        Self {
            config: self.config.clone(),
            branches: self
                .branches
                .iter()
                .filter(|branch| is_current_conversation(&branch.config.context))
                .cloned()
                .collect(),
            trees: self.trees.iter().filter(|tree| is_current_conversation(&tree.context)).cloned().collect(),
        }
    }
}

impl std::ops::Index<TreeId> for Case {
    type Output = PrefixTree;

    fn index(&self, TreeId(index): TreeId) -> &PrefixTree {
        &self.trees[index]
    }
}

impl std::ops::IndexMut<TreeId> for Case {
    fn index_mut(&mut self, TreeId(index): TreeId) -> &mut PrefixTree {
        &mut self.trees[index]
    }
}
