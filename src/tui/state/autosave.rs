//! Debounced saving of the session file, on a background thread.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::case::Case;
use crate::storage::{Error, Session};

const WRITER_POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Autosave {
    session: Arc<Mutex<Session>>,
    deadline: Option<Instant>,
    writer: Option<JoinHandle<Result<(), Error>>>,
    /// The case has changes that the file lacks.
    is_dirty: bool,
}

impl Autosave {
    pub fn new(session: Session) -> Self {
        Self { session: Arc::new(Mutex::new(session)), deadline: None, writer: None, is_dirty: false }
    }

    /// Schedules a save after `delay`, unless one is scheduled earlier.
    pub fn schedule_save(&mut self, delay: Duration) {
        let deadline = Instant::now() + delay;
        self.deadline = Some(self.deadline.map_or(deadline, |scheduled| scheduled.min(deadline)));
        self.is_dirty = true;
    }

    pub fn get_next_deadline(&self) -> Option<Instant> {
        if self.writer.is_some() { Some(Instant::now() + WRITER_POLL_INTERVAL) } else { self.deadline }
    }

    /// Returns the error of a finished write, or starts a write that is due.
    pub fn save_if_due(&mut self, case: &Case, now: Instant) -> Result<(), Error> {
        if self.writer.as_ref().is_some_and(JoinHandle::is_finished) {
            self.join_writer()?;
        }
        if self.writer.is_none() && self.deadline.is_some_and(|deadline| deadline <= now) {
            self.spawn_writer(case);
        }
        Ok(())
    }

    fn spawn_writer(&mut self, case: &Case) {
        self.deadline = None;
        if std::mem::take(&mut self.is_dirty) && !case.is_empty() {
            let (session, case) = (self.session.clone(), case.clone());
            self.writer = Some(std::thread::spawn(move || {
                session.lock().unwrap_or_else(PoisonError::into_inner).save(&case)
            }));
        }
    }

    fn join_writer(&mut self) -> Result<(), Error> {
        let result = self.writer.take().map_or(Ok(()), |writer| {
            writer.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload))
        });
        self.is_dirty |= result.is_err();
        result
    }

    /// Blocks until all changes are written.
    pub fn flush_changes(&mut self, case: &Case) -> Result<(), Error> {
        // If the running write fails, the next one retries it.
        let _ = self.join_writer();
        self.spawn_writer(case);
        self.join_writer()
    }

    pub fn close_session(&self) {
        self.session.lock().unwrap_or_else(PoisonError::into_inner).close();
    }
}
