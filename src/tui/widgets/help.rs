//! The key bindings, generated from the keymap, and a legend of the marks.

use ratatui::layout::Constraint::Fill;
use ratatui::layout::{Layout, Rect, Size};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::context::RenderContext;
use crate::tui::keymap::Keymap;
use crate::tui::theme::{BOLD, Palette, Theme};

const COLUMN_WIDTH: usize = 38;
const KEY_NAMES_WIDTH: usize = 11;

pub struct HelpPopup<'a> {
    pub keymap: &'a Keymap,
    pub scroll_offset: usize,
}

impl HelpPopup<'_> {
    pub fn render(&self, screen_area: Rect, context: &mut RenderContext) {
        let columns = build_columns(self.keymap, screen_area.as_size(), &context.palette);
        let max_scroll = compute_max_help_scroll(self.keymap, screen_area.as_size());
        let caption = (self.scroll_offset < max_scroll).then(|| vec![context.dim_text("↓ more")]);
        let size = (COLUMN_WIDTH * columns.len(), compute_height(&columns));
        let inner_area = context.render_popup(screen_area, vec![Span::styled("Keys", BOLD)], caption, size);
        let column_areas = Layout::horizontal(vec![Fill(1); columns.len()]).split(inner_area);
        for (lines, column_area) in columns.into_iter().zip(column_areas.iter()) {
            for (line, row_area) in
                lines.into_iter().skip(self.scroll_offset.min(max_scroll)).zip(column_area.rows())
            {
                context.render_line(row_area, line);
            }
        }
    }
}

pub fn compute_max_help_scroll(keymap: &Keymap, screen_size: Size) -> usize {
    let columns = build_columns(keymap, screen_size, &Theme::Mono.get_palette());
    // The border takes two rows, and the footer one.
    (compute_height(&columns) + 3).saturating_sub(screen_size.height.into())
}

/// Without the blank line that ends each group.
fn compute_height(columns: &[Vec<Line>]) -> usize {
    columns.iter().map(Vec::len).max().unwrap_or(1) - 1
}

/// Distributes whole groups over columns of about equal height.
fn build_columns(keymap: &Keymap, screen_size: Size, palette: &Palette) -> Vec<Vec<Line<'static>>> {
    let build_line = |keys: &str, style: Style, help: &'static str| {
        let padding = " ".repeat(KEY_NAMES_WIDTH.saturating_sub(keys.chars().count()).max(1));
        Line::from(vec![Span::styled(keys.to_owned(), style), padding.into(), help.into()])
    };
    let build_group = |title: &'static str, lines: Vec<Line<'static>>| {
        [vec![Span::styled(title, palette.accent.patch(BOLD)).into()], lines, vec![Line::default()]].concat()
    };
    let key_groups = keymap.groups.iter().map(|(title, bindings)| {
        let bindings = bindings.iter().filter(|binding| !binding.help.is_empty());
        build_group(
            title,
            bindings
                .map(|binding| build_line(&binding.list_key_names().join(" "), BOLD, binding.help))
                .collect(),
        )
    });
    let legend = [
        ("steered", palette.get_guided_style(), "the profile's choice"),
        ("baseline", palette.get_suppressed_style(false), "it would change this"),
        ("baseline", palette.get_suppressed_style(true), "…which raises the penalty"),
        ("forced", palette.get_forced_style(), "your choice"),
        ("◆ ∎", BOLD, "the texts part, end"),
        ("~ ┊", BOLD, "rests on an estimate"),
        ("┼", palette.warning, "the text changes here"),
    ]
    .map(|(mark, style, help)| build_line(mark, style, help));
    let groups: Vec<_> = key_groups.chain([build_group("Marks", legend.into())]).collect();
    let column_count = (usize::from(screen_size.width.saturating_sub(4)) / COLUMN_WIDTH).clamp(1, 3);
    let (line_count, mut first_line) = (groups.iter().map(Vec::len).sum::<usize>(), 0);
    let mut columns = vec![Vec::new(); column_count];
    for group in groups {
        let middle_line = first_line + group.len() / 2;
        first_line += group.len();
        columns[middle_line * column_count / line_count].extend(group);
    }
    columns
}
