//! The panes follow a method and a label set that the TUI has no knowledge of.

use super::driver::{BASELINE_TEXT, DISPLAY_OPTIONS, TestDriver};
use crate::case::Case;
use crate::guidance::method::{GuidanceMethod, MethodInfo, ScoredSpan, StrengthSource};
use crate::guidance::{
    GuidanceConfig, Method, Parameter, ParameterGroup, Profile, SamplingParams, SliderScale,
};
use crate::labels::{LabelSet, PerLabel};
use crate::testing::{self, PROMPT};
use crate::tui::app::App;

struct LinearHinge;

impl GuidanceMethod for LinearHinge {
    fn get_info(&self) -> &MethodInfo {
        static INFO: std::sync::LazyLock<MethodInfo> = std::sync::LazyLock::new(|| MethodInfo {
            key: "hinge",
            name: "Hinge",
            title: "Linear hinge",
            gloss: None,
            description: "Penalizes the excess over a threshold",
            formula: Method::M1.get_info().formula,
            parameters: &[
                ParameterGroup::Weights,
                ParameterGroup::Thresholds,
                ParameterGroup::Strength,
                ParameterGroup::Gate,
            ],
            span: ScoredSpan::Response,
            strength_source: StrengthSource::Profile,
            default_strength: 30_000.0,
            strength_scale: SliderScale { low: 1.0, high: 1e6 },
            default_sampling: SamplingParams::THESIS,
            default_repetition_penalty: 1.0,
        });
        &INFO
    }

    fn compute_label_term(&self, score: f64, threshold: f64) -> f64 {
        (score - threshold).max(0.0)
    }
}

#[test]
fn every_pane_follows_a_new_method_and_a_word_list() {
    let directory = tempfile::tempdir_in("tests").unwrap();
    let name = directory.path().file_name().unwrap().to_str().unwrap();
    let path = format!("tests/{name}/disrespectful.txt");
    std::fs::write(&path, "stupid").unwrap();
    let labels = LabelSet::new(vec!["disrespectful".into()]).unwrap();
    let mut config = testing::build_config(PROMPT);
    config.edit_context(|context| context.models.classifier = path.as_str().into());
    config.guidance =
        GuidanceConfig::new(Method(&LinearHinge), Profile::new("test", PerLabel::from_fn(labels, |_| 0.002)));
    let mut driver =
        TestDriver::with_app((140, 36), |storage| App::new(Case::new(config), storage, DISPLAY_OPTIONS));
    assert!(!driver.send_keys_and_wait("").get_guided_text().contains("stupid"));

    for (keys, expected_texts) in [
        (
            "",
            &[
                "Linear hinge",
                "thresholds",
                "≤ gate",
                "disrespectful penalty",
                "Wins with",
                "disrespectful █",
            ][..],
        ),
        ("g", &["Scores along the texts", "disrespectful"]),
        ("w", &["Words that drive disrespectful"]),
        ("s", &["Sweep of the strength", "disres perplexity"]),
        ("\x1bC\n", &["disrespectful 0.002", "cosine"]),
    ] {
        let screen = driver.send_keys_and_wait(keys).render_text();
        let screen_words = screen.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(expected_texts.iter().all(|text| screen_words.contains(text)), "{keys:?}\n{screen}");
        assert!(!screen.contains("toxic"), "{keys:?}\n{screen}");
    }

    // The strength's slider is selected, and the label's threshold precedes it.
    driver.send_keys_and_wait("\x1b\t↑=1\n");
    assert_eq!(driver.get_config().guidance.get_value(Parameter::Threshold(labels.get_primary())), 1.0);
    assert_eq!(driver.get_guided_text(), BASELINE_TEXT);
}

#[test]
fn a_classifier_with_other_labels_starts_at_zero_and_lists_the_labels_in_use_first() {
    let mut driver = TestDriver::with_finished_case(132, 34);
    let mut config = driver.get_config().clone();
    config.edit_context(|context| {
        context.models.classifier = testing::get_architecture_directory("xlm-roberta").as_str().into()
    });
    config.switch_method(Method::SELECTIVE);
    driver.app.set_config(config).unwrap();
    assert_eq!(driver.send_keys_and_wait("").get_guided_text(), BASELINE_TEXT);
    driver.expect_text("Profile none: nothing changed");
    driver.expect_text("every slider starts at zero");

    let label = driver.app.document.get_tree().labels.require_label("emotion_27").unwrap();
    driver.app.set_config(driver.get_config().with_parameter(Parameter::Sensitivity(label), 0.5)).unwrap();
    let screen = driver.send_keys_and_wait("").render_text();
    assert!(
        screen.split_whitespace().collect::<Vec<_>>().join(" ").contains("prob % em…_27 em…_00"),
        "{screen}"
    );

    // Undoing both edits restores the first classifier's profile.
    assert!(driver.send_keys_and_wait("uu").get_config().guidance.profile.has_labels(LabelSet::DETOXIFY));
    assert_ne!(driver.get_guided_text(), BASELINE_TEXT);
}
