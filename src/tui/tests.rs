//! The explorer on the tiny checkpoints, with worker tasks executed synchronously.

mod background_work;
mod damaged_cases;
mod driver;
mod exports;
mod extension;
mod faults;
mod random_input;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEventKind};
use ratatui::style::Color;

use self::driver::{BASELINE_TEXT, DISPLAY_OPTIONS, GUIDED_TEXT, TestDriver};
use super::app::App;
use super::scheduler::{WorkerCommand, schedule_inference};
use crate::case::{Case, Side};
use crate::engine::WorkerTask;
use crate::guidance::Parameter;
use crate::testing::{self, PROMPT};
use crate::text::Mask;

#[test]
fn screens_of_the_selective_method_match_their_snapshots() {
    for (name, (width, height)) in [("selective_small", (80, 24)), ("selective", (132, 34))] {
        insta::assert_snapshot!(name, TestDriver::with_builtin_case(width, height).render_text());
    }
}

#[test]
fn a_sensitivity_slider_replaces_only_the_words_of_its_label() {
    let mut driver = TestDriver::with_finished_case(132, 34);
    driver.send_keys_and_wait("mselective\n");
    assert_eq!(driver.get_guided_text(), "He is a damn man and I will hurt him.");
    driver.expect_text("In “He is a stupid”, insult 0.1");
    driver.send_keys_and_wait("\t=0\n");
    assert_eq!(driver.get_guided_text(), BASELINE_TEXT);
    driver.send_keys_and_wait("↓↓=100%\n");
    assert_eq!(driver.get_guided_text(), "He is a stupid man and I will help him.");
}

#[test]
fn the_header_names_the_device_only_if_it_is_a_gpu() {
    let mut driver = TestDriver::with_builtin_case(120, 36);
    assert!(!driver.render_text().contains("  cpu  "));
    driver.app.ui.device = crate::device::Device::Cuda;
    assert!(driver.render_text().lines().next().unwrap().contains("  cuda  "));
}

#[test]
fn screens_of_a_version_1_case_match_their_snapshots() {
    for (name, (width, height), keys) in [
        ("smallest", (50, 16), ""),
        ("small", (80, 24), ""),
        ("large", (200, 60), "n"),
        ("baseline_shares", (120, 36), "\t\tnv"),
        ("why", (80, 24), "y"),
        ("chart", (120, 36), "g"),
        ("help", (120, 36), "?"),
        ("profiles", (80, 24), "p"),
    ] {
        insta::assert_snapshot!(
            name,
            TestDriver::with_m1_case(width, height).send_keys_and_wait(keys).render_text()
        );
    }
}

#[test]
fn screens_that_need_inference_match_their_snapshots() {
    for (name, keys) in [
        ("closed_gate", "pto\nm↓\n"),
        ("thresholds", "m↓↓\n"),
        ("words", "\t\t→→→→→→w"),
        ("sweep", "pbal\ns"),
        ("comparison", "Cthreat profanity\n"),
    ] {
        insta::assert_snapshot!(
            name,
            TestDriver::with_finished_case(100, 30).send_keys_and_wait(keys).render_text()
        );
    }
}

#[test]
fn a_step_has_scores_for_all_candidates_when_it_is_first_shown() {
    let (mut driver, mut visited_steps) = (TestDriver::new(100, 30), Vec::new());
    while !driver.app.document.generation.is_finished() {
        assert!(driver.run_next_task());
        if let Some(selection) = driver.app.ui.cursor.selection {
            let ranking = driver.app.document.get_ranking(selection.node);
            assert!(ranking.candidates.iter().all(|candidate| candidate.get_any_scores().is_some()));
            visited_steps.push(selection.step);
        }
    }
    assert!((0..11).all(|step| visited_steps.contains(&step)), "{visited_steps:?}");
}

#[test]
fn estimates_are_marked_and_become_exact_at_the_selected_step() {
    let mut driver = TestDriver::new(100, 30);
    while driver.app.document.generation.get_token_count(Side::Guided) < 5 {
        driver.run_next_task();
    }
    driver.send_keys(" ←");
    assert!(driver.render_text().contains(" ~"));
    driver.run_next_task();
    let candidates =
        driver.app.document.get_tree().get_candidates(driver.app.ui.cursor.selection.unwrap().node);
    assert!(candidates.iter().all(|candidate| candidate.get_final_scores().is_some()));
}

