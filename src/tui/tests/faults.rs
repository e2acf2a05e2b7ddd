//! Worker panics and concurrent writers lose no user data.

use crossterm::event::Event;

use super::driver::{DISPLAY_OPTIONS, GUIDED_TEXT, TestDriver};
use crate::engine::WorkerEvent;
use crate::progress::{ProgressEvent, ProgressReporter};
use crate::storage::cases::{self, CaseSource};
use crate::tui::app::App;
use crate::tui::handlers::handle_worker_event;
use crate::tui::scheduler::{WorkerCommand, schedule_inference};

#[test]
fn a_worker_panic_is_shown_and_generation_can_be_retried() {
    struct PanickingReporter;
    impl ProgressReporter for PanickingReporter {
        fn report_event(&self, _: ProgressEvent) {
            panic!("injected panic")
        }
    }
    let mut driver = TestDriver::with_finished_case(140, 30);
    // The prefill of a long prompt calls the reporter from inside the engine.
    driver.send_keys("#mine\n").send_event(Event::Paste(" man".repeat(150)));
    let Some(WorkerCommand::Send(task)) = schedule_inference(&mut driver.send_keys("\n").app) else {
        panic!()
    };
    handle_worker_event(
        &mut driver.app,
        WorkerEvent::Finished(driver.executor.execute(task, &PanickingReporter)),
    );
    driver.expect_text("the decoder hit a bug (injected panic)");
    assert!(driver.send_keys_and_wait(" ").app.document.generation.is_finished());
    assert_eq!(driver.send_keys_and_wait("u").get_guided_text(), GUIDED_TEXT);
    driver.send_keys_and_wait("n").expect_text("✎ mine");
}

#[test]
fn saving_asks_for_confirmation_before_discarding_file_contents() {
    let mut first = TestDriver::with_finished_case(120, 30);
    let path = first.directory.path().join("case.json");
    first.send_keys(&format!("#one\nS{}\n", path.display()));
    let (case, source) = cases::resolve_case(&path).unwrap();
    let mut second =
        TestDriver::with_app((120, 30), |storage| App::from_source(case, source, storage, DISPLAY_OPTIONS));
    second.send_keys("→#from the second\nS\n").expect_text("Saved the case");
    std::fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    first.send_keys("S\n").expect_text("has changed since");
    // A new system prompt starts a new conversation, and saving it would drop the first from the file.
    let mut second = TestDriver::with_app((120, 30), |storage| {
        App::from_source(
            cases::read_case(&path).unwrap(),
            CaseSource::from_file(&path),
            storage,
            DISPLAY_OPTIONS,
        )
    });
    second
        .send_keys_and_wait("osystem\nBe brief.\n")
        .send_keys(&format!("S{}\n", path.display()))
        .expect_text("exists already");
    assert!(std::fs::read_to_string(&path).unwrap().contains("from the second"));
}

#[test]
fn restoring_a_session_leaves_one_session_file() {
    let mut driver = TestDriver::with_finished_case(100, 30);
    for _ in 0..3 {
        driver.send_keys("#mine\nO\n").expect_text("recorded");
        driver.send_keys("Oearlier\n").expect_text("a ◆damn✎");
    }
    assert_eq!(crate::storage::list_files(&driver.directory.path().join("data/sessions"), "json").len(), 1);
}
