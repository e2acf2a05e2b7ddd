//! One file for each pane or popup. A widget is a struct of the values that it draws, with a `render`
//! method that changes only the [`RenderContext`]. `context`, `format` and `wrap` are shared helpers.

mod candidate_table;
mod chart;
mod comparison;
mod context;
mod editor;
mod explanation;
mod footer;
mod format;
mod header;
mod help;
mod picker;
mod sliders;
mod summary;
mod sweep;
mod target_line;
mod timeline;
mod transcript;
mod word_ablation;
mod wrap;

pub use candidate_table::CandidateTable;
pub use chart::ScoreChart;
pub use comparison::ComparisonPane;
pub use context::{HitAreas, HitTarget, RenderContext};
pub use editor::EditorPopup;
pub use explanation::ExplanationPane;
pub use footer::Footer;
pub use header::Header;
pub use help::{HelpPopup, compute_max_help_scroll};
pub use picker::PickerPopup;
pub use sliders::SliderPane;
pub use summary::{LegendLine, SummaryLine};
pub use sweep::SweepPane;
pub use target_line::TargetLine;
pub use timeline::Timeline;
pub use transcript::TranscriptPane;
pub use word_ablation::WordAblationPane;
pub use wrap::{TextSpan, render_paragraph};
