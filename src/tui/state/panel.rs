//! The panel below the transcripts, or in place of them.

use super::comparison::ComparisonState;
use crate::case::{Case, GenerationConfig, Sweep, SweepStatus};
use crate::labels::Label;
use crate::presentation::ComparisonColumn;
use crate::text::Mask;
use crate::tui::action::Navigation;

pub enum Panel {
    Candidates,
    Explanation,
    Chart,
    WordAblation(Label),
    /// The selected segment is identified by its value, because insertions change its index.
    Sweep {
        sweep: Box<Sweep>,
        selected_value: f64,
    },
    Comparison(ComparisonState),
}

impl Panel {
    pub fn is_fullscreen(&self) -> bool {
        matches!(self, Self::Sweep { .. } | Self::Comparison(_))
    }

    /// What an export from this panel shows.
    pub fn get_export_name(&self) -> &'static str {
        match self {
            Self::Candidates | Self::Explanation => "case",
            Self::Chart => "chart",
            Self::WordAblation(_) => "ablation",
            Self::Sweep { .. } => "sweep",
            Self::Comparison(_) => "comparison",
        }
    }

    pub fn get_comparison_columns(&self) -> &[ComparisonColumn] {
        if let Self::Comparison(comparison) = self { &comparison.columns } else { &[] }
    }

    pub fn get_comparison_columns_mut(&mut self) -> &mut [ComparisonColumn] {
        if let Self::Comparison(comparison) = self { &mut comparison.columns } else { &mut [] }
    }

    /// Whether [`Self::update_contents`] can make progress without a model call.
    pub fn needs_update(&self) -> bool {
        matches!(self, Self::Sweep { sweep, .. } if sweep.status == SweepStatus::NeedsUpdate)
    }

    pub fn update_contents(&mut self, case: &mut Case, mask: Mask) {
        match self {
            Self::Sweep { sweep, .. } => sweep.update(case.get_config_and_tree_mut().1),
            Self::Comparison(comparison) => comparison.update_columns(case, mask),
            Self::Candidates | Self::Explanation | Self::Chart | Self::WordAblation(_) => {}
        }
    }

    /// The config of the selected sweep segment or comparison column.
    pub fn get_selected_config(&self) -> Option<GenerationConfig> {
        match self {
            Self::Sweep { sweep, selected_value } => {
                Some(sweep.config.with_parameter(sweep.parameter, *selected_value))
            }
            Self::Comparison(comparison) => {
                comparison.columns.get(comparison.selected_index).map(|column| column.config.clone())
            }
            Self::Candidates | Self::Explanation | Self::Chart | Self::WordAblation(_) => None,
        }
    }

    /// Returns whether the panel consumed `navigation`.
    pub fn handle_navigation(&mut self, navigation: Navigation) -> bool {
        match (self, navigation) {
            (Self::Sweep { sweep, selected_value }, _) => {
                let index = sweep.segments.partition_point(|segment| segment.value < *selected_value);
                if let Some(segment) = sweep.segments.get(move_index(index, sweep.segments.len(), navigation))
                {
                    *selected_value = segment.value;
                }
            }
            (Self::Comparison(comparison), Navigation::Vertical(offset)) => comparison.scroll_texts(offset),
            (Self::Comparison(comparison), _) => {
                comparison.selected_index =
                    move_index(comparison.selected_index, comparison.columns.len(), navigation)
            }
            (Self::Candidates | Self::Explanation | Self::Chart | Self::WordAblation(_), _) => return false,
        }
        true
    }
}

fn move_index(index: usize, item_count: usize, navigation: Navigation) -> usize {
    let new_index = match navigation {
        Navigation::Horizontal(offset) | Navigation::Vertical(offset) => index.saturating_add_signed(offset),
        Navigation::Item(new_index) => new_index,
        Navigation::LatestStep => item_count,
        Navigation::Intervention { .. }
        | Navigation::Step(..)
        | Navigation::Candidate(_)
        | Navigation::Focus(_)
        | Navigation::CycleFocus { .. } => index,
    };
    new_index.min(item_count.saturating_sub(1))
}