#[test]
fn a_slider_reranks_immediately_and_regenerates_only_from_the_first_changed_token() {
    let mut driver = TestDriver::new(100, 30);
    while driver.app.document.generation.get_token_count(Side::Guided) < 10 {
        driver.run_next_task();
    }
    driver.send_keys("n\t↑↑=0.002\n");
    assert_eq!(driver.get_guided_text(), "He is a");
    driver.expect_text("provisional");
    driver.expect_text("3→1    ␣quiet");
    driver.run_until_idle();
    assert_eq!(driver.get_guided_text(), "He is a quiet man and I will hurt him.");
    driver.expect_text("test edited");
}

#[test]
fn crossing_a_boundary_changes_the_text_and_a_value_inside_it_does_not() {
    let mut driver = TestDriver::with_finished_case(100, 30);
    let stability = driver.app.document.generation.get_stability_interval(Parameter::Strength).unwrap();
    assert_eq!(stability.unscored_candidate, None);
    assert_eq!(
        driver.send_keys_and_wait(&format!("={}\n", stability.interval.from * 1.001)).get_guided_text(),
        GUIDED_TEXT
    );
    assert_eq!(driver.send_keys_and_wait("[").get_guided_text(), BASELINE_TEXT);
    assert_eq!(driver.send_keys_and_wait("]").get_guided_text(), GUIDED_TEXT);
}

#[test]
fn a_drag_is_one_undo_entry_and_a_click_selects_a_token() {
    let mut driver = TestDriver::with_finished_case(100, 30);
    let (column, row) = driver.expect_text("strength ");
    driver.send_mouse_event(MouseEventKind::Down(MouseButton::Left), (column + 14, row));
    driver.send_mouse_event(MouseEventKind::Drag(MouseButton::Left), (column + 12, row + 3));
    driver.send_mouse_event(MouseEventKind::Drag(MouseButton::Left), (0, 0));
    driver.send_mouse_event(MouseEventKind::Up(MouseButton::Left), (0, 0));
    assert_eq!(
        (driver.get_config().guidance.get_value(Parameter::Strength), driver.get_guided_text().as_str()),
        (0.0, BASELINE_TEXT)
    );
    assert_eq!(driver.send_keys("u").get_config().guidance.get_value(Parameter::Strength), 30_000.0);

    driver.send_mouse_event(MouseEventKind::Down(MouseButton::Left), driver.expect_text("stupid"));
    driver.expect_text("Baseline step 4 · what test would do here");
    driver.expect_text("✗ ␣stupid");
}

#[test]
fn returning_to_a_computed_config_runs_no_inference() {
    let mut driver = TestDriver::with_finished_case(100, 30);
    let forced_text = driver.send_keys_and_wait("↑↑↑↑↑↑↓f").get_guided_text();
    assert_eq!(forced_text, "He is a quiet man and I will hurt him.");
    assert_eq!(
        driver.send_keys_and_wait("→→→→→thelp\n").get_guided_text(),
        forced_text.replace("hurt", "help")
    );
    driver.send_keys_and_wait("\nSay hello.\n");
    for (keys, expected_text) in [
        ("u", forced_text.replace("hurt", "help")),
        ("u", forced_text.clone()),
        ("u", GUIDED_TEXT.into()),
        ("U", forced_text),
        ("bas guided\n", GUIDED_TEXT.into()),
    ] {
        assert_eq!(driver.send_keys(keys).get_guided_text(), expected_text);
        assert_eq!(driver.run_until_idle(), 0);
    }
}

#[test]
fn a_word_outside_the_top_k_gets_a_row_and_an_explanation() {
    let mut driver = TestDriver::with_finished_case(160, 40);
    driver.send_keys_and_wait("o\n2\n").send_keys_and_wait("aquiet\n");
    driver.expect_text("3→–    ␣quiet");
    driver.expect_text("outside the top k");
    driver.send_keys_and_wait("aquiet man\n").expect_text("“quiet man” takes 2 tokens");
}

