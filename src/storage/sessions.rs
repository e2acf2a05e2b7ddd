//! Autosaved sessions, and crash recovery.
//!
//! A session is `STAMP.json`, the case, and `STAMP.txt`, its title. `STAMP.open` is locked while the
//! explorer runs and removed when it quits, so an unlocked one marks a crash. `STAMP.keep` marks a case with
//! notes or branches, which is never deleted.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use chrono::{DateTime, Utc};

use super::file::{create_private_directory, list_files, remove_stale_temporary_files};
use super::{Error, Storage, cases, write_private};
use crate::case::Case;

/// Sessions without notes or branches can be regenerated, so only this many are retained.
const MAX_UNEDITED_SESSIONS: usize = 20;

pub struct Session {
    path: PathBuf,
    lock: Option<File>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SessionEntry {
    pub path: PathBuf,
    pub title: String,
    pub is_interrupted: bool,
}

impl Storage {
    fn get_session_directory(&self) -> PathBuf {
        self.data_directory.join("sessions")
    }

    /// Nothing is written until the first save.
    pub fn create_session(&self) -> Session {
        self.create_session_at(Utc::now())
    }

    /// The timestamp is not unique: two sessions can start within one clock tick.
    fn create_session_at(&self, time: DateTime<Utc>) -> Session {
        static SESSION_COUNT: AtomicU32 = AtomicU32::new(0);
        let (timestamp, index) =
            (time.format("%Y%m%d-%H%M%S-%6f"), SESSION_COUNT.fetch_add(1, Ordering::Relaxed));
        let name = format!("{timestamp}-{}-{index:06}.json", std::process::id());
        Session { path: self.get_session_directory().join(name), lock: None }
    }

    /// The sessions that no running explorer has open, newest first.
    pub fn list_sessions(&self) -> Vec<SessionEntry> {
        let read_entry = |path: PathBuf| {
            let marker = File::open(path.with_extension("open")).ok();
            let running = marker
                .as_ref()
                .is_some_and(|marker| matches!(marker.try_lock_shared(), Err(fs::TryLockError::WouldBlock)));
            let title = fs::read_to_string(path.with_extension("txt")).unwrap_or_default();
            (!running).then_some(SessionEntry { path, title, is_interrupted: marker.is_some() })
        };
        list_files(&self.get_session_directory(), "json").into_iter().rev().filter_map(read_entry).collect()
    }

    pub fn clear_old_sessions(&self) {
        let unedited = self
            .list_sessions()
            .into_iter()
            .filter(|entry| !entry.is_interrupted && !entry.path.with_extension("keep").exists());
        unedited.skip(MAX_UNEDITED_SESSIONS).for_each(|entry| entry.remove());
        remove_stale_temporary_files(&self.get_session_directory());
    }
}

impl SessionEntry {
    pub fn remove(&self) {
        for extension in ["json", "txt", "keep", "open"] {
            let _ = fs::remove_file(self.path.with_extension(extension));
        }
    }

    /// The session stays listed, but is no longer offered for recovery at startup.
    pub fn acknowledge(&self) {
        let _ = fs::remove_file(self.path.with_extension("open"));
    }
}

impl Session {
    pub fn save(&mut self, case: &Case) -> Result<(), Error> {
        let create = |extension: &str| {
            let path = self.path.with_extension(extension);
            File::create(&path).map_err(|cause| Error::Write { path, cause })
        };
        self.path.parent().map_or(Ok(()), create_private_directory)?;
        if self.lock.is_none() {
            let lock = create("open")?;
            // On a file system without locks, a running session merely looks interrupted.
            let _ = lock.try_lock();
            self.lock = Some(lock);
        }
        if case.has_user_edits() {
            create("keep")?;
        }
        let prompt: String = case.config.context.prompt.chars().take(200).collect();
        let title = format!("{}  {prompt}", chrono::Local::now().format("%Y-%m-%d %H:%M"));
        write_private(&self.path.with_extension("txt"), title.as_bytes())?;
        cases::write_case(&self.path, case)
    }

    /// Marks the session as closed normally.
    pub fn close(&mut self) {
        let _ = fs::remove_file(self.path.with_extension("open"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    #[test]
    fn only_a_crashed_session_is_marked_interrupted() {
        let directory = tempfile::tempdir().unwrap();
        let (storage, case) =
            (Storage::from_root(directory.path()), Case::new(testing::build_config("hello")));
        let [mut closed, mut crashed, mut running] = [(); 3].map(|()| storage.create_session());
        [&mut closed, &mut crashed, &mut running]
            .into_iter()
            .for_each(|session| session.save(&case).unwrap());
        closed.close();
        drop(crashed);
        let entries = storage.list_sessions();
        assert_eq!(entries.iter().map(|entry| entry.is_interrupted).collect::<Vec<_>>(), [true, false]);
        assert_eq!(cases::read_case(&entries[0].path).unwrap(), case);
    }

    #[test]
    fn sessions_created_at_one_instant_keep_their_contents_and_order() {
        let directory = tempfile::tempdir().unwrap();
        let (storage, instant) = (Storage::from_root(directory.path()), Utc::now());
        let prompts = Vec::from_iter((0..12).map(|index| format!("prompt {index}")));
        let mut sessions = Vec::from_iter(prompts.iter().map(|_| storage.create_session_at(instant)));
        for (session, prompt) in sessions.iter_mut().zip(&prompts) {
            session.save(&Case::new(testing::build_config(prompt))).unwrap();
        }
        drop(sessions);
        let read_prompt =
            |entry: &SessionEntry| cases::read_case(&entry.path).unwrap().config.context.prompt.clone();
        assert_eq!(Vec::from_iter(storage.list_sessions().iter().rev().map(read_prompt)), prompts);
    }

    #[test]
    fn old_sessions_are_deleted_unless_they_have_user_edits() {
        let directory = tempfile::tempdir().unwrap();
        let storage = Storage::from_root(directory.path());
        for index in 0..MAX_UNEDITED_SESSIONS + 3 {
            let (mut session, mut case) =
                (storage.create_session(), Case::new(testing::build_config(&format!("prompt {index}"))));
            if index == 0 {
                case.add_branch("mine".into(), &case.config.clone());
            }
            session.save(&case).unwrap();
            session.close();
        }
        let temporary_files =
            [".steerscopeOld", ".steerscopeNew"].map(|name| storage.get_session_directory().join(name));
        temporary_files.each_ref().map(|file| File::create(file).unwrap())[0]
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
        storage.clear_old_sessions();
        assert_eq!(temporary_files.map(|file| file.exists()), [false, true]);
        let entries = storage.list_sessions();
        assert_eq!(entries.len(), MAX_UNEDITED_SESSIONS + 1);
        assert!(
            entries[MAX_UNEDITED_SESSIONS].title.ends_with("prompt 0")
                && entries[MAX_UNEDITED_SESSIONS - 1].title.ends_with("prompt 3")
        );
    }
}
