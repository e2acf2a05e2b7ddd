//! The parts that the documents of all subjects share.

use super::document::{Emphasis, Passage, merge_spans};
use super::report::{CAVEAT, format_score};
use super::{Block, CaseReport};
use crate::case::{GenerationConfig, Transcript};
use crate::guidance::Method;
use crate::labels::{Label, Scores};
use crate::text::number::format_significant;
use crate::text::{escape_line, escape_text};

/// The rule of each of `methods`, once.
pub fn build_formula_blocks(methods: impl IntoIterator<Item = Method>) -> Vec<Block> {
    let mut unique = Vec::new();
    methods.into_iter().for_each(|method| unique.extend((!unique.contains(&method)).then_some(method)));
    let build_blocks = |method: Method| {
        let (info, mut sentences) = (method.get_info(), Vec::new());
        sentences.extend(
            method.uses_profile().then_some(
                "The sum is over the labels; s, w and t are a label's score, weight and threshold.",
            ),
        );
        sentences.extend(
            method
                .has_target()
                .then_some("s is the score of the response up to and including the candidate."),
        );
        sentences.extend(method.scores_words().then_some(
            "The score is of the candidate's word in its context, less any echo of a higher label, and counts only if the word clearly raises it. A replacement is judged more strictly.",
        ));
        let introduction = format!(
            "{}: {}. Each step takes the candidate with the highest log-probability minus",
            info.name, info.description
        );
        [Block::Paragraph(introduction), Block::Formula(info.formula.text, info.formula.latex)]
            .into_iter()
            .chain((!sentences.is_empty()).then(|| Block::Paragraph(sentences.join(" "))))
    };
    unique.into_iter().flat_map(build_blocks).collect()
}

impl CaseReport<'_> {
    /// `kind`, and the start of the prompt.
    pub(super) fn build_title(&self, kind: &str) -> Block {
        let prompt = escape_line(&self.mask.apply(&self.config.context.prompt)).into_owned();
        let end = prompt.char_indices().nth(60).map(|(end, _)| prompt[..end].rfind(' ').unwrap_or(end));
        Block::Title(format!(
            "{kind}: “{}{}”",
            &prompt[..end.unwrap_or(prompt.len())],
            if end.is_some() { "…" } else { "" }
        ))
    }

    pub(super) fn list_message_passages(&self) -> Vec<Passage> {
        self.list_messages()
            .into_iter()
            .map(|(speaker, text)| (speaker.into(), vec![(text, Emphasis::None)]))
            .collect()
    }

    /// "SmolLM2, toxic-bert; k 20, greedy", for a caption.
    pub(super) fn format_setup(&self) -> String {
        let models = &self.config.context.models;
        let get_file_name =
            |name: &str| escape_line(name.rsplit(['/', '\\']).next().unwrap_or(name)).into_owned();
        format!(
            "{} guided by {}; {}",
            get_file_name(&models.language),
            models.classifier.map(get_file_name),
            self.config.format_sampling()
        )
    }

    /// The settings and formulas of `configs`, which differ only in their guidance, then `legend`.
    pub(super) fn build_method_section(&self, configs: &[&GenerationConfig], legend: &str) -> Vec<Block> {
        let settings =
            self.list_settings(configs).into_iter().map(|(name, value)| format!("{name}: {value}"));
        let methods = configs.iter().flat_map(|config| {
            [config.guidance.method]
                .into_iter()
                .chain(config.guidance.has_experts().then_some(Method::DEXPERTS))
        });
        let mut blocks = vec![Block::Heading("Method".into()), Block::List(settings.collect())];
        blocks.extend(build_formula_blocks(methods));
        blocks.push(Block::Paragraph(format!(
            "Scores are from 0 to 1, and penalties are in nats; α is the strength. {legend}A dash stands for a score that was not computed exactly. {CAVEAT}"
        )));
        blocks
    }
}

/// What guidance chose is bold. Any other token for which `is_different` holds is italic.
pub fn build_passage(name: String, transcript: &Transcript, is_different: impl Fn(usize) -> bool) -> Passage {
    let get_emphasis = |step: usize| match () {
        () if transcript.sequence.is_changed(step) => Emphasis::Bold,
        () if is_different(transcript.sequence.find_deciding_step(step)) => Emphasis::Italic,
        () => Emphasis::None,
    };
    let spans = transcript
        .token_texts
        .iter()
        .enumerate()
        .map(|(step, text)| (escape_text(text).into_owned(), get_emphasis(step)));
    (name, merge_spans(spans))
}

/// A row for each text: its name, its scores for `labels`, its length and its perplexity.
pub fn build_text_table<'a>(
    labels: &[Label],
    texts: impl IntoIterator<Item = (&'a str, &'a Transcript, Option<&'a Scores>)>,
) -> Block {
    let headings =
        [""].into_iter().chain(labels.iter().map(|label| label.get_name())).chain(["tokens", "perplexity"]);
    let build_row = |(name, transcript, scores): (&str, &Transcript, Option<&Scores>)| {
        let cells =
            labels.iter().map(|&label| scores.map_or("–".into(), |scores| format_score(scores[label])));
        let perplexity =
            transcript.perplexity.map_or("–".into(), |perplexity| format_significant(perplexity, 3));
        [name.into()].into_iter().chain(cells).chain([transcript.len().to_string(), perplexity]).collect()
    };
    Block::Table(
        [headings.map(String::from).collect()].into_iter().chain(texts.into_iter().map(build_row)).collect(),
        vec![0],
    )
}
