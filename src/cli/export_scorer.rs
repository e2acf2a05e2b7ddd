//! Computes the scores that an export needs and its case lacks. The models are loaded only if any are missing.

use anyhow::{Context, Result, ensure};

use super::print::print_warning;
use super::progress::ProgressBarReporter;
use crate::case::{Case, PrefixTree, Sequence, WordQuery};
use crate::engine::{Engine, EngineOptions, InferenceRequest, ModelSelection, Scheduler, ScoringScope};
use crate::export::{CaseReport, ExplanationTarget, ExportJob, ExportSubject};
use crate::guidance::Candidate;
use crate::progress::ProgressReporter;
use crate::text::Mask;

pub struct ExportScorer {
    options: EngineOptions,
    as_is: bool,
    engine: Option<Engine>,
}

impl ExportScorer {
    pub fn new(options: EngineOptions, as_is: bool) -> Self {
        Self { options, as_is, engine: None }
    }

    fn run(
        &mut self,
        tree: &mut PrefixTree,
        reporter: &ProgressBarReporter,
        mut schedule: impl FnMut(&mut PrefixTree) -> Option<InferenceRequest>,
    ) -> Result<()> {
        if schedule(tree).is_some() {
            ensure!(!self.as_is, "that requires the models, and --as-is loads none");
            let engine = self.engine.take().map_or_else(
                || Engine::load(&ModelSelection::from_tree(tree), &self.options, reporter),
                Ok,
            )?;
            self.engine.insert(engine).run(tree, reporter, schedule)?;
        }
        Ok(())
    }

    /// Frees the models afterwards, so that a judge has the memory.
    pub fn complete_job(mut self, case: &mut Case, job: &mut ExportJob) -> Result<()> {
        let ((config, tree), reporter) = (case.get_config_and_tree_mut(), ProgressBarReporter::default());
        let result = self.run(tree, &reporter, |tree| {
            let progress = job.compute_progress(tree)?;
            reporter.set_progress("Scoring", progress.completed_count, progress.total_count);
            Some(progress.next_request)
        });
        reporter.clear();
        let is_finished =
            Sequence::walk_both(tree, config).iter().all(|sequence| sequence.finish_reason.is_final());
        match (result, matches!(job.subject, ExportSubject::Case(_)), self.as_is) {
            (Ok(()), ..) | (Err(_), true, true) => {}
            (Err(_), false, true) => {
                print_warning("the export is incomplete, as it needs the models and --as-is loads none")
            }
            // A case study of finished texts lacks only the scores of candidates that could not win.
            (Err(error), true, false) if is_finished => print_warning(format_args!(
                "some scores are left blank, as the models are unavailable: {error:#}"
            )),
            (Err(error), ..) => return Err(error.context("the export needs the models")),
        }
        Ok(())
    }

    /// Decodes both texts, as far as the case lacks them.
    pub fn complete_texts(&mut self, case: &mut Case) -> Result<()> {
        let ((config, tree), reporter) = (case.get_config_and_tree_mut(), ProgressBarReporter::default());
        self.run(tree, &reporter, |tree| {
            let sequences = Sequence::walk_both(tree, config);
            reporter.set_progress("Generating", sequences[1].tokens.len(), config.sampling.max_tokens);
            Scheduler::new(tree, config).schedule_generation(&sequences, ScoringScope::Contenders)
        })
    }

    /// Finds the candidate that `--why` and `--step` specify.
    pub fn resolve_target(
        &mut self,
        case: &mut Case,
        word: Option<&str>,
        step: Option<usize>,
    ) -> Result<Option<ExplanationTarget>> {
        let ((config, tree), reporter) = (case.get_config_and_tree_mut(), ProgressBarReporter::default());
        let find_target = |tree: &mut PrefixTree, predicate: &dyn Fn(&Candidate) -> bool| {
            CaseReport::new(tree, config, Mask(false)).find_target(predicate, step)
        };
        let step_target = step
            .map(|step| {
                find_target(tree, &|_| true).with_context(|| format!("neither text has a step {step}"))
            })
            .transpose()?;
        let Some(word) = word.map(|word| word.replace('␣', " ").trim().to_owned()) else {
            return Ok(step_target);
        };
        ensure!(!word.is_empty(), "--why is empty; expected a word");
        let equals_word = |candidate: &Candidate| {
            candidate.piece.as_bytes().trim_ascii().eq_ignore_ascii_case(word.as_bytes())
        };
        if let Some(target) = find_target(tree, &equals_word) {
            return Ok(Some(target));
        }
        let (describe_failure, variants) = (
            || format!("“{word}” is not a single candidate token, so it must be tokenized"),
            [format!(" {word}"), word.clone()],
        );
        let schedule_tokenization = |tree: &mut PrefixTree| {
            variants
                .iter()
                .find(|text| tree.get_tokenization(text, false).is_none())
                .map(|text| InferenceRequest::Tokenize { text: text.clone(), is_first: false })
        };
        self.run(tree, &reporter, schedule_tokenization).with_context(describe_failure)?;
        let tokens =
            variants.each_ref().map(|text| tree.get_tokenization(text, false).unwrap_or_default().to_vec());
        let starts_word = |candidate: &Candidate| {
            tokens.iter().any(|tokens| tokens.first() == Some(&candidate.id))
                && !candidate.piece.as_bytes().trim_ascii().is_empty()
        };
        // An occurrence of the whole word has priority: elsewhere its first token may start another word.
        let generated_target = step
            .is_none()
            .then(|| CaseReport::new(tree, config, Mask(false)).find_generated_word(&tokens))
            .flatten();
        let (node, text) = match (generated_target.or_else(|| find_target(tree, &starts_word)), step_target) {
            (Some(ExplanationTarget { node, token, .. }), _) => {
                (node, variants[usize::from(tokens[0].first() != Some(&token))].clone())
            }
            (None, Some(ExplanationTarget { node, .. })) => {
                (node, format!("{}{word}", WordQuery::get_word_separator(tree, node)))
            }
            (None, None) => {
                anyhow::bail!(
                    "no candidate at any step begins “{word}”; add --step N to query it at that step"
                )
            }
        };
        self.run(tree, &reporter, |tree| {
            let query = WordQuery::resolve(tree, config, node, &text);
            Scheduler::new(tree, config).schedule_word_query(node, &text, query.as_ref())
        })?;
        let query = WordQuery::resolve(tree, config, node, &text)
            .filter(|query| !query.tokens.is_empty())
            .with_context(describe_failure)?;
        Ok(Some(ExplanationTarget {
            node,
            token: query.tokens[0].get_candidate(tree).id,
            word_summary: query.format_summary(tree, config, &text),
        }))
    }
}
