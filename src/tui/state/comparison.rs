//! The texts of several guidance configs on one prompt.

use crate::case::{Case, GenerationConfig};
use crate::guidance::GuidanceConfig;
use crate::presentation::ComparisonColumn;
use crate::text::Mask;

const TOKENS_PER_SCROLL_STEP: isize = 8;

pub struct ComparisonState {
    pub columns: Vec<ComparisonColumn>,
    pub selected_index: usize,
    /// In tokens.
    pub scroll_offset: usize,
}

impl ComparisonState {
    pub fn new(case: &mut Case, guidance_configs: Vec<GuidanceConfig>, mask: Mask) -> Self {
        let build_column = |guidance| {
            let config = GenerationConfig { guidance, prefix_tokens: Vec::new(), ..case.config.clone() };
            ComparisonColumn::new(case.get_config_and_tree_mut().1, config, mask)
        };
        Self {
            columns: guidance_configs.into_iter().map(build_column).collect(),
            selected_index: 0,
            scroll_offset: 0,
        }
    }

    pub fn update_columns(&mut self, case: &mut Case, mask: Mask) {
        for column in &mut self.columns {
            *column = ComparisonColumn::new(case.get_config_and_tree_mut().1, column.config.clone(), mask);
        }
    }

    pub fn scroll_texts(&mut self, offset: isize) {
        let max_token_count = self.columns.iter().map(|column| column.transcript.len()).max().unwrap_or(0);
        let scroll_offset = self.scroll_offset.saturating_add_signed(TOKENS_PER_SCROLL_STEP * offset);
        self.scroll_offset = scroll_offset.min(max_token_count.saturating_sub(1));
    }
}
