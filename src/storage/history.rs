//! The prompts that the user has typed.

use std::path::PathBuf;

use super::file::{append_lines, create_private_directory};
use super::{Error, Storage};

const MAX_HISTORY_ENTRIES: usize = 200;

impl Storage {
    /// A JSON string on each line.
    fn get_history_path(&self) -> PathBuf {
        self.data_directory.join("history.jsonl")
    }

    /// Oldest first. A line truncated by a crash is skipped.
    pub fn read_history(&self) -> Vec<String> {
        let bytes = std::fs::read(self.get_history_path()).unwrap_or_default();
        let newest_first =
            bytes.rsplit(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        let mut prompts: Vec<String> = newest_first.take(MAX_HISTORY_ENTRIES).collect();
        prompts.reverse();
        prompts.dedup();
        prompts
    }

    pub fn append_history(&self, prompt: &str) -> Result<(), Error> {
        create_private_directory(&self.data_directory)?;
        append_lines(&self.get_history_path(), [serde_json::Value::from(prompt).to_string()])
    }
}
