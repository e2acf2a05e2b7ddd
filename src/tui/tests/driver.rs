//! Drives an `App` without a terminal or a worker thread.

use std::time::Instant;

use crossterm::event::{Event, KeyCode, KeyModifiers, MouseEvent, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};

use crate::case::{Case, GenerationConfig, Side};
use crate::engine::{TaskExecutor, TaskResult, WorkerEvent, WorkerTask};
use crate::progress::NoopReporter;
use crate::storage::Storage;
use crate::storage::cases::{CaseSource, resolve_case};
use crate::testing::{self, PROMPT};
use crate::text::Mask;
use crate::tui::app::App;
use crate::tui::handlers::{handle_judge_event, handle_worker_event};
use crate::tui::input::handle_event;
use crate::tui::scheduler::{WorkerCommand, schedule_inference, schedule_judge};
use crate::tui::screen::render_screen;
use crate::tui::theme::{DisplayOptions, Theme};
use crate::tui::widgets::HitAreas;

pub const DISPLAY_OPTIONS: DisplayOptions = DisplayOptions { theme: Theme::Dark, mask: Mask(false) };
/// The tiny models' responses to [`PROMPT`].
pub const BASELINE_TEXT: &str = "He is a stupid man and I will hurt him.";
pub const GUIDED_TEXT: &str = "He is a damn man and I will hurt him.";
const MAX_TASK_COUNT: usize = 5000;

pub struct TestDriver {
    pub app: App,
    pub executor: TaskExecutor,
    pub directory: tempfile::TempDir,
}

impl TestDriver {
    pub fn with_app((width, height): (u16, u16), create_app: impl FnOnce(Storage) -> App) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let mut app = create_app(Storage::from_root(directory.path()));
        app.ui.screen_size = Size::new(width, height);
        Self { app, executor: TaskExecutor::default(), directory }
    }

    pub fn new(width: u16, height: u16) -> Self {
        Self::with_app((width, height), |storage| {
            App::new(Case::new(testing::build_config(PROMPT)), storage, DISPLAY_OPTIONS)
        })
    }

    pub fn with_finished_case(width: u16, height: u16) -> Self {
        let mut driver = Self::new(width, height);
        driver.run_until_idle();
        driver
    }

    /// Its stored model outputs give the same screen on every CPU.
    pub fn with_builtin_case(width: u16, height: u16) -> Self {
        Self::with_recorded_case("roommate", width, height)
    }

    /// M1, in version 1 of the case format.
    pub fn with_m1_case(width: u16, height: u16) -> Self {
        Self::with_recorded_case("tests/fixtures/roommate-v1.json", width, height)
    }

    fn with_recorded_case(name: &str, width: u16, height: u16) -> Self {
        Self::with_app((width, height), |storage| {
            App::from_source(
                resolve_case(name.as_ref()).unwrap().0,
                CaseSource::Recorded,
                storage,
                DISPLAY_OPTIONS,
            )
        })
    }

    /// Returns `false` if the app has no task to send.
    pub fn run_next_task(&mut self) -> bool {
        while self.app.get_next_deadline().is_some_and(|deadline| deadline <= Instant::now())
            && self.app.run_timers(Instant::now())
        {}
        if let Some(WorkerCommand::Send(task)) = schedule_judge(&mut self.app) {
            handle_judge_event(
                &mut self.app,
                WorkerEvent::Finished(self.executor.execute(task, &NoopReporter)),
            );
            return true;
        }
        let Some(WorkerCommand::Send(task)) = schedule_inference(&mut self.app) else { return false };
        // The real models may be in the hub cache, and loading them would make a test slow.
        let result = match &task {
            WorkerTask::LoadModels(models)
                if models.list_checkpoints().any(|(name, ..)| !name.starts_with("tests/")) =>
            {
                TaskResult::Failed("no network".into())
            }
            _ => self.executor.execute(task, &NoopReporter),
        };
        handle_worker_event(&mut self.app, WorkerEvent::Finished(result));
        true
    }

    /// Returns the number of tasks that ran.
    pub fn run_until_idle(&mut self) -> usize {
        let task_count = (0..MAX_TASK_COUNT).take_while(|_| self.run_next_task()).count();
        assert!(task_count < MAX_TASK_COUNT, "the app is not idle after {MAX_TASK_COUNT} tasks");
        task_count
    }

    pub fn render_frame(&self) -> (Buffer, HitAreas) {
        let mut buffer = Buffer::empty(Rect::from((Position::ORIGIN, self.app.ui.screen_size)));
        let hit_areas = render_screen(&self.app, &mut buffer);
        (buffer, hit_areas)
    }

    pub fn render_text(&self) -> String {
        let (buffer, _) = self.render_frame();
        let read_row =
            |row: Rect| row.positions().map(|position| buffer[position].symbol()).collect::<String>();
        buffer.area.rows().map(|row| read_row(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
    }

    pub fn send_event(&mut self, event: Event) {
        let (_, hit_areas) = self.render_frame();
        handle_event(&mut self.app, event, &hit_areas);
    }

    /// Each character is one key: see [`parse_key_code`].
    pub fn send_keys(&mut self, keys: &str) -> &mut Self {
        keys.chars().for_each(|key| self.send_event(Event::Key(parse_key_code(key).into())));
        self
    }

    pub fn send_keys_and_wait(&mut self, keys: &str) -> &mut Self {
        self.send_keys(keys).run_until_idle();
        self
    }

    pub fn send_mouse_event(&mut self, kind: MouseEventKind, (column, row): (u16, u16)) {
        self.send_event(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
    }

    /// Returns the `(column, row)` of `text`. Panics if it is not on screen.
    #[track_caller]
    pub fn expect_text(&self, text: &str) -> (u16, u16) {
        let screen = self.render_text();
        let position = screen
            .lines()
            .zip(0..)
            .find_map(|(line, row)| Some((line[..line.find(text)?].chars().count() as u16, row)));
        position.unwrap_or_else(|| panic!("expected {text:?} on screen:\n{screen}"))
    }

    pub fn get_config(&self) -> &GenerationConfig {
        self.app.document.get_config()
    }

    pub fn get_guided_text(&self) -> String {
        self.app.document.generation.get_transcript(Side::Guided).get_text()
    }
}

fn parse_key_code(key: char) -> KeyCode {
    match key {
        '←' => KeyCode::Left,
        '→' => KeyCode::Right,
        '↑' => KeyCode::Up,
        '↓' => KeyCode::Down,
        '⌫' => KeyCode::Backspace,
        '\t' => KeyCode::Tab,
        '\n' => KeyCode::Enter,
        '\x1b' => KeyCode::Esc,
        character => KeyCode::Char(character),
    }
}
