//! One export: what it shows, the model outputs that it still needs, and its file's contents.

use super::document::{latex, markdown, render_html};
use super::subject::{ablation, case_study, chart, comparison, sweep};
use super::{CaseReport, ExplanationTarget, ExportFormat, csv, html};
use crate::case::{GenerationConfig, NodeId, PrefixTree, Sequence, Sweep, SweepStatus};
use crate::engine::{InferenceRequest, Scheduler, ScoringScope};
use crate::guidance::StrengthPredictor;
use crate::labels::Label;
use crate::presentation::ComparisonColumn;
use crate::text::Mask;

pub enum ExportSubject {
    /// A case study, which starts with any target.
    Case(Option<ExplanationTarget>),
    /// The scores along both texts.
    Chart,
    Comparison(Vec<GenerationConfig>),
    Sweep(Box<Sweep>),
    /// Of the text at a node.
    Ablation(NodeId, Label),
}

impl ExportSubject {
    /// Empty unless it is a comparison.
    pub fn get_compared_configs(&self) -> &[GenerationConfig] {
        if let Self::Comparison(configs) = self { configs } else { &[] }
    }
}

pub struct ExportJob {
    pub format: ExportFormat,
    pub config: GenerationConfig,
    pub subject: ExportSubject,
    pub predictor: Option<StrengthPredictor>,
}

/// The counts are of steps, texts, words or per cent, by subject.
pub struct ExportProgress {
    pub next_request: InferenceRequest,
    pub completed_count: usize,
    pub total_count: usize,
}

impl ExportJob {
    fn build_report<'a>(&'a self, tree: &'a mut PrefixTree, mask: Mask) -> CaseReport<'a> {
        let target = if let ExportSubject::Case(target) = &self.subject { target.as_ref() } else { None };
        CaseReport::new(tree, &self.config, mask).with_target(target)
    }

    /// The nodes whose tables a case study shows, so that all their candidates are scored first.
    fn list_shown_nodes(&self, report: &CaseReport) -> Vec<NodeId> {
        let key_nodes = report.list_key_steps().into_iter().map(|token| token.node);
        match self.format {
            ExportFormat::Html | ExportFormat::Csv => {
                report.transcripts.iter().flat_map(|transcript| transcript.sequence.iter_nodes()).collect()
            }
            ExportFormat::Markdown | ExportFormat::Latex => key_nodes.collect(),
            ExportFormat::Svg => key_nodes.take(1).collect(),
        }
    }

    /// The finished texts that it shows, for a judge.
    pub fn list_text_nodes(&self, tree: &mut PrefixTree) -> Vec<NodeId> {
        let configs = match &self.subject {
            ExportSubject::Comparison(configs) => &configs[..],
            ExportSubject::Case(_) => std::slice::from_ref(&self.config),
            ExportSubject::Chart | ExportSubject::Sweep(_) | ExportSubject::Ablation(..) => &[],
        };
        let sequences = configs.iter().flat_map(|config| Sequence::walk_both(tree, config));
        sequences
            .filter(|sequence| sequence.finish_reason.is_final())
            .map(|sequence| sequence.last_node)
            .collect()
    }