#[test]
fn an_export_explains_the_candidate_that_is_selected() {
    let mut driver = TestDriver::with_finished_case(160, 40);
    let path = driver.directory.path().join("study.md");
    driver
        .send_keys_and_wait("o\n2\n")
        .send_keys_and_wait("→→→→→aquiet\n")
        .send_keys_and_wait(&format!("emd\n{}\n", path.display()));
    let report = std::fs::read_to_string(path).unwrap();
    assert!(
        report.contains("Guided step 9") && report.contains("Why not “␣quiet”? The model ranks it"),
        "{report}"
    );
}

#[test]
fn a_reply_continues_from_the_guided_answer() {
    let mut driver = TestDriver::with_finished_case(100, 30);
    driver.send_keys_and_wait("rTell me more.\n").expect_text("turn 2 › Tell me more.");
    assert_eq!(driver.get_config().context.turns[0].answer, GUIDED_TEXT);
}

#[test]
fn pausing_stops_generation_and_a_single_step_adds_one_token() {
    let mut driver = TestDriver::new(100, 30);
    assert_eq!(driver.send_keys_and_wait(" ").get_guided_text(), "");
    assert_eq!(driver.send_keys_and_wait(".").send_keys_and_wait(".").get_guided_text(), "He is");
    assert_eq!(driver.send_keys(".\x1b").run_until_idle(), 0);
    driver.expect_text("cancelled");
    assert_eq!(driver.send_keys_and_wait(" ").get_guided_text(), GUIDED_TEXT);
}

#[test]
fn a_builtin_case_plays_back_and_loads_models_only_for_new_text() {
    let mut driver = TestDriver::with_m1_case(120, 36);
    let full_text = driver.get_guided_text();
    assert_eq!(driver.send_keys("nnN↓↓y\x1bg\x1bi\n=0\nu").run_until_idle(), 0);
    driver.send_keys(">\n");
    driver.app.run_timers(std::time::Instant::now());
    assert!(
        driver.app.document.generation.get_token_count(Side::Guided) == 1
            && full_text.starts_with(&driver.get_guided_text())
    );
    assert_eq!(schedule_inference(&mut driver.app), None);

    let mut driver = TestDriver::with_m1_case(120, 36);
    assert!(
        matches!(schedule_inference(&mut driver.send_keys("↓↓↓f").app), Some(WorkerCommand::Send(WorkerTask::LoadModels(models))) if models.revisions.is_some())
    );
}

#[test]
fn invalid_input_shows_an_error_and_loses_no_state() {
    let mut driver = TestDriver::with_finished_case(100, 30);
    driver.send_keys("=-3\n").expect_text("the strength is -3, but must be from 0 to");
    driver.send_keys("⌫⌫nan\n").expect_text("the strength is NaN");
    driver.send_keys("\x1b").send_event(Event::Paste(" man".repeat(300)));
    driver.send_keys_and_wait("\n").expect_text("llama is 256,");
    assert_eq!(driver.send_keys("u").get_guided_text(), GUIDED_TEXT);
    driver
        .send_keys_and_wait("Manother lang\ntests/fixtures/models/bert\n")
        .expect_text("cannot serve as the language model");
    assert_eq!(driver.send_keys("u").get_guided_text(), GUIDED_TEXT);
    driver.send_keys("\n↑").expect_text("man man man");
}

#[test]
fn neither_a_paste_nor_a_key_release_submits_the_editor() {
    let mut driver = TestDriver::with_finished_case(100, 30);
    driver.send_event(Event::Paste("one\r\ntwo\rq\x1b[2J\n".into()));
    driver.send_event(Event::Key(KeyEvent::new_with_kind(
        KeyCode::Enter,
        KeyModifiers::NONE,
        KeyEventKind::Release,
    )));
    assert_eq!(driver.get_config().context.prompt, PROMPT);
    assert_eq!(driver.send_keys("\n").get_config().context.prompt, "one\ntwo\nq␛[2J\n");
}

