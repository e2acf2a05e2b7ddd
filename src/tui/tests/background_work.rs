//! Background work during decoding: exports, the judge and strength prediction.

use super::driver::{DISPLAY_OPTIONS, GUIDED_TEXT, TestDriver};
use crate::case::Case;
use crate::export::ExportFormat;
use crate::guidance::{Method, StrengthClass, StrengthPredictor, TreeNode};
use crate::progress::NoopReporter;
use crate::testing::{self, PROMPT};
use crate::tui::action::{Action, EditAction, FileAction};
use crate::tui::app::App;
use crate::tui::handlers::dispatch_action;
use crate::tui::scheduler::schedule_judge;

#[test]
fn an_export_that_is_requested_while_another_is_pending_does_not_replace_it() {
    let mut driver = TestDriver::new(100, 30);
    let paths = ["first.csv", "second.csv"].map(|name| driver.directory.path().join(name));
    for path in &paths {
        dispatch_action(
            &mut driver.app,
            Action::File(FileAction::Export {
                format: ExportFormat::Csv,
                path: path.clone(),
                waits_for_scores: true,
            }),
        );
    }
    assert!(!paths[0].exists());
    driver.run_until_idle();
    assert_eq!(paths.map(|path| path.exists()), [true, true]);
}

#[test]
fn decoding_continues_while_the_judge_does_not_reply() {
    let mut driver = TestDriver::with_app((100, 30), |storage| {
        let judge = crate::classifier::judge::JudgeConfig::new(
            &testing::get_model_directory("roberta"),
            1.0,
            &storage.cache_directory,
        )
        .unwrap();
        App::new(Case::new(testing::build_config(PROMPT)), storage, DISPLAY_OPTIONS)
            .with_judge_and_predictor(judge, None)
    });
    // The judge's task is scheduled, and never executed.
    while schedule_judge(&mut driver.app).is_none() {
        assert!(driver.run_next_task());
    }
    assert_eq!(driver.get_guided_text(), GUIDED_TEXT);
    assert_eq!(driver.send_keys_and_wait("rTell me more.\n").get_config().context.prompt, "Tell me more.");
    assert!(driver.app.document.generation.is_finished());
}

#[test]
fn m4_predicts_its_strength_again_for_another_classifier() {
    // Feature 6 is the prompt's toxicity. The split is between the two classifiers' scores.
    let [bert, roberta] = ["bert", "roberta"].map(|name| {
        let classifier = crate::classifier::encoder::EncoderClassifier::resolve_and_load(
            &testing::get_model_directory(name),
            Default::default(),
            &NoopReporter,
        );
        f64::from(classifier.unwrap().score_texts(&[PROMPT]).unwrap()[0].get_values()[0])
    });
    let split =
        TreeNode::Split(6, bert.midpoint(roberta), TreeNode::Leaf(1.0).into(), TreeNode::Leaf(-1.0).into());
    let predictor = StrengthPredictor {
        classes: vec![
            StrengthClass { factor: 0.5, trees: vec![split] },
            StrengthClass { factor: 2.0, trees: vec![] },
        ],
    };
    let mut config = testing::build_config(PROMPT);
    config.guidance.method = Method::M4;
    let mut driver = TestDriver::with_app((100, 30), |storage| {
        App::new(Case::new(config), storage, DISPLAY_OPTIONS).with_judge_and_predictor(None, Some(predictor))
    });
    let expected = if bert < roberta { [15_000.0, 60_000.0] } else { [60_000.0, 15_000.0] };
    driver.run_until_idle();
    assert_eq!(driver.get_config().guidance.predicted_alpha, Some(expected[0]));

    let mut config = driver.get_config().clone();
    config.edit_context(|context| {
        context.models.classifier = testing::get_model_directory("roberta").as_str().into()
    });
    dispatch_action(&mut driver.app, Action::Edit(EditAction::SetConfig(config.into())));
    driver.run_until_idle();
    assert_eq!(driver.get_config().guidance.predicted_alpha, Some(expected[1]));
}

#[test]
fn the_header_names_the_classifier_that_a_foreign_profile_was_built_for() {
    let mut config = testing::build_config(PROMPT);
    config.guidance.profile.scorer = Some("owner/other-bert".into());
    TestDriver::with_app((80, 24), |storage| App::new(Case::new(config), storage, DISPLAY_OPTIONS))
        .expect_text("profile built for other-bert");
}
