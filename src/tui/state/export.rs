//! A requested export, which may have to wait for model outputs.

use std::path::PathBuf;

use crate::case::{Case, TreeId};
use crate::export::{ExportJob, ExportProgress};
use crate::storage::write_atomically;
use crate::text::Mask;

/// Holds the config and the subject as they were when the export was requested.
pub struct ExportRequest {
    pub job: ExportJob,
    pub path: PathBuf,
    pub tree_id: TreeId,
}

impl ExportRequest {
    pub fn compute_progress(&mut self, case: &mut Case) -> Option<ExportProgress> {
        self.job.compute_progress(&mut case[self.tree_id])
    }

    /// Only an SVG uses `screenshot`.
    pub fn write_file(&self, case: &mut Case, mask: Mask, screenshot: String) -> anyhow::Result<()> {
        let contents = self.job.render(&mut case[self.tree_id], mask, || screenshot)?;
        Ok(write_atomically(&self.path, contents.as_bytes())?)
    }
}
