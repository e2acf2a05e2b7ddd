//! The render target of all widgets: the buffer, the palette, and the areas for mouse hit testing.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Widget};
use unicode_width::UnicodeWidthStr;

use super::format::truncate_spans;
use crate::guidance::Parameter;
use crate::text::Mask;
use crate::tui::action::{Focus, Navigation};
use crate::tui::theme::Palette;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HitTarget {
    Navigate(Navigation),
    Slider(Parameter),
    SliderTrack(Parameter),
    ScrollableList(Focus),
    /// An index into a picker's matches.
    PickerRow(usize),
}

/// In drawing order.
pub type HitAreas = Vec<(Rect, HitTarget)>;

pub struct RenderContext<'a> {
    pub buffer: &'a mut Buffer,
    pub palette: Palette,
    hit_areas: HitAreas,
}

#[derive(Default)]
pub struct PaneBorder<'a> {
    pub title: Vec<Span<'a>>,
    /// On the bottom edge.
    pub caption: Option<Vec<Span<'a>>>,
    pub is_focused: bool,
    /// In columns, on the left and on the right.
    pub padding: u16,
}

impl<'a> RenderContext<'a> {
    pub fn new(buffer: &'a mut Buffer, palette: Palette) -> Self {
        buffer.set_style(buffer.area, palette.base);
        Self { buffer, palette, hit_areas: HitAreas::new() }
    }

    pub fn add_hit_area(&mut self, area: Rect, target: HitTarget) {
        self.hit_areas.push((area, target));
    }

    pub fn dim_text(&self, text: impl Into<String>) -> Span<'static> {
        Span::styled(text.into(), self.palette.dim)
    }

    /// Renders `line` on the first row of `area`.
    pub fn render_line<'l>(&mut self, area: Rect, line: impl Into<Line<'l>>) {
        line.into().render(area, self.buffer);
    }

    /// Returns the inner area.
    pub fn render_border(&mut self, area: Rect, border: PaneBorder) -> Rect {
        let (border_type, border_style) = if border.is_focused {
            (BorderType::Thick, self.palette.accent)
        } else {
            (BorderType::Rounded, self.palette.border)
        };
        let build_title = |spans| {
            let spans = truncate_spans(spans, usize::from(area.width.saturating_sub(4)));
            Line::from([vec![" ".into()], spans, vec![" ".into()]].concat())
                .style(self.palette.base.remove_modifier(Modifier::DIM))
        };
        let mut block = Block::bordered()
            .border_type(border_type)
            .border_style(border_style)
            .padding(Padding::horizontal(border.padding))
            .title(build_title(border.title));
        if let Some(caption) = border.caption {
            block = block.title_bottom(build_title(caption));
        }
        let inner_area = block.inner(area);
        block.render(area, self.buffer);
        inner_area
    }

    /// Clears and frames a popup whose inner area is `width` by `height`, or as much of that as fits in
    /// `screen_area`. Returns the inner area.
    pub fn render_popup(
        &mut self,
        screen_area: Rect,
        title: Vec<Span>,
        caption: Option<Vec<Span>>,
        (width, height): (usize, usize),
    ) -> Rect {
        let width = (width + 4).min(screen_area.width.into()) as u16;
        let height = (height + 2).min(usize::from(screen_area.height) - 1) as u16;
        let x = screen_area.x + (screen_area.width - width) / 2;
        let y = screen_area.y + (screen_area.height - 1 - height) / 3;
        let area = Rect::new(x, y, width, height);
        self.clear_area(area);
        self.render_border(area, PaneBorder { title, caption, is_focused: true, padding: 1 })
    }

    pub fn clear_area(&mut self, area: Rect) {
        // A wide character just left of `area` would cover its first column.
        for row in area.rows() {
            if let Some(cell) =
                self.buffer.cell_mut((row.x.wrapping_sub(1), row.y)).filter(|cell| cell.symbol().width() > 1)
            {
                cell.set_symbol(" ");
            }
        }
        Clear.render(area, self.buffer);
        self.buffer.set_style(area, self.palette.base);
    }

    /// Applies `mask` to the finished frame, so that no widget can omit it.
    pub fn finish_frame(self, mask: Mask) -> HitAreas {
        let width = usize::from(self.buffer.area.width);
        for row in self.buffer.content.chunks_mut(width).filter(|_| mask.0) {
            let text: String = row.iter().map(|cell| cell.symbol().chars().next().unwrap_or(' ')).collect();
            for (cell, _) in
                row.iter_mut().zip(mask.apply(&text).chars()).filter(|(_, character)| *character == '*')
            {
                cell.set_symbol("*");
            }
        }
        self.hit_areas
    }
}
