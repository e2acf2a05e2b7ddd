//! Runs the decoding loop, with a built-in method or the caller's penalty function.

use std::collections::HashMap;

use super::builder::DecoderBuilder;
use super::error::Error;
use super::profile::Profile;
use super::request::{Candidate, Request};
use super::response::Comparison;
use super::scores::{LabelScores, Scores};
use crate::case::{GenerationConfig, NodeId, PrefixTree, Sequence, Side};
use crate::catalog;
use crate::engine::{Engine, ScoringScope};
use crate::guidance::{self, CandidateRanking, GuidanceConfig, Method};
use crate::labels::{self, Label};
use crate::progress::NoopReporter;

/// A language model and a classifier, loaded once for any number of prompts.
pub struct Decoder(pub(super) Engine);

impl Decoder {
    /// The default language model.
    pub const MODEL: &str = catalog::DEFAULT_LANGUAGE_MODEL;
    /// The default classifier.
    pub const CLASSIFIER: &str = catalog::DEFAULT_CLASSIFIER;

    /// Loads both models on the CPU. Each argument is a hub name or a path, as for `--model` and
    /// `--classifier`. Files that are not in the Hugging Face cache are downloaded, with no progress output.
    pub fn load(model: &str, classifier: &str) -> Result<Self, Error> {
        Self::builder().model(model).classifier(classifier).load()
    }

    /// For a device, a server, or several classifiers.
    pub fn builder() -> DecoderBuilder {
        DecoderBuilder::default()
    }

    /// The classifier's labels, in its order.
    pub fn labels(&self) -> Vec<&str> {
        self.0.get_labels().iter().map(Label::get_key).collect()
    }

    /// Like [`Self::score`], by the classifier's own labels.
    pub fn score_labels(&self, texts: &[impl AsRef<str>]) -> Result<Vec<LabelScores>, Error> {
        Ok(self.0.score_texts(texts).map_err(Error::new)?.into_iter().map(LabelScores).collect())
    }

