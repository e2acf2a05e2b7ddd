//! Fits text, bars and lists into a given number of cells.

use ratatui::layout::Rect;
use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::case::Transcript;
use crate::text::number::{format_score, format_to_width};
use crate::text::{escape_line, format_count};

/// `text` on one line of at most `width` columns, with an ellipsis if it is truncated.
fn truncate_text(text: &str, width: usize) -> String {
    // Bounds the cost for a very long text.
    let end = text.grapheme_indices(true).nth(2 * width + 1).map_or(text.len(), |(end, _)| end);
    let line = escape_line(&text[..end]);
    if line.width() <= width && end == text.len() {
        return line.into();
    }
    let mut used_width = 0;
    let graphemes = line.graphemes(true).take_while(|grapheme| {
        used_width += grapheme.width();
        used_width < width
    });
    graphemes.chain((width > 0).then_some("…")).collect()
}

/// Truncates `text`, or pads it with spaces, to exactly `width` columns.
pub fn pad_text(text: &str, width: usize) -> String {
    let truncated = truncate_text(text, width);
    format!("{truncated}{}", " ".repeat(width.saturating_sub(truncated.width())))
}

pub fn truncate_spans(spans: Vec<Span>, mut width: usize) -> Vec<Span<'static>> {
    let truncate_span = |span: Span| {
        let text = truncate_text(&span.content, width);
        width = width.saturating_sub(span.width().max(text.width()));
        Span::styled(text, span.style)
    };
    spans.into_iter().map(truncate_span).collect()
}

/// A horizontal bar over `fraction` of `width` columns, in eighths of a column, padded with spaces.
pub fn format_bar(fraction: f64, width: usize) -> String {
    let eighths = (fraction.clamp(0.0, 1.0) * 8.0 * width as f64).ceil() as usize;
    pad_text(&("█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]), width)
}

/// In at most `width` columns, with the leading zero that scores have.
pub fn format_penalty(nats: f64, width: usize) -> String {
    let sign = if nats < 0.0 { "-" } else { "" };
    if nats.abs() < 1.0 {
        sign.to_owned() + &format_score(nats.abs(), width - sign.len())
    } else {
        format_to_width(nats, width)
    }
}

/// The length, and the perplexity if it fits on a border of `pane_width`.
pub fn format_statistics_caption(transcript: &Transcript, pane_width: u16) -> String {
    let statistics = transcript.format_statistics();
    if statistics.chars().count() + 4 <= pane_width.into() {
        statistics
    } else {
        format_count(transcript.len(), "token")
    }
}

/// The first visible row that puts `target_row` nearest to the center of a viewport of `height` rows.
pub fn compute_scroll_offset(target_row: usize, row_count: usize, height: usize) -> usize {
    target_row.saturating_sub(height / 2).min(row_count.saturating_sub(height))
}

/// `area` without its first `row_count` rows.
pub fn skip_rows(area: Rect, row_count: usize) -> Rect {
    let row_count = row_count.min(usize::from(area.height)) as u16;
    Rect { y: area.y + row_count, height: area.height - row_count, ..area }
}