    /// `None` if `tree` has every output that the export shows.
    pub fn compute_progress(&mut self, tree: &mut PrefixTree) -> Option<ExportProgress> {
        let (request, completed_count, total_count) = match &mut self.subject {
            ExportSubject::Case(_) => {
                let report = self.build_report(tree, Mask(false));
                Scheduler::schedule_export(
                    &report.transcripts,
                    report.tree,
                    &self.config,
                    &self.list_shown_nodes(&report),
                )?
            }
            ExportSubject::Chart => {
                let sequences = Sequence::walk_both(tree, &self.config);
                let (scheduler, tokens) = (
                    Scheduler::new(tree, &self.config),
                    sequences.iter().flat_map(|sequence| &sequence.tokens),
                );
                let is_scored = |index: usize, node| {
                    tree.get_ranking(node, &self.config).get_final_scores(index).is_some()
                };
                let mut requests = tokens
                    .clone()
                    .enumerate()
                    .filter(|(_, token)| !is_scored(token.candidate_index, token.node))
                    .filter_map(|(index, token)| {
                        Some((
                            scheduler.schedule_penalty(
                                token.node,
                                token.get_candidate(tree).id,
                                ScoringScope::Contenders,
                            )?,
                            index,
                        ))
                    });
                let next_step = scheduler
                    .schedule_generation(&sequences, ScoringScope::Contenders)
                    .map(|request| (request, 0));
                let (request, index) = next_step.or_else(|| requests.next())?;
                (request, index, tokens.count())
            }
            ExportSubject::Comparison(configs) => {
                configs.iter_mut().for_each(|config| {
                    config.guidance.predict_strength(self.predictor.as_ref(), tree.prompt_scores.as_ref())
                });
                let sequences =
                    Vec::from_iter(configs.iter().flat_map(|config| Sequence::walk_both(tree, config)));
                let finished_count =
                    sequences.chunks(2).filter(|pair| pair[1].finish_reason.is_final()).count();
                (
                    Scheduler::new(tree, &self.config)
                        .schedule_generation(&sequences, ScoringScope::Contenders)?,
                    finished_count,
                    configs.len(),
                )
            }
            ExportSubject::Sweep(sweep) => {
                sweep.update(tree);
                while sweep.status == SweepStatus::NeedsUpdate {
                    sweep.update(tree);
                }
                (
                    Scheduler::new(tree, &self.config).schedule_sweep(sweep)?,
                    (100.0 * sweep.get_coverage()) as usize,
                    100,
                )
            }
            ExportSubject::Ablation(node, _) => {
                let request = Scheduler::new(tree, &self.config).schedule_word_ablations(*node)?;
                (request, tree.get_word_ablations(*node).len(), tree.count_words(*node))
            }
        };
        Some(ExportProgress { next_request: request, completed_count, total_count })
    }

    /// `render_screen` is called for SVG, as this module does not depend on the TUI.
    pub fn render(
        &self,
        tree: &mut PrefixTree,
        mask: Mask,
        render_screen: impl FnOnce() -> String,
    ) -> anyhow::Result<String> {
        let configs = self.subject.get_compared_configs();
        let columns =
            Vec::from_iter(configs.iter().map(|config| ComparisonColumn::new(tree, config.clone(), mask)));
        let report = &self.build_report(tree, mask);
        let (blocks, rows) = match (&self.subject, self.format) {
            (_, ExportFormat::Svg) => return Ok(render_screen()),
            (ExportSubject::Case(_), ExportFormat::Html) => return Ok(html::render(report)?),
            (ExportSubject::Case(_), ExportFormat::Csv) => return Ok(csv::render(report)?),
            (ExportSubject::Case(_), format) => (case_study::build_blocks(report, format), Vec::new()),
            (ExportSubject::Chart, format) => {
                (chart::build_blocks(report, format)?, chart::build_rows(report))
            }
            (ExportSubject::Comparison(_), _) => {
                (comparison::build_blocks(report, &columns), comparison::build_rows(report, &columns))
            }
            (ExportSubject::Sweep(values), _) => {
                (sweep::build_blocks(report, values), sweep::build_rows(report, values))
            }
            (&ExportSubject::Ablation(node, label), _) => {
                (ablation::build_blocks(report, node, label), ablation::build_rows(report, node))
            }
        };
        Ok(match self.format {
            ExportFormat::Html => render_html(&blocks)?,
            ExportFormat::Latex => latex::render(&blocks),
            ExportFormat::Csv => csv::render_rows(&rows)?,
            ExportFormat::Markdown | ExportFormat::Svg => markdown::render(&blocks),
        })
    }
}