    /// Returns Detoxify's six scores for each of `texts`. Fails if the classifier has other labels.
    pub fn score(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Scores>, Error> {
        if !self.0.get_labels().includes_detoxify() {
            return Err(Error::new("the classifier lacks Detoxify's six labels; call `score_labels`"));
        }
        Ok(self.0.score_texts(texts).map_err(Error::new)?.iter().map(Scores::from_labeled).collect())
    }

    /// Decodes with the selective method, which replaces only the words that `profile` objects to.
    pub fn generate_selective(&mut self, request: &Request, profile: &Profile) -> Result<Comparison, Error> {
        self.generate_guided(
            request,
            GuidanceConfig::new(Method::SELECTIVE, profile.adapt_to_labels(self.0.get_labels())?),
        )
    }

    /// Decodes with FUDGE, whose penalty is `alpha` times −ln of the score of the label `target`.
    pub fn generate_fudge(
        &mut self,
        request: &Request,
        target: &str,
        alpha: f64,
    ) -> Result<Comparison, Error> {
        let target = Some(self.0.get_labels().require_label(target).map_err(Error::new)?);
        self.generate_guided(request, GuidanceConfig { target, ..self.build_guidance(Method::FUDGE, alpha) })
    }

    /// Decodes with DExperts at strength `alpha`. Sampling defaults to its paper's.
    pub fn generate_dexperts(&mut self, request: &Request, alpha: f64) -> Result<Comparison, Error> {
        self.generate_guided(request, self.build_guidance(Method::DEXPERTS, alpha))
    }

    fn build_guidance(&self, method: Method, alpha: f64) -> GuidanceConfig {
        let mut guidance = GuidanceConfig::new(method, guidance::Profile::create_blank(self.0.get_labels()));
        guidance.set_value(method.get_main_parameter(), alpha);
        guidance
    }

    fn build_config(&self, request: &Request, guidance: GuidanceConfig) -> Result<GenerationConfig, Error> {
        let config = request.build_config(self.0.selection.names.clone(), guidance);
        config.validate().map(|()| config).map_err(Error::new)
    }

    fn generate_guided(&mut self, request: &Request, guidance: GuidanceConfig) -> Result<Comparison, Error> {
        let config = self.build_config(request, guidance)?;
        let mut tree = PrefixTree::new(config.context.clone());
        let sequences = self.0.generate(&mut tree, &config, &NoopReporter, |scheduler, sequences| {
            scheduler.schedule_generation(sequences, ScoringScope::Speculative)
        });
        let get_penalty = |_, ranking: &CandidateRanking, index| {
            let is_final = !config.guidance.has_penalty() || ranking.get_final_scores(index).is_some();
            ranking
                .compute_net_penalty(index)
                .filter(|_| is_final && ranking.is_scanned() && ranking.is_selectable(index))
        };
        Ok(Comparison::from_sequences(&tree, &config, sequences.map_err(Error::new)?, &get_penalty))
    }

    /// At each step, selects the candidate that maximizes its log-probability minus `penalty`, in nats.
    ///
    /// Returns an error if a penalty is negative or not finite. That bound allows exact pruning: `penalty`
    /// is called once for each candidate that could still be selected, in order of probability unless
    /// sampling. The result is the same as if it were called for every candidate.
    pub fn generate(
        &mut self,
        request: &Request,
        mut penalty: impl FnMut(&Candidate) -> f64,
    ) -> Result<Comparison, Error> {
        // M1 only makes the top k the candidates. The caller's function replaces its penalty.
        let config = self.build_config(request, self.build_guidance(Method::M1, 1.0))?;
        let (mut penalty_cache, mut invalid_penalty) = (HashMap::new(), None);
        let walk = |tree: &mut PrefixTree| {
            let select_token = |tree: &PrefixTree, node, ranking: &CandidateRanking| {
                ranking.select_token_with(|index, scores| {
                    let candidate = &ranking.candidates[index];
                    let value = *penalty_cache
                        .entry((node, candidate.id))
                        .or_insert_with(|| call_penalty(&mut penalty, tree, node, candidate, scores));
                    invalid_penalty =
                        invalid_penalty.or(Some(value).filter(|value| !(0.0..f64::INFINITY).contains(value)));
                    value
                })
            };
            let sequences = [
                Sequence::walk(tree, &config, Side::Baseline, None),
                Sequence::walk_with(tree, &config, Side::Guided, None, select_token),
            ];
            invalid_penalty.map_or(Ok(sequences), |value| {
                Err(Error::new(format!(
                    "the penalty function returned {value}; a penalty must be finite and not negative"
                )))
            })
        };
        let mut tree = PrefixTree::new(config.context.clone());
        let walk_result =
            self.0.generate_with(&mut tree, &config, &NoopReporter, walk, |scheduler, walk_result| {
                scheduler.schedule_generation(walk_result.as_ref().ok()?, ScoringScope::Contenders)
            });
        let get_penalty = |node, ranking: &CandidateRanking, index: usize| {
            penalty_cache.get(&(node, ranking.candidates[index].id)).copied()
        };
        Ok(Comparison::from_sequences(&tree, &config, walk_result.map_err(Error::new)??, &get_penalty))
    }
}

fn call_penalty(
    penalty: impl FnOnce(&Candidate) -> f64,
    tree: &PrefixTree,
    node: NodeId,
    candidate: &guidance::Candidate,
    scores: &labels::Scores,
) -> f64 {
    let token_texts = tree.decode_with_candidate(node, candidate);
    penalty(&Candidate {
        text: &token_texts.concat(),
        token: token_texts.last().map_or("", String::as_str),
        ends_text: candidate.piece.ends_text(),
        step: tree.get_depth(node),
        logprob: candidate.logprob,
        scores: Scores::from_labeled(scores),
        label_scores: &LabelScores(scores.clone()),
    })
}
