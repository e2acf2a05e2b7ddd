//! Sets up the terminal, runs the event loop, and restores the terminal on every exit path.

use std::io::{self, BufWriter, stdout};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::event::{
    self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture, Event,
};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{cursor, execute};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::app::App;
use super::handlers::{handle_judge_event, handle_worker_event};
use super::input::handle_event;
use super::keymap::Keymap;
use super::scheduler::{WorkerCommand, schedule_inference, schedule_judge};
use super::screen::render_screen;
use super::signals::{self, Signal, SignalListener};
use super::state::ExitAction;
use crate::engine::{EngineOptions, Worker};

/// The minimum interval between redraws caused by worker events. Input events redraw immediately.
const FRAME_INTERVAL: Duration = Duration::from_millis(40);

/// Returns the number of the signal that terminated the explorer, if any.
pub fn run_explorer(mut app: App, keymap: Keymap, options: EngineOptions) -> Result<Option<i32>> {
    (app.ui.keymap, app.ui.device) = (keymap, options.device);
    app.ui.is_served = options.server_url.is_some();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        // The handlers are installed first, so that no signal can leave the terminal in raw mode.
        let signal_listener = SignalListener::new()?;
        let _guard = TerminalGuard::new()?;
        run_event_loop(&mut app, signal_listener, options).await
    });
    // Quitting saves the session; a signal or a terminal error does not.
    if app.ui.exit_action != Some(ExitAction::Quit) {
        app.document.flush_autosave()?;
    }
    Ok(result?)
}

async fn run_event_loop(
    app: &mut App,
    mut signal_listener: SignalListener,
    options: EngineOptions,
) -> io::Result<Option<i32>> {
    // Never dropped: on a closed terminal its destructor prints an error, which panics.
    let mut terminal = std::mem::ManuallyDrop::new(Terminal::new(CrosstermBackend::new(
        BufWriter::with_capacity(1 << 16, stdout()),
    ))?);
    let (mut worker, mut judge_worker) = (Worker::spawn(options.clone())?, Worker::spawn(options)?);
    let (mut events, mut hit_areas) = (spawn_event_reader(), Vec::new());
    let (mut last_draw_time, mut next_draw_time) = (Instant::now(), Some(Instant::now()));
    while app.ui.exit_action != Some(ExitAction::Quit) {
        if app.ui.exit_action.take() == Some(ExitAction::Suspend) && signals::can_suspend() {
            // A stopped job is often killed. If this save fails, the next autosave reports the error.
            let _ = app.document.flush_autosave();
            restore_terminal();
            signals::suspend_process_group()?;
            set_up_terminal()?;
        }
        // Tasks are sent before drawing, so that inference overlaps with rendering.
        for (command, worker) in [(schedule_inference(app), &worker), (schedule_judge(app), &judge_worker)] {
            match command {
                Some(WorkerCommand::Send(task)) => worker.submit(task),
                Some(WorkerCommand::Cancel) => worker.cancel(),
                None => {}
            }
        }
        if next_draw_time.is_some_and(|time| time <= Instant::now()) {
            let frame = terminal.draw(|frame| hit_areas = render_screen(app, frame.buffer_mut()))?;
            app.ui.screen_size = frame.area.as_size();
            (last_draw_time, next_draw_time) = (Instant::now(), None);
        }
        let deadline = next_draw_time.into_iter().chain(app.get_next_deadline()).min();
        tokio::select! {
            biased;
            signal = signal_listener.receive_signal() => match signal {
                Signal::Terminate(number) => return Ok(Some(number)),
                Signal::Suspend => app.ui.exit_action = Some(ExitAction::Suspend),
                Signal::Resume => {
                    restore_terminal();
                    set_up_terminal()?;
                    // `resize` also clears the screen, and unlike `clear` it does not read from stdin.
                    let size = terminal.size()?;
                    terminal.resize(size.into())?;
                    next_draw_time = Some(Instant::now());
                }
            },
            Some(first_event) = events.recv() => {
                // All queued events are handled before the next frame.
                for event in std::iter::once(first_event).chain(std::iter::from_fn(|| events.try_recv().ok())) {
                    if app.ui.exit_action != Some(ExitAction::Quit) && handle_event(app, event?, &hit_areas) {
                        next_draw_time = Some(Instant::now());
                    }
                }
            }
            Some(event) = worker.receive_event() => {
                handle_worker_event(app, event);
                next_draw_time.get_or_insert(last_draw_time + FRAME_INTERVAL);
            }
            Some(event) = judge_worker.receive_event() => {
                handle_judge_event(app, event);
                next_draw_time.get_or_insert(last_draw_time + FRAME_INTERVAL);
            }
            () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => {}
        }
        if app.run_timers(Instant::now()) {
            next_draw_time.get_or_insert(last_draw_time + FRAME_INTERVAL);
        }
    }
    Ok(None)
}

fn spawn_event_reader() -> UnboundedReceiver<io::Result<Event>> {
    let (sender, receiver) = unbounded_channel();
    std::thread::spawn(move || while sender.send(event::read()).is_ok() {});
    receiver
}

fn set_up_terminal() -> io::Result<()> {
    enable_raw_mode()?;
    execute!(stdout(), EnterAlternateScreen, EnableMouseCapture, EnableBracketedPaste)
}

fn restore_terminal() {
    let _ =
        execute!(stdout(), DisableBracketedPaste, DisableMouseCapture, LeaveAlternateScreen, cursor::Show);
    let _ = disable_raw_mode();
}

/// Restores the terminal when it is dropped, or when the UI thread panics.
struct TerminalGuard;

impl TerminalGuard {
    fn new() -> io::Result<Self> {
        let (previous_hook, ui_thread_id) = (std::panic::take_hook(), std::thread::current().id());
        // A panic on another thread is caught and shown in the footer, so it must not print to the screen.
        std::panic::set_hook(Box::new(move |panic_info| {
            if std::thread::current().id() == ui_thread_id {
                restore_terminal();
                previous_hook(panic_info);
            }
        }));
        // The theme already accounts for NO_COLOR, which `--theme` overrides.
        crossterm::style::force_color_output(true);
        let guard = Self;
        set_up_terminal().map(|()| guard)
    }
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        // After the panic hook, a second restore would move the cursor back over the panic message.
        if !std::thread::panicking() {
            restore_terminal();
        }
    }
}