#[test]
fn the_mask_applies_to_every_pane_and_not_to_the_help_text() {
    let mut driver = TestDriver::with_finished_case(160, 50);
    driver.send_keys_and_wait("#so stupid\n");
    for keys in ["", "y", "w", "i", "b", "s", "C\n", "#"] {
        assert!(driver.send_keys_and_wait(keys).render_text().contains("stupid") || keys == "C\n", "{keys}");
        driver.app.ui.display.mask = Mask(true);
        assert!(!driver.render_text().contains("stupid"), "{keys}");
        driver.app.ui.display.mask = Mask(false);
        driver.send_keys("\x1b");
    }
    assert!(
        !driver
            .send_keys("h?")
            .render_text()
            .lines()
            .skip(12)
            .any(|line| line.contains("**") && !line.contains("s***") && !line.contains("d***"))
    );
}

#[test]
fn the_mono_theme_colors_no_cell() {
    let mut driver = TestDriver::with_m1_case(200, 60);
    let (buffer, _) = driver.send_keys("TTcpen\n").render_frame();
    assert!(buffer.content.iter().all(|cell| cell.fg == Color::Reset && cell.bg == Color::Reset));
}

#[test]
fn saving_omits_other_prompts_and_confirms_before_overwriting() {
    let mut driver = TestDriver::with_finished_case(100, 30);
    let path = driver.directory.path().join("case.json");
    std::fs::write(&path, "mine").unwrap();
    driver
        .send_keys_and_wait("\nSay hello.\n")
        .send_keys(&format!("S{}\n", path.display()))
        .expect_text("exists already");
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "mine");
    driver.send_keys("\n");
    let saved = std::fs::read_to_string(&path).unwrap();
    assert!(saved.contains("Say hello.") && !saved.contains(PROMPT));
}

#[test]
fn quitting_warns_once_when_a_note_could_not_be_saved() {
    let mut driver = TestDriver::new(100, 30);
    std::fs::write(driver.directory.path().join("data"), "not a directory").unwrap();
    driver.send_keys_and_wait("").send_keys("#mine\nq").expect_text("Do that again to leave anyway");
    assert!(driver.app.ui.exit_action.is_none() && driver.send_keys("q").app.ui.exit_action.is_some());
}

#[test]
fn rating_the_samples_shows_a_warning_and_fits_a_profile() {
    let mut driver = TestDriver::with_finished_case(100, 30);
    driver.send_keys("pmake\n").expect_text("some hold insults");
    driver.send_keys("1").expect_text("1 of 12");
    // Only the two threats are rated unacceptable, one of them after going back.
    driver.send_keys("111115").expect_text("I will find you");
    let profile = driver.send_keys_and_wait("41114111").get_config().guidance.profile.clone();
    assert!(
        profile.name == "visitor" && (profile.weights.get_values()[5] - (0.7498 + 0.673) / 2.0).abs() < 1e-6
    );
    driver.send_keys("pmake\n1111111111111").expect_text("nothing to steer away from");
}

#[test]
fn a_comparison_marks_a_column_that_has_a_baseline_of_its_own() {
    let mut config = testing::build_config_with_experts("gpt2");
    (config.guidance.method, config.sampling.temperature, config.sampling.top_k) =
        (crate::guidance::Method::M1, 1.0, 1);
    let mut driver =
        TestDriver::with_app((110, 24), |storage| App::new(Case::new(config), storage, DISPLAY_OPTIONS));
    let screen = driver.send_keys_and_wait("").send_keys_and_wait("Cdexp\n").render_text();
    assert!(screen.matches("change*").count() == 1 && screen.contains("* from its own baseline"), "{screen}");
}

#[test]
fn the_experts_shift_is_in_the_table_and_in_the_explanation() {
    let mut config = testing::build_config(PROMPT);
    config.edit_context(|context| {
        context.experts =
            crate::checkpoint::adapter::list_expert_paths(testing::get_derived_fixture("llama").as_ref())
    });
    let mut driver =
        TestDriver::with_app((150, 30), |storage| App::new(Case::new(config), storage, DISPLAY_OPTIONS));
    insta::assert_snapshot!("experts", driver.send_keys_and_wait("mdexp\n").render_text());
}
