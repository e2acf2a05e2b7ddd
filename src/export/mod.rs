//! What the explorer shows, as a document. Exports show exact scores only, and leave the others blank.

mod csv;
pub mod document;
pub mod figure;
mod format;
mod html;
mod job;
pub mod json;
mod latex_text;
mod report;
mod sections;
mod step;
mod subject;
mod target;
#[cfg(test)]
mod tests;

pub use document::Block;
pub use format::ExportFormat;
pub use job::{ExportJob, ExportProgress, ExportSubject};
pub use report::{CAVEAT, CaseReport, format_judge_name};
pub use sections::build_formula_blocks;
pub use target::ExplanationTarget;
