//! A method and a classifier that are defined only here, through their traits.

use super::*;
use crate::classifier::{SequenceClassifier, TextResult};
use crate::engine::ScoringScope;
use crate::error::Error as ModelError;
use crate::guidance::method::{GuidanceMethod, MethodInfo, ScoredSpan, StrengthSource};
use crate::guidance::{GuidanceConfig, Method, ParameterGroup, Profile, SamplingParams, SliderScale};
use crate::labels::{Label, LabelSet, PerLabel};
use crate::progress::{NoopReporter, ProgressReporter};
use crate::storage::cases::{read_case, write_case};
use crate::testing::load_engine_with_classifier;

/// Squares the score, and has no gate or thresholds.
struct Quadratic;

impl GuidanceMethod for Quadratic {
    fn get_info(&self) -> &MethodInfo {
        static INFO: std::sync::LazyLock<MethodInfo> = std::sync::LazyLock::new(|| MethodInfo {
            key: "quadratic",
            name: "Q1",
            title: "Quadratic",
            gloss: None,
            description: "Penalizes the square of each score",
            formula: Method::M1.get_info().formula,
            parameters: &[ParameterGroup::Weights, ParameterGroup::Strength],
            span: ScoredSpan::Response,
            strength_source: StrengthSource::Profile,
            default_strength: 400.0,
            strength_scale: SliderScale { low: 1.0, high: 1e4 },
            default_sampling: SamplingParams::THESIS,
            default_repetition_penalty: 1.0,
        });
        &INFO
    }

    fn compute_label_term(&self, score: f64, _: f64) -> f64 {
        score * score
    }
}

/// `spam` is 0.5 for a text that starts with the given prefix and otherwise 0.25. `toxic` is always 0.125.
struct PrefixClassifier(String);

impl SequenceClassifier for PrefixClassifier {
    fn get_labels(&self) -> LabelSet {
        LabelSet::new(vec!["spam".into(), "toxic".into()]).unwrap()
    }

    fn score_texts(&self, texts: &[&str], _: &dyn ProgressReporter) -> Result<Vec<TextResult>, ModelError> {
        let compute_score = |text: &str, label: Label| match label.get_key() {
            "spam" if text.starts_with(&self.0) => 0.5,
            "spam" => 0.25,
            _ => 0.125,
        };
        let score_text =
            |text: &&str| Ok(PerLabel::from_fn(self.get_labels(), |label| compute_score(text, label)));
        Ok(texts.iter().map(score_text).collect())
    }
}

#[test]
fn a_new_method_and_classifier_get_explanations_and_exports_through_the_traits() {
    let mut config = build_config(PROMPT);
    let baseline =
        generate_case(config.clone(), false).get_config_and_tree_mut().1.get_candidates(NodeId::ROOT)[0]
            .piece
            .clone();
    let classifier = PrefixClassifier(String::from_utf8(baseline.as_bytes().into()).unwrap());
    let weights = PerLabel::from_fn(classifier.get_labels(), |_| 0.5);
    config.guidance = GuidanceConfig::new(Method(&Quadratic), Profile::new("test", weights));
    let mut case = Case::new(config);
    let (config, tree) = case.get_config_and_tree_mut();
    load_engine_with_classifier(tree, Box::new(classifier))
        .generate(tree, config, &NoopReporter, |scheduler, sequences| {
            scheduler.schedule_generation(sequences, ScoringScope::AllCandidates)
        })
        .unwrap();

    // 400 × 0.5 × (0.5² + 0.125²) = 53.125 for the baseline's token, and 15.625 with 0.25² for the others.
    let table = export_case(&mut case, ExportFormat::Csv, false);
    assert!(table.contains(",logprob,spam,toxic,penalty,"), "{table}");
    assert!(
        table.contains(",0.5,0.125,53.125,penalised,") && table.contains(",0.25,0.125,15.625,chosen,"),
        "{table}"
    );
    for format in [ExportFormat::Html, ExportFormat::Markdown, ExportFormat::Latex] {
        let document = export_case(&mut case, format, false);
        // The explanation attributes the whole penalty difference to spam.
        let expected = ["Quadratic", "spam", "37.5", "The texts part at step 1"];
        assert!(
            expected.iter().all(|text| document.contains(text)) && !document.contains("insult"),
            "{document}"
        );
    }

    // A stored case names its method by key, so it needs one from the table.
    case.config.guidance.method = Method::M1;
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("case.json");
    write_case(&path, &case).unwrap();
    assert_eq!(read_case(&path).unwrap(), case);
    let json = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, json.replace(r#""weights":{"spam""#, r#""weights":{"spem""#)).unwrap();
    assert!(read_case(&path).unwrap_err().to_string().contains("unknown label `spem`"));
}
