//! Word wrapping that records where each span is placed, so that tokens are clickable.
//! ratatui's wrapping does not expose positions, and panics on wide characters in narrow areas.

use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::context::{HitTarget, RenderContext};
use super::format::skip_rows;
use crate::text::escape_text;

/// Styled text that may contain line breaks.
pub struct TextSpan {
    text: String,
    style: Style,
    hit_target: Option<HitTarget>,
}

impl TextSpan {
    pub fn styled(text: impl AsRef<str>, style: Style) -> Self {
        Self { text: escape_text(text.as_ref()).into(), style, hit_target: None }
    }

    pub fn raw(text: impl AsRef<str>) -> Self {
        Self::styled(text, Style::new())
    }

    pub fn with_hit_target(self, hit_target: HitTarget) -> Self {
        Self { hit_target: Some(hit_target), ..self }
    }
}

#[derive(Clone, Copy)]
struct Grapheme<'a> {
    symbol: &'a str,
    width: usize,
    span_index: usize,
}

pub struct WrappedText<'a> {
    spans: &'a [TextSpan],
    lines: Vec<Vec<Grapheme<'a>>>,
}

impl<'a> WrappedText<'a> {
    pub fn new(spans: &'a [TextSpan], width: u16) -> Self {
        let (mut lines, mut line, mut line_width) = (Vec::new(), Vec::<Grapheme>::new(), 0);
        let graphemes = spans.iter().enumerate().flat_map(|(span_index, span)| {
            span.text.graphemes(true).map(move |symbol| Grapheme {
                symbol,
                width: symbol.width(),
                span_index,
            })
        });
        for grapheme in graphemes {
            if grapheme.symbol == "\n" {
                lines.push(std::mem::take(&mut line));
                line_width = 0;
                continue;
            }
            // One trailing space may overflow the line, where it is not drawn.
            if line_width + grapheme.width > usize::from(width) + usize::from(grapheme.symbol == " ")
                && !line.is_empty()
            {
                let word_start = line
                    .iter()
                    .rposition(|grapheme| grapheme.symbol == " ")
                    .map_or(line.len(), |index| index + 1);
                let next_line = line.split_off(word_start);
                lines.push(std::mem::replace(&mut line, next_line));
                line_width = line.iter().map(|grapheme| grapheme.width).sum();
            }
            line_width += grapheme.width;
            line.push(grapheme);
        }
        lines.extend(Some(line).filter(|line| !line.is_empty()));
        Self { spans, lines }
    }

    pub fn get_line_count(&self) -> usize {
        self.lines.len()
    }

    /// The index of the line on which the span at `span_index` ends.
    pub fn find_last_line(&self, span_index: usize) -> usize {
        self.lines
            .iter()
            .rposition(|line| line.first().is_some_and(|grapheme| grapheme.span_index <= span_index))
            .unwrap_or(0)
    }

    /// Skips the first `scroll_offset` lines.
    pub fn render(&self, area: Rect, scroll_offset: usize, context: &mut RenderContext) {
        for (line, row) in self.lines.iter().skip(scroll_offset).zip(area.rows()) {
            let (mut x, mut previous_x) = (row.x, None);
            for graphemes in line.chunk_by(|a, b| a.span_index == b.span_index) {
                let (start_x, span) = (x, &self.spans[graphemes[0].span_index]);
                for grapheme in graphemes {
                    if usize::from(x) + grapheme.width > usize::from(row.right()) {
                        break;
                    } else if grapheme.width > 0 {
                        context.buffer[(x, row.y)].set_symbol(grapheme.symbol).set_style(span.style);
                        (previous_x, x) = (Some(x), x + grapheme.width as u16);
                    } else if let Some(previous_x) = previous_x {
                        // A combining mark that is a separate token joins the previous cell.
                        let cell = &mut context.buffer[(previous_x, row.y)];
                        let combined_symbol = format!("{}{}", cell.symbol(), grapheme.symbol);
                        if combined_symbol.width() == cell.symbol().width() {
                            cell.set_symbol(&combined_symbol);
                        }
                    }
                }
                if let Some(hit_target) = span.hit_target {
                    context.add_hit_area(Rect::new(start_x, row.y, x - start_x, 1), hit_target);
                }
            }
        }
    }
}

/// Renders wrapped text at the top of `area`, and returns the area below it.
pub fn render_paragraph(area: Rect, spans: &[TextSpan], context: &mut RenderContext) -> Rect {
    let wrapped_text = WrappedText::new(spans, area.width);
    wrapped_text.render(area, 0, context);
    skip_rows(area, wrapped_text.get_line_count())
}

#[cfg(test)]
mod tests {
    use ratatui::buffer::Buffer;

    use super::*;
    use crate::tui::theme::Theme;

    fn render_lines(texts: &[&str], width: u16) -> Vec<String> {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, 4));
        let (area, spans): (_, Vec<_>) = (buffer.area, texts.iter().map(TextSpan::raw).collect());
        render_paragraph(area, &spans, &mut RenderContext::new(&mut buffer, Theme::Mono.get_palette()));
        let read_row =
            |row: Rect| row.positions().map(|position| buffer[position].symbol()).collect::<String>();
        area.rows().map(|row| read_row(row).trim_end().to_owned()).collect()
    }

    #[test]
    fn lines_break_between_words_and_not_between_tokens() {
        assert_eq!(
            render_lines(&["one", " tw", "o", " thr", "ee\n\ne", "\u{301}"], 7),
            ["one two", "three", "", "e\u{301}"]
        );
    }

    #[test]
    fn wide_characters_and_leading_combining_marks_wrap_at_widths_one_and_two() {
        assert_eq!(render_lines(&["\u{301}你a🌍"], 1), ["", "", "a", ""]);
        assert_eq!(render_lines(&["\u{301}你a🌍"], 2), ["你", "a", "🌍", ""]);
    }
}
