//! The popup of a picker dialog.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;

use super::context::{HitTarget, RenderContext};
use super::format::{compute_scroll_offset, pad_text, truncate_spans};
use super::wrap::{TextSpan, render_paragraph};
use crate::tui::dialog::{Picker, SelectionMode};
use crate::tui::theme::BOLD;

const MAX_VISIBLE_ITEMS: usize = 24;

pub struct PickerPopup<'a>(pub &'a Picker);

impl PickerPopup<'_> {
    pub fn render(&self, screen_area: Rect, context: &mut RenderContext) {
        let (picker, palette) = (self.0, context.palette);
        let name_width = picker.max_name_width.min(usize::from(screen_area.width) * 3 / 4);
        let match_count = picker.matching_indices.len();
        let mut title = vec![Span::styled(&picker.title, BOLD)];
        title.extend(
            picker.sort_orders.first().map(|(name, _)| Span::styled(format!(" by {name}"), palette.accent)),
        );
        title.extend(
            (!picker.query.is_empty()).then(|| Span::styled(format!("  {}▌", picker.query), palette.accent)),
        );
        // The first item sets the preview's height, so that the list does not move with the selection.
        let first_preview =
            picker.items.first().map(|item| &item.preview).filter(|preview| !preview.is_empty());
        let preview_height = first_preview.map_or(0, |preview| preview.lines().count().max(2) + 1);
        let width =
            (name_width + picker.max_detail_width + 4).clamp(if preview_height > 0 { 84 } else { 44 }, 130);
        let height = picker.items.len().min(MAX_VISIBLE_ITEMS) + preview_height;
        let is_scrollable =
            picker.items.len() + preview_height > height.min(usize::from(screen_area.height) - 3);
        let caption = is_scrollable.then(|| {
            vec![context.dim_text(format!("{} of {match_count}", match_count.min(picker.selected_row + 1)))]
        });
        let inner_area = context.render_popup(screen_area, title, caption, (width, height));
        let [preview_area, list_area] =
            Layout::vertical([Length(preview_height as u16), Fill(1)]).areas(inner_area);
        match picker.get_selected_item() {
            Some(item) => _ = render_paragraph(preview_area, &[TextSpan::raw(&item.preview)], context),
            None => context.render_line(list_area, context.dim_text("Nothing matches.")),
        }
        let scroll_offset = compute_scroll_offset(picker.selected_row, match_count, list_area.height.into());
        for ((row, &index), row_area) in
            picker.matching_indices.iter().enumerate().skip(scroll_offset).zip(list_area.rows())
        {
            let item = &picker.items[index];
            let checkbox = match picker.selection_mode {
                _ if item.is_checked => "● ",
                SelectionMode::Multiple => "○ ",
                SelectionMode::Single | SelectionMode::Numbered => "  ",
            };
            let spans = vec![
                Span::styled(checkbox, palette.accent),
                pad_text(&item.name, name_width).into(),
                context.dim_text(format!("  {}", item.detail)),
            ];
            context.render_line(row_area, truncate_spans(spans, row_area.width.into()));
            if row == picker.selected_row {
                context.buffer.set_style(row_area, palette.selected_row.patch(BOLD));
            }
            context.add_hit_area(row_area, HitTarget::PickerRow(row));
        }
    }
}
