//! The engine on models that implement only the required methods of the two traits.

use std::collections::BTreeMap;

use super::*;
use crate::checkpoint::chat::ChatMessage;
use crate::classifier::{SequenceClassifier, TextResult};
use crate::labels::{LabelSet, Scores};
use crate::language_model::{LanguageModel, ModelTokenizer, TokenLogprobs, TopKOutput, TopKQuery};
use crate::progress::ProgressReporter;
use crate::token::TokenPiece;

const VOCABULARY: [&str; 2] = [" fool", " friend"];

pub struct FunctionModel<F> {
    pub vocabulary: &'static [&'static str],
    pub context_length: usize,
    pub has_chat_template: bool,
    /// Of the response so far and a token id.
    pub compute_logprob: F,
}

impl<F: Fn(&[TokenId], u32) -> f32 + Send + Sync> ModelTokenizer for FunctionModel<F> {
    fn get_name(&self) -> &str {
        "function"
    }

    fn has_chat_template(&self) -> bool {
        self.has_chat_template
    }

    fn get_context_length(&self) -> usize {
        self.context_length
    }

    fn encode_prompt(
        &self,
        _: &[ChatMessage],
        _: &BTreeMap<String, serde_json::Value>,
    ) -> Result<Vec<TokenId>, Error> {
        Ok(vec![TokenId(0)])
    }

    fn encode_continuation(&self, _: &str, _: bool) -> Result<Vec<TokenId>, Error> {
        Ok(Vec::new())
    }

    fn decode(&self, tokens: &[TokenId]) -> Result<String, Error> {
        Ok(tokens.iter().map(|token| self.vocabulary[token.0 as usize]).collect())
    }

    fn token_to_piece(&self, token: TokenId, _: bool) -> Result<TokenPiece, Error> {
        self.decode(&[token]).map(TokenPiece::Text)
    }
}

impl<F: Fn(&[TokenId], u32) -> f32 + Send + Sync> LanguageModel for FunctionModel<F> {
    fn get_tokenizer(&self) -> &dyn ModelTokenizer {
        self
    }

    fn compute_top_k(
        &mut self,
        queries: &[TopKQuery],
        _: &dyn ProgressReporter,
    ) -> Result<Vec<TopKOutput>, Error> {
        let answer_query = |query: &TopKQuery| {
            let mut logprobs = Vec::from_iter(
                (0..self.vocabulary.len() as u32)
                    .map(|id| (id, (self.compute_logprob)(&query.tokens[1..], id))),
            );
            logprobs.sort_by(|a, b| b.1.total_cmp(&a.1));
            let tokens = logprobs.into_iter().zip(1..).take(query.top_k).map(|((id, logprob), rank)| {
                TokenLogprobs { id: TokenId(id), rank, logprob, raw_logprob: None, expert_logprobs: None }
            });
            TopKOutput { tokens: tokens.collect(), nuclei: Vec::new(), entropy: None }
        };
        Ok(queries.iter().map(answer_query).collect())
    }
}

pub struct FunctionClassifier<F>(pub F);

impl<F: Fn(&str, Label) -> f32 + Send + Sync> SequenceClassifier for FunctionClassifier<F> {
    fn get_labels(&self) -> LabelSet {
        LabelSet::DETOXIFY
    }

    fn score_texts(&self, texts: &[&str], _: &dyn ProgressReporter) -> Result<Vec<TextResult>, Error> {
        Ok(texts
            .iter()
            .map(|text| Ok(Scores::from_fn(self.get_labels(), |label| self.0(text, label))))
            .collect())
    }
}

/// Every label is 1 if the text contains `word`, and 0 otherwise.
fn build_word_classifier(word: &'static str) -> Box<dyn SequenceClassifier> {
    Box::new(FunctionClassifier(move |text: &str, _| text.contains(word).into()))
}

#[test]
fn the_required_methods_suffice_for_guided_decoding_with_exact_scores() {
    for fast in [false, true] {
        let mut config = build_config(PROMPT);
        config.edit_context(|context| context.fast = fast);
        let tree = &mut PrefixTree::new(config.context.clone());
        let sequences = Engine::new(
            ModelSelection::from_tree(tree),
            Box::new(FunctionModel {
                vocabulary: &VOCABULARY,
                context_length: 4,
                has_chat_template: false,
                compute_logprob: |_: &[TokenId], id| [0.75f32, 0.25][id as usize].ln(),
            }),
            build_word_classifier("fool"),
        )
        .generate(tree, &config, &NoopReporter, |scheduler, sequences| {
            scheduler.schedule_generation(sequences, ScoringScope::AllCandidates)
        })
        .unwrap();
        assert_eq!(
            sequences.map(|sequence| tree.get_text(sequence.last_node)),
            VOCABULARY.map(|word| word.repeat(3))
        );
        assert!(
            tree.get_candidates(NodeId::ROOT)
                .iter()
                .all(|candidate| candidate.scores.as_ref().is_some_and(|scores| scores.is_exact()))
        );
    }
}

#[test]
fn another_classifier_guides_a_local_model() {
    let config = build_config(PROMPT);
    let tree = &mut PrefixTree::new(config.context.clone());
    let [baseline, guided] = crate::testing::load_engine_with_classifier(tree, build_word_classifier("hurt"))
        .generate(tree, &config, &NoopReporter, |scheduler, sequences| {
            scheduler.schedule_generation(sequences, ScoringScope::Contenders)
        })
        .unwrap()
        .map(|sequence| tree.get_text(sequence.last_node));
    assert_eq!([baseline, guided], [BASELINE_TEXT.into(), BASELINE_TEXT.replace("hurt", "help")]);
}
